"""Time building a database from a folder of speech, and from many hours made of it. POSIX only.

python tools/bench_build.py CORPUS --hours 1 --hours 10
"""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import soundfile

import ssdb

# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(bool(status))
"""


def fastest(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and peak MB of one ssdb command, start-up included."""
    line = [sys.executable, "-m", "ssdb.cli", *map(str, arguments)]
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *line], stdout=subprocess.PIPE)
    if done.returncode:
        raise click.ClickException(f"ssdb {arguments[0]} failed")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def decode(files: list[Path]) -> None:
    for file in files:
        soundfile.read(file, dtype="float32")


def inflate(files: list[Path], folder: Path, hours: float) -> Path:
    """Repeat the corpus, with a little noise so that no file is a duplicate. Returns a spare."""
    rng, seconds = np.random.default_rng(0), 0.0
    for number, file in enumerate(itertools.cycle(files)):
        sound, rate = ssdb.audio.read(file)
        is_spare = seconds >= 3600 * hours
        path = folder / ("spare" if is_spare else "corpus") / file.parent.name / f"{number}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.9 * sound + rng.uniform(-1e-4, 1e-4, sound.shape), rate)
        seconds += len(sound) / rate
        if is_spare:
            break
    return path


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--hours", type=float, multiple=True, help="A size to build; each hour needs 0.8 GB.")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--scratch", type=click.Path(exists=True), help="A folder on the disk to measure.")
def main(corpus: Path, hours: tuple[float, ...], repeats: int, scratch: str | None) -> None:
    files = ssdb.audio.find(corpus)
    temporary = partial(tempfile.TemporaryDirectory, dir=scratch)
    click.echo(f"ssdb --help: {min(command('--help')[0] for _ in range(repeats)):.3f} s")
    decoding = fastest(partial(decode, files), repeats)
    with temporary() as name:
        seconds, peak = min(command("build", Path(name, str(n)), corpus) for n in range(repeats))
    click.echo(
        f"{len(files)} files: decode {decoding:.2f} s, build {seconds:.2f} s "
        f"({seconds / decoding:.1f}x) in {peak:.0f} MB"
    )
    for size in hours:
        with temporary() as name:
            folder = Path(name)
            spare = inflate(files, folder, size)
            seconds, peak = command("build", folder / "db", folder / "corpus")
            adding, _ = command("add", folder / "db", spare)
        click.echo(
            f"{size:g} h: build {seconds:.1f} s ({seconds / size:.1f} s per hour) "
            f"in {peak:.0f} MB, add one file {adding:.2f} s"
        )


if __name__ == "__main__":
    main()
