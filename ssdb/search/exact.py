"""Exact search."""

import numpy as np

from ..devices import Array, Device
from .divergence import checked_power, floored, weights_and_levels
from .protocol import Hits, Strategy, Table


class _Plain:
    def __init__(self, table: Table) -> None:
        ids, blocks = zip(*table.blocks(), strict=True)
        self.bins = table.shape[1]
        self._ids = np.concatenate(ids)
        self._weights, self._levels = weights_and_levels(np.concatenate(blocks))

    def search(self, power: Array, k: int = 1) -> Hits:
        power = floored(checked_power(power, "query", self.bins))
        peak = power.max(axis=1, keepdims=True)
        power = power / peak
        scores = power @ self._weights.T
        rows = scores.argmin(1)[:, None] if k == 1 else np.argpartition(scores, k - 1)[:, :k]
        rows = np.take_along_axis(rows, np.take_along_axis(scores, rows, 1).argsort(1), 1)
        mean = np.take_along_axis(scores, rows, 1).astype(np.float64) / self.bins
        divergences = self.bins * np.log(mean) - np.log(power).sum(1, keepdims=True)
        return Hits(self._ids[rows], divergences, mean * peak / self._levels[rows])

    def spectra(self, ids: Array) -> Array:
        rows = np.searchsorted(self._ids, ids)
        return self._levels[rows][..., None] / self._weights[rows]


def exact(table: Table, *, device: Device) -> Strategy:
    """The strategy that finds the true best entries."""
    return _Plain(table)
