"""The CPU time and peak memory of `ssbss separate` at the corners of its limits.

\b
    python tools/bench_limits.py FOLDER [--only TEXT]

FOLDER keeps the recordings, 2 GB, which are made from the demo's voices. Run it once
beforehand, to compile the kernels. Linux only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import soundfile
import soxr
from scipy.signal import oaconvolve

import ssbss
from measuring import heading, row

RATE = 16_000
DEMO = Path(ssbss.__file__).parent / "data" / "demo"

# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
line = [sys.executable, "-c", "from ssbss.cli import main; main()", *sys.argv[1:]]
subprocess.run(line, stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


class Case(NamedTuple):
    channels: int
    kilohertz: int
    seconds: int
    talkers: int
    manner: str
    """They talk "in turn" or "at once"."""
    options: str = ""

    def __str__(self) -> str:
        return "{} ch, {} kHz, {} s, {} {} {}".format(*self).strip()


CASES = [
    *(Case(channels, 16, 30, 3, "in turn") for channels in (2, 4, 8, 16, 32)),
    Case(32, 48, 30, 3, "in turn", "--clean"),
    Case(32, 192, 30, 3, "in turn", "--report"),
    Case(32, 192, 10, 3, "at once", "--images"),
    Case(32, 192, 30, 3, "at once", "--method ilrma --sources 3"),
    Case(32, 192, 10, 16, "at once", "--sources 16 --clean --images"),
    Case(16, 16, 25, 16, "at once", "--sources 16 --clean"),
    Case(32, 48, 120, 16, "in turn", "--sources 16 --clean"),
    Case(8, 48, 30, 3, "in turn"),
    Case(8, 48, 120, 8, "in turn"),
    Case(8, 48, 120, 8, "in turn", "--clean"),
    Case(8, 48, 120, 8, "in turn", "--clean --images --report"),
    Case(8, 48, 30, 8, "at once", "--sources 8 --clean --images"),
    Case(8, 48, 30, 8, "at once", "--method ica --sources 8"),
    Case(8, 48, 30, 16, "at once", "--sources 16"),
    Case(8, 16, 30, 8, "at once", "--sources 8"),
    Case(4, 192, 60, 4, "at once", "--sources 4 --clean --images"),
]


def images(case: Case, talker: int) -> np.ndarray:
    """(samples, channels) at 16 kHz, on a ring 20 cm across in a room with some echo."""
    folders = sorted([*(DEMO / "voices").iterdir(), DEMO / "conversation" / "voices" / "cori"])
    dry = np.concatenate([soundfile.read(f)[0] for f in sorted(folders[talker % 3].iterdir())])
    dry = soxr.resample(dry / dry.std(), RATE, RATE * [1, 0.8, 1.2, 0.9, 1.1, 0.7][talker // 3])
    dry = np.resize(np.roll(dry, talker * RATE), case.seconds * RATE)
    if case.manner == "in turn":  # For 3 s each, and half a second into the next one's turn.
        dry *= (np.arange(len(dry)) / RATE - 3 * talker) % (3 * case.talkers) < 3.5
    turn = 2 * np.pi * (talker / case.talkers - np.arange(case.channels) / case.channels + 0.03)
    taps, rng = np.arange(RATE // 4)[:, None], np.random.default_rng(talker)
    echoes = rng.normal(0, 0.015, (len(taps), case.channels)) * np.exp(-taps / 600) * (taps > 80)
    response = np.sinc(taps - 30 - 4.7 * np.cos(turn)) * (taps < 80) + echoes
    return 0.02 * oaconvolve(dry[:, None], response, axes=0)[: len(dry)]


def recording(case: Case, folder: Path) -> Path:
    path = folder / "{}-{}-{}-{}-{}.wav".format(*case)
    if not path.exists():
        mixture = sum(images(case, talker) for talker in range(case.talkers))
        audio = soxr.resample(np.asarray(mixture, np.float32), RATE, 1000 * case.kilohertz)
        audio += 1e-4 * np.random.default_rng(0).standard_normal(audio.shape, np.float32)
        soundfile.write(path, audio, 1000 * case.kilohertz)
    return path


def measured(case: Case, folder: Path, kernels: str | None) -> list[float]:
    """CPU seconds and MB."""
    own = {"NUMBA_CACHE_DIR": kernels} if kernels else {}
    with tempfile.TemporaryDirectory(dir=folder) as out:
        line = ["separate", str(recording(case, folder)), "-o", out, *case.options.split()]
        line = [sys.executable, "-c", LAUNCHER, *line, "--device", "cpu"]
        return list(map(float, subprocess.check_output(line, env=os.environ | own).split()))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--only", multiple=True, help="The cases whose description holds this.")
@click.option("--first-run", is_flag=True, help="Start each with no compiled kernels.")
def main(folder: Path, only: tuple[str, ...], first_run: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    heading("Recording and options", "CPU seconds", "MB")
    for case in (each for each in CASES if any(text in str(each) for text in only or [""])):
        with tempfile.TemporaryDirectory() as kernels:
            row(case, *map(round, measured(case, folder, kernels if first_run else None)))


if __name__ == "__main__":
    main()
