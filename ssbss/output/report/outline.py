"""How loud a track is in each moment, in a bounded number of cells."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...runs import runs_of

Span = tuple[float, float]
"""From when to when, in seconds."""

MOST_CELLS = 36_000

_SHORTEST_CELL = 0.01
_MARGIN = 0.3
"""Seconds to each side of a turn, for its first breath and its echo."""


@dataclass(frozen=True)
class Outline:
    peaks: np.ndarray
    """The largest magnitude in each cell."""
    energy: float
    cell: int
    """Samples."""
    rate: int
    seconds: float

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], samples: int, rate: int) -> "Outline":
        cell = math.ceil(max(_SHORTEST_CELL * rate, samples / MOST_CELLS))
        peaks, energy, position = np.zeros(math.ceil(samples / cell)), 0.0, 0
        for block in filter(len, blocks):
            starts = np.arange(-(position % cell), len(block), cell).clip(0)
            cells = peaks[position // cell :][: len(starts)]
            np.maximum(cells, np.maximum.reduceat(abs(block), starts), out=cells)
            energy += float(np.square(block, dtype=np.float64).sum())
            position += len(block)
        return cls(peaks, energy, cell, rate, samples / rate)

    def heights(self, peak: float) -> bytes:
        """From 0 to 255. The square root keeps a quiet talker visible beside a loud one."""
        return np.round(255 * np.sqrt(self.peaks / peak)).astype(np.uint8).tobytes()

    def around(self, turns: Sequence[Span]) -> list[Span]:
        """The turns with their margins, joined where they meet."""
        return self._spans(np.zeros(len(self.peaks), bool), turns)

    def sounding(self, turns: Sequence[Span]) -> list[Span]:
        """The same, and all else that is not digital silence."""
        return self._spans(self.peaks > 0, turns)

    def _spans(self, kept: np.ndarray, turns: Sequence[Span]) -> list[Span]:
        step = self.cell / self.rate
        for start, end in turns:
            kept[max(0, int((start - _MARGIN) / step)) : math.ceil((end + _MARGIN) / step)] = True
        edges = runs_of(kept) * self.cell / self.rate
        return [(start, end) for start, end in edges.clip(0, self.seconds).tolist()]
