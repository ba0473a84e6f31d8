"""Build the table of strangers that naming compares with, from speakers used nowhere else.

SSBSS_DATA=DATA python tools/build_cohort.py
"""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

import ssdb
from build_speech_database import CREDIT
from ssbss.naming.cohort import STEP, TABLE
from ssbss.naming.timbre import REACHES, pooled_centroids, reach_of

CENTROIDS = 36
FEWEST = 24
"""A voice with fewer centroids is left out. The others repeat some to fill their rows."""


def main() -> None:
    pool = Path(os.environ["SSBSS_DATA"]) / "speech" / "pool"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for clip in pool.glob("*.flac"):
            (folder / "voices" / clip.stem).mkdir(parents=True)
            shutil.copy(clip, folder / "voices" / clip.stem)
        database = ssdb.build(folder / "db", folder / "voices", centroids=CENTROIDS, frames=False)
        voices = [
            levels[np.arange(CENTROIDS) % len(levels)]
            for _, levels in pooled_centroids(database)
            if len(levels) >= FEWEST and reach_of(levels, database.framing.rate) == REACHES[-1]
        ]
    steps = np.clip(np.round(np.array(voices) / STEP), -128, 127).astype(np.int8)
    np.savez_compressed(TABLE, levels=steps, credit=CREDIT)
    print(f"{TABLE}: {len(voices)} voices")


if __name__ == "__main__":
    main()
