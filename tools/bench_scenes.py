"""Quality and speed of ssbss and the public separators on the benchmark scenes.

\b
    SSBSS_DATA=DATA python tools/bench_scenes.py
    python tools/bench_scenes.py --peers best --peers speed --effort normal --effort low
    python tools/bench_scenes.py --peers all --frame 2048 --frame 4096
    python tools/bench_scenes.py --only paper --rate 48000
    python tools/bench_scenes.py --count

Gains are in dB over the first microphone, and the 10th percentile is that of SDRi over the cases.
Seconds are the median per mixture, waveform to waveform, after one run to warm up.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import click
import numpy as np
import soxr

import ssbss
from measuring import Run, heading, measure, ours, row
from peers import BEST, FRAMES, PEERS, measure_peer
from scenes import RATE, Case, only_option, rendered, scene_options
from ssbss.search.ladder import EFFORTS

PACEMAKERS = {"low": "pra-auxiva", "normal": "pra-ilrma", "high": "pra-ilrma"}
"""The peer with whose speed each effort is compared."""


def chosen_peers(
    asked: Sequence[str], scene: str, frames: Sequence[int], efforts: Sequence[str]
) -> list[tuple[str, int]]:
    """Each peer to run and its frame length, once."""
    groups = {name: list(product([name], frames)) for name in PEERS} | {
        "all": list(product(PEERS, frames)),
        "best": [BEST[scene]] if scene in BEST else [],
        "speed": [(PACEMAKERS[effort], FRAMES[0]) for effort in efforts],
    }
    return list(dict.fromkeys(each for name in asked for each in groups[name]))


def report(scene: str, name: str, run: Run, speed: str = "") -> None:
    if run.failures:
        name += f" ({run.failures} failed, left out)"
    tenth = np.nanpercentile(run.sdri, 10)
    row(scene, name, run.mean, np.nanmean(run.si_sdri), tenth, f"{run.median_seconds:.3f}", speed)


def report_counts(scenes: Iterable[tuple[str, list[Case]]], rate: int) -> None:
    separator = ssbss.Separator(device="cpu")

    def tracks(case: Case) -> int:
        try:
            return len(separator.separate(soxr.resample(case.mixture, RATE, rate), rate).names)
        except ssbss.InputError:  # Nobody was heard.
            return 0

    heading("Scene", "Cases", "Counted rightly", "Too few", "Too many")
    for scene, cases in scenes:
        signs = Counter(np.sign(tracks(case) - len(case.talkers)) for case in cases)
        row(scene, len(cases), f"{signs[0] / len(cases):.0%}", signs[-1], signs[1])


@click.command(help=__doc__)
@scene_options
@only_option
@click.option(
    "--peers",
    "asked",
    type=click.Choice(["all", "best", "speed", *PEERS]),
    multiple=True,
    help="A peer, all of them, each scene's best, or those that the speed is compared with.",
)
@click.option(
    "--frame",
    "frames",
    type=click.IntRange(64),
    multiple=True,
    default=FRAMES[:1],
    show_default=True,
    help="The peers' frame length, in samples at 16 kHz.",
)
@click.option(
    "--effort", "efforts", type=click.Choice(list(EFFORTS)), multiple=True, default=["normal"]
)
@click.option("--rate", type=click.IntRange(RATE), default=RATE, help="Resample the scenes.")
@click.option("--count", is_flag=True, help="Give no count, and print how often it is found.")
def main(
    data: Path,
    seed: int,
    most: int | None,
    only: tuple[str, ...],
    asked: tuple[str, ...],
    frames: tuple[int, ...],
    efforts: tuple[str, ...],
    rate: int,
    count: bool,
) -> None:
    if count:
        report_counts(rendered(only, data, seed, most), rate)
        return
    heading("Scene", "Separator", "SDRi", "SI-SDRi", "10th percentile", "Seconds", "Speed")
    for scene, cases in rendered(only, data, seed, most):
        runs = {}
        for name, frame in chosen_peers(asked, scene, frames, efforts):
            runs[name, frame] = measure_peer(PEERS[name], cases, frame, rate)
            report(scene, f"{name}, {frame}", runs[name, frame])
        for effort in efforts:
            run = measure(ours(cases, effort=effort), cases, rate=rate)
            speed = ""
            if pace := runs.get((PACEMAKERS[effort], FRAMES[0])):
                speed = f"{pace.median_seconds / run.median_seconds:.1f}x {PACEMAKERS[effort]}"
            report(scene, f"**ssbss, {effort}**", run, speed)


if __name__ == "__main__":
    main()
