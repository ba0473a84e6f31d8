"""What the separation benchmarks share: running, timing and scoring, and printing tables."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import soxr
from fast_bss_eval.numpy import sdr, si_sdr

import ssbss
import ssdb
from scenes import RATE, Case

Contender = Callable[[np.ndarray, int], np.ndarray]
"""From (samples, microphones) and a sample rate to (samples, talkers)."""

PAUSE = 0.5
"""Seconds for the BLAS threads of the last contender to stop spinning."""


@dataclass(frozen=True)
class Run:
    """One contender on one scene. Each array has a value per case, and NaN where it failed."""

    sdri: np.ndarray
    si_sdri: np.ndarray
    seconds: np.ndarray

    @property
    def mean(self) -> float:
        return float(np.nanmean(self.sdri))

    @property
    def median_seconds(self) -> float:
        return float(np.nanmedian(self.seconds))

    @property
    def failures(self) -> int:
        return int(np.isnan(self.sdri).sum())


def ours(cases: Sequence[Case], **options: Any) -> Contender:
    """ssbss with these settings, told only how many people talk."""
    separator = ssbss.Separator(sources=len(cases[0].talkers), **{"device": "cpu"} | options)
    return lambda audio, rate: separator.separate(audio, rate).sources


def gains(case: Case, estimates: np.ndarray) -> tuple[float, float]:
    """The mean SDR (BSS Eval, 512 taps) and SI-SDR improvement over the first microphone, in dB.

    Each measure pairs outputs with talkers in the way that is best for it.
    """
    truth, found = case.references.T.astype(float), estimates.T.astype(float)
    before = np.tile(case.mixture[:, 0].astype(float), (len(truth), 1))
    first, second = (np.mean(each(truth, found) - each(truth, before)) for each in (sdr, si_sdr))
    return float(first), float(second)


def measure(
    contender: Contender,
    cases: Sequence[Case],
    *,
    rate: int = RATE,
    tolerated: tuple[type[Exception], ...] = (),
    warm: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> Run:
    """Time every case, waveform to waveform, and only then score them.

    At another rate, the outputs are resampled back before scoring, so that BSS Eval's filter
    spans the same time. A case that raises a `tolerated` error counts as failed.
    """

    def attempt(case: Case) -> tuple[np.ndarray | None, float]:
        audio = _resampled(case.mixture, RATE, rate)
        began = clock()
        try:
            return contender(audio, rate), clock() - began
        except tolerated:
            return None, np.nan

    if warm:
        time.sleep(PAUSE)
        attempt(cases[0])
    np.random.seed(0)  # noqa: NPY002 (pyroomacoustics draws from the global generator)
    rows = []
    for case, (found, seconds) in zip(cases, [attempt(case) for case in cases], strict=True):
        if found is None:
            rows.append((np.nan, np.nan, np.nan))
        else:
            rows.append((*gains(case, _resampled(found, rate, RATE)[: len(case.mixture)]), seconds))
    return Run(*np.array(rows).T)


def quality(cases: Sequence[Case], **options: Any) -> np.ndarray:
    """The SDR improvement of ssbss with these settings in each case."""
    return measure(ours(cases, **options), cases, warm=False).sdri


def _resampled(audio: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    return audio if rate == wanted else soxr.resample(audio, rate, wanted)


def difference(first: np.ndarray, second: np.ndarray) -> str:
    """The mean of first - second over the cases where neither failed, and its standard error."""
    each = (first - second)[~np.isnan(first - second)]
    error = f" ± {each.std(ddof=1) / len(each) ** 0.5:.2f}" if len(each) > 1 else ""
    return f"{each.mean():+.2f}{error}"


class Watched:
    """A search strategy that notes each search's CPU time and what it found."""

    def __init__(self, strategy: ssdb.Strategy) -> None:
        self._strategy, self.bins = strategy, strategy.bins
        self.seconds: list[float] = []
        self.hits: list[ssdb.Hits] = []

    def search(self, power: np.ndarray, k: int = 1) -> ssdb.Hits:
        began = time.process_time()
        self.hits.append(self._strategy.search(power, k))
        self.seconds.append(time.process_time() - began)
        return self.hits[-1]

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        return self._strategy.spectra(ids)


def heading(*titles: str) -> None:
    """Start a Markdown table."""
    click.echo()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    click.echo(f"| {' | '.join(texts)} |")
