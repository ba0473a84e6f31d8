"""Live separation against separating the whole file, scored after the first two seconds.

\b
    SSBSS_DATA=DATA python tools/bench_stream.py --only long --only moving
"""

import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import ssbss
from measuring import gains, heading, ours, row
from scenes import RATE, Case, only_option, rendered, scene_options

SETTLING = 2 * RATE
CHUNK = 320


def streamed(audio: np.ndarray, rate: int, sources: int) -> np.ndarray:
    stream = ssbss.Stream(rate, audio.shape[1], sources=sources, device="cpu")
    parts = [stream.process(audio[at : at + CHUNK]) for at in range(0, len(audio), CHUNK)]
    return np.concatenate([*parts, stream.finish()])


def late_gain(case: Case, sources: np.ndarray) -> float:
    late = replace(case, mixture=case.mixture[SETTLING:], references=case.references[SETTLING:])
    return gains(late, sources[SETTLING:])[0]


@click.command(help=__doc__)
@scene_options
@only_option
def main(data: Path, seed: int, most: int | None, only: tuple[str, ...]) -> None:
    heading("Scene", "File SDRi", "Stream SDRi", "Stream speed, on one case looped 8 times")
    for name, cases in rendered(only or ("long", "moving"), data, seed, most):
        whole, count = ours(cases), len(cases[0].talkers)
        filed = [late_gain(case, whole(case.mixture, RATE)) for case in cases]
        live = [late_gain(case, streamed(case.mixture, RATE, count)) for case in cases]
        looped = np.tile(cases[0].mixture, (8, 1))
        began = time.perf_counter()
        streamed(looped, RATE, count)
        speed = len(looped) / RATE / (time.perf_counter() - began)
        row(name, np.mean(filed), np.mean(live), f"{speed:.1f}x real time")


if __name__ == "__main__":
    main()
