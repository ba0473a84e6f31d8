"""What a user's database does to the default method, on speech and on instruments.

\b
    SSBSS_DATA=DATA python tools/bench_databases.py [--only SCENE]... [--kind speech|instruments]

Speech is separated with no database, with other utterances of the talkers, with as many other
people (some of those behind the built-in centroids), and with 5 s of one such person. The
instruments of tools/make_instruments.py take the talkers' places in the same scenes.
Each figure is the change in SDRi from having no database, in dB, with its standard error.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

import make_instruments
import ssdb
from measuring import difference, heading, quality, row
from scenes import RATE, only_option, rendered, scene_options, write

Contenders = dict[str, list[dict[str, Any]]]
"""Settings by their column's title. Of several, the one with the best mean counts."""

SCENES = "paper", "head", "one-second", "long", "three", "moving"
ILRMA_FRAMES_MS = 64, 128, 256, 512
ONE_FILE_SAMPLES = 5 * RATE


def speech(data: Path, folder: Path) -> tuple[Path, Contenders]:
    enrolled = ssdb.build(folder / "enrolled.zarr", data / "speech" / "enrol")
    strangers = ssdb.audio.find(data / "speech" / "pool")[: len(enrolled.labels)]
    for file in strangers:
        write(folder / "strangers" / file.stem / "speech.wav", ssdb.audio.read(file)[0])
    write(folder / "one" / "speech.wav", ssdb.audio.read(strangers[0])[0][:ONE_FILE_SAMPLES])
    return data, {
        "The talkers": [{"database": enrolled}],
        "Other people": [{"database": ssdb.build(folder / "strangers.zarr", folder / "strangers")}],
        "One 5 s file": [{"database": ssdb.build(folder / "one.zarr", folder / "one")}],
    }


def instruments(data: Path, folder: Path) -> tuple[Path, Contenders]:
    command = sys.executable, make_instruments.__file__, folder, "--rooms", data / "rooms"
    subprocess.run(command, check=True)
    database = ssdb.build(folder / "instruments.zarr", folder / "speech" / "enrol")
    ilrma = [{"method": "ilrma", "frame_ms": ms} for ms in ILRMA_FRAMES_MS]
    return folder, {"The instruments": [{"database": database}], "`ilrma` instead": ilrma}


KINDS = {"speech": speech, "instruments": instruments}


@click.command(help=__doc__)
@scene_options
@only_option
@click.option("--kind", "kinds", type=click.Choice(list(KINDS)), multiple=True, default=list(KINDS))
def main(
    data: Path, seed: int, most: int | None, only: tuple[str, ...], kinds: tuple[str, ...]
) -> None:
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            sounds, contenders = KINDS[kind](data, Path(folder))
            heading(kind.capitalize(), *contenders)
            for name, cases in rendered(only or SCENES, sounds, seed, most):
                plain = quality(cases)
                best = (
                    max((quality(cases, **each) for each in settings), key=np.mean)
                    for settings in contenders.values()
                )
                row(name, *(difference(each, plain) for each in best))


if __name__ == "__main__":
    main()
