"""Streams with 0.5 s of delay, in chunks of 20 ms. Speeds are from CPU time on one thread.

\b
    SSBSS_DATA=DATA python tools/bench_stream.py clips
    python tools/bench_stream.py meetings --cache DIR [--told] [--clean]
    python tools/bench_stream.py hour
"""

import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile

import meetings
import scenes
import ssbss
from bench_meetings import Figures, tabulate, timed, turn_figures
from measuring import gains, heading, ours, row
from meeting_scores import track_scores
from scenes import FOLDER, RATE, data_option

SETTLING = 2 * RATE
CHUNK = 320

cache_option = click.option("--cache", type=FOLDER, help="Keep the rendered meetings here.")


def fed(stream: ssbss.Stream, audio: np.ndarray) -> list[np.ndarray]:
    return [stream.process(audio[at : at + CHUNK]) for at in range(0, len(audio), CHUNK)]


def streamed(audio: np.ndarray, **options: Any) -> tuple[np.ndarray, ssbss.Stream]:
    stream = ssbss.Stream(RATE, audio.shape[1], device="cpu", **options)
    return stream.joined([*fed(stream, audio), stream.finish()]), stream


def late_gain(case: scenes.Case, sources: np.ndarray) -> float:
    late = replace(case, mixture=case.mixture[SETTLING:], references=case.references[SETTLING:])
    return gains(late, sources[SETTLING:])[0]


def followed(case: meetings.Case, told: bool, clean: bool) -> Figures:
    audio, turns = soundfile.read(case.mix)[0], case.turns()
    run = partial(streamed, sources=len(turns) if told else None, clean=clean)
    run(audio[: 10 * RATE])  # Any case may be the first that needs some compiled kernel.
    (tracks, stream), seconds = timed(run, audio)
    kind = "dry" if clean else "ref"
    truth = [soundfile.read(case.truth(talker, kind))[0] for talker in range(len(turns))]
    scores = track_scores(turns, truth, tracks.T)
    return turn_figures(case, ssbss.Meeting(stream.turns, stream.names)) | {
        "Overlapped, dB": scores["overlapped"],
        "Alone, dB": scores["alone"],
        "Lost, %": scores["lost"],
        "Times real time": len(audio) / RATE / seconds,
    }


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@scenes.scene_options
@scenes.only_option
def clips(data: Path, seed: int, most: int | None, only: tuple[str, ...]) -> None:
    """People who talk at once, against the whole file, scored after the first two seconds."""
    heading("Scene", "File SDRi", "Stream SDRi", "Stream speed, on one case looped 8 times")
    for name, cases in scenes.rendered(only or ("long", "moving"), data, seed, most):
        whole, run = ours(cases), partial(streamed, sources=len(cases[0].talkers))
        filed = [late_gain(case, whole(case.mixture, RATE)) for case in cases]
        live = [late_gain(case, run(case.mixture)[0]) for case in cases]
        looped = np.tile(cases[0].mixture, (8, 1))
        speed = len(looped) / RATE / timed(run, looped)[1]
        row(name, np.mean(filed), np.mean(live), f"{speed:.1f}x real time")


@main.command("meetings")
@data_option
@cache_option
@meetings.only_option
@click.option("--seed", "seeds", type=click.IntRange(0), multiple=True, default=[0])
@click.option("--told", is_flag=True, help="Give the number of talkers.")
@click.option("--clean", is_flag=True, help="Clean, and score against the dry voices.")
def whole_meetings(
    data: Path,
    cache: Path | None,
    only: tuple[str, ...],
    seeds: tuple[int, ...],
    told: bool,
    clean: bool,
) -> None:
    """The turns as they were said at the time, and the tracks, scored as bench_meetings.py does."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = {n: (cache or Path(scratch)) / f"seed{n}-{meetings.SECONDS}s" for n in seeds}
        cases = {
            name: [
                case
                for seed, out in folders.items()
                for case in meetings.rendered(name, data, out, seed, meetings.SECONDS)
            ]
            for name in only or meetings.SCENES
        }
        tabulate(dict(cases), partial(followed, told=told, clean=clean))


@main.command()
@data_option
@cache_option
def hour(data: Path, cache: Path | None) -> None:
    """A meeting of three at a stereo recorder, repeated for an hour."""
    with tempfile.TemporaryDirectory() as scratch:
        out = (cache or Path(scratch)) / f"seed0-{meetings.SECONDS}s"
        *_, case = meetings.rendered("recorder", data, out, 0, meetings.SECONDS, 3)
        audio = soundfile.read(case.mix)[0]
    stream = ssbss.Stream(RATE, 2, sources=None, device="cpu")
    heading("Minutes", "Columns", "Times real time", "Peak of what is allocated, MB")
    for minutes in range(15, 61, 15):
        seconds = [timed(fed, stream, audio)[1] for _ in range(15 * 60 // meetings.SECONDS - 1)]
        tracemalloc.start()  # It is slow, so only the last round is watched.
        for at in range(0, len(audio), CHUNK):
            stream.process(audio[at : at + CHUNK])
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        row(minutes, len(stream.names), f"{meetings.SECONDS / np.mean(seconds):.0f}", f"{peak:.0f}")


if __name__ == "__main__":
    main()
