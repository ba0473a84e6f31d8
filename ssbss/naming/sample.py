"""A bounded sample of the frames in which each output speaks."""

from dataclasses import dataclass

import numpy as np

from ssdb import Framing
from ssdb.framing import power

from .timbre import BANDS, VIEWS, pooled, reach_of

MILLISECONDS = 48
MOST_FRAMES = 512
LEAST_FRAMES = 20

_LEAK = 0.25
"""A frame with less than this share of two outputs' amplitude is mostly the other's."""
_QUIET = 10 ** (-30 / 20)
"""Pauses lie below this share of the amplitude of an output's loud frames."""
_EMPTY = 10 ** (-30 / 20)
"""An output this much weaker than the strongest holds only what the filters left over."""
_CROSSTALK = 0.3
"""The share of the other outputs' power that casts doubt on a band."""
_NOISE_QUANTILE = 0.1
_LOUDNESS = 0.1
"""A frame's weight grows with this power of its mean power."""
_GOLDEN = (5**0.5 - 1) / 2
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Speech:
    levels: np.ndarray
    """(frames, views, bands)."""
    trust: np.ndarray
    """For each level, near 1 where it stands above the other outputs and the noise."""
    weights: np.ndarray
    """For each frame, a little more if it is loud. They add up to 1."""
    reach: int
    """Hz that hold sound."""


class Sample:
    """Priority sampling: a frame's chance of being kept grows with its amplitude.

    So a few words in an hour of hiss are found, and the way the audio is cut up has no effect.
    """

    def __init__(self, sources: int, rate: int) -> None:
        self._framing = framing = Framing.lasting(MILLISECONDS, rate)
        self._tail = np.zeros((sources, framing.frame // 2), np.float32)
        self._levels, self._totals = np.empty((2, sources, 0, VIEWS, BANDS), np.float32)
        self._amplitudes, self._priorities = np.empty((2, sources, 0))
        self._seen = 0

    def add(self, outputs: np.ndarray) -> None:
        """Take in the next (sources, samples)."""
        for start in range(0, outputs.shape[1], _BLOCK):
            block = outputs[:, start : start + _BLOCK]
            signal = np.concatenate([self._tail, block], axis=1, dtype=np.float32)
            scale = float(abs(signal).max()) or 1.0  # Powers at any level must fit float32.
            spectra = self._framing.transform(signal / scale)
            self._tail = signal[:, spectra.shape[1] * self._framing.hop :].copy()
            self._keep(pooled(power(spectra), self._framing), scale)

    def _keep(self, levels: np.ndarray, scale: float) -> None:
        amplitudes = np.exp(levels[:, :, 0] / 2).sum(axis=-1, dtype=np.float64)
        amplitudes = np.where(amplitudes > 1e-12, scale * amplitudes, 0)
        amplitudes *= amplitudes >= 2 * _LEAK * amplitudes.mean(axis=0)
        totals = np.broadcast_to(np.log(np.exp(levels).sum(axis=0)), levels.shape)
        gain = np.float32(2 * np.log(scale))
        draws = (self._seen + 1 + np.arange(levels.shape[1])) * _GOLDEN % 1
        self._seen += levels.shape[1]
        priorities = np.concatenate([self._priorities, amplitudes / draws], axis=1)
        best = np.argsort(-priorities, axis=1, kind="stable")[:, :MOST_FRAMES]
        kept = np.arange(len(best))[:, None], best
        self._priorities = priorities[kept]
        self._levels = np.concatenate([self._levels, levels + gain], axis=1)[kept]
        self._totals = np.concatenate([self._totals, totals + gain], axis=1)[kept]
        self._amplitudes = np.concatenate([self._amplitudes, amplitudes], axis=1)[kept]

    def speech(self) -> list[Speech | None]:
        """Each output's loud frames, or None if it has too few to judge by."""
        peaks = [np.quantile(a[a > 0], 0.9) if a.any() else 0.0 for a in self._amplitudes]
        found: list[Speech | None] = []
        for source, peak in enumerate(peaks):
            loud = self._amplitudes[source] > _QUIET * peak
            is_empty = peak <= _EMPTY * max(peaks) or loud.sum() < LEAST_FRAMES
            found.append(None if is_empty else self._speech(source, loud))
        return found

    def _speech(self, source: int, loud: np.ndarray) -> Speech:
        levels, totals = self._levels[source, loud], self._totals[source]
        noise = np.quantile(totals, _NOISE_QUANTILE, axis=0).astype(np.float32)
        doubt = _CROSSTALK * np.expm1(totals[loud] - levels) + np.exp(noise - levels)
        weights = np.exp(_LOUDNESS * levels[:, 0].mean(axis=-1))
        reach = reach_of(levels, self._framing.rate)
        return Speech(levels, (1 + doubt) ** -0.5, weights / weights.sum(), reach)
