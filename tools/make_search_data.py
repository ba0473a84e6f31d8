"""Make large databases of real speech for tools/bench_search.py.

    SSBSS_DATA=data python tools/make_search_data.py FOLDER

The speech under speech/enrol and speech/pool is repeated at other speeds and in the rooms
under rooms/, with half the usual hop once it no longer suffices. speech/test is left for
queries. A million entries take 7 GB of disk.
"""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import soundfile
import soxr
from scipy.signal import oaconvolve

import ssdb

RATE = ssdb.Framing().rate
UNCHANGED = 100_000
"""About the entries that the speech gives as it is."""


def takes(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Labels and audio without end: each file as it is, then altered at random."""
    files = [*ssdb.audio.find(data / "speech/enrol"), *ssdb.audio.find(data / "speech/pool")]
    rooms, rng = ssdb.audio.find(data / "rooms"), np.random.default_rng(0)
    for number, file in enumerate(itertools.cycle(files)):
        sound = ssdb.audio.read(file)[0][:, 0]
        if number >= len(files):
            sound = soxr.resample(sound, RATE * rng.uniform(0.85, 1.15), RATE)
            response = ssdb.audio.read(rooms[rng.integers(len(rooms))])[0]
            sound = oaconvolve(sound, rng.choice(response, axis=1))[: len(sound)]
        yield file.parent.name, sound


def build(data: Path, path: Path, entries: int) -> ssdb.Database:
    framing = ssdb.Framing() if entries <= UNCHANGED else ssdb.Framing(hop=256)
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        for number, (label, sound) in enumerate(takes(data)):
            file = Path(name, label, f"{number}.wav")
            file.parent.mkdir(exist_ok=True)
            soundfile.write(file, sound, RATE, "FLOAT")
            entries -= sum(len(power) for _, power in ssdb.queries(file, framing))
            if entries <= 0:
                break
        return ssdb.build(path, name, framing=framing, centroids=1)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--data", envvar="SSBSS_DATA", required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--entries",
    "sizes",
    type=click.IntRange(1),
    multiple=True,
    default=[30_000, 300_000, 1_000_000],
    show_default=True,
    help="A size to make, as FOLDER/<entries>.zarr. One that exists is kept.",
)
def main(folder: Path, data: Path, sizes: tuple[int, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for entries in sizes:
        path = folder / f"{entries}.zarr"
        click.echo(ssdb.open(path) if path.exists() else build(data, path, entries))


if __name__ == "__main__":
    main()
