"""A bounded sample of the frames in which each output speaks."""

from dataclasses import dataclass

import numpy as np

from ssdb import Framing
from ssdb.framing import power

from .timbre import BANDS, MILLISECONDS, filled, pooled

MOST_FRAMES = 512
LEAST_FRAMES = 8

_LEAK = 0.25
"""A frame with less than this share of two outputs' amplitude is mostly the other's."""
_QUIET = 10 ** (-25 / 20)
"""Pauses lie below this share of the amplitude of an output's loud frames."""
_EMPTY = 10 ** (-30 / 20)
"""An output this much weaker than the strongest holds only what the filters left over."""
_GOLDEN = (5**0.5 - 1) / 2
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Speech:
    bands: np.ndarray
    """(frames, bands that hold sound)."""
    weights: np.ndarray
    """For each frame, near 1 where the other outputs are quiet."""


class Sample:
    """Priority sampling: a frame's chance of being kept grows with its amplitude.

    So a few words in an hour of hiss are found, and the way the audio is cut up has no effect.
    """

    def __init__(self, sources: int, rate: int) -> None:
        self._framing = framing = Framing.lasting(MILLISECONDS, rate)
        self._tail = np.zeros((sources, framing.frame // 2), np.float32)
        self._bands = np.empty((sources, 0, BANDS), np.float32)
        self._amplitudes, self._shares, self._priorities = np.empty((3, sources, 0))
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

    def _keep(self, bands: np.ndarray, scale: float) -> None:
        amplitudes = np.sqrt(bands).sum(axis=-1, dtype=np.float64)
        amplitudes = np.where(amplitudes > 1e-12, scale * amplitudes, 0)
        shares = amplitudes / (amplitudes.sum(axis=0) + 1e-300)
        amplitudes *= shares >= 2 * _LEAK / len(shares)
        draws = (self._seen + 1 + np.arange(bands.shape[1])) * _GOLDEN % 1
        self._seen += bands.shape[1]
        priorities = np.concatenate([self._priorities, amplitudes / draws], axis=1)
        best = np.argsort(-priorities, axis=1, kind="stable")[:, :MOST_FRAMES]
        kept = np.arange(len(best))[:, None], best
        self._priorities = priorities[kept]
        self._bands = np.concatenate([self._bands, bands], axis=1)[kept]
        self._amplitudes = np.concatenate([self._amplitudes, amplitudes], axis=1)[kept]
        self._shares = np.concatenate([self._shares, shares], axis=1)[kept]

    def speech(self) -> list[Speech | None]:
        """Each output's loud frames, or None if it has too few to judge by."""
        levels = [np.quantile(a[a > 0], 0.9) if a.any() else 0.0 for a in self._amplitudes]
        found: list[Speech | None] = []
        for source, level in enumerate(levels):
            loud = self._amplitudes[source] > _QUIET * level
            if level <= _EMPTY * max(levels) or loud.sum() < LEAST_FRAMES:
                found.append(None)
                continue
            bands = self._bands[source, loud]
            bands = bands[:, : filled(bands, self._framing.rate)]
            found.append(Speech(bands, self._shares[source, loud].astype(np.float32)))
        return found
