"""Approximate search: gather candidates, rank them roughly, and score the best exactly.

Near an ordinary query, the winners are a few smooth entries that need not look like it. But
queries that look alike share their winners. So the index holds *anchors*, made-up queries with
their exact answers, and the answers of a query's nearest anchors are its first candidates.
The entries that do look like it are the second: that finds recordings in the database.
"""

from functools import cached_property

import numpy as np

import ssdb

from . import codes
from .cache import Cache
from .sketches import Neighbours, sketch, width
from .stored import DEPTH, Map

_WHOLE_BYTES = 256 << 20
"""A table up to this size is cached whole."""

_CACHE_BYTES = 64 << 20
_WORKING_BYTES = 64 << 20
_WORK_AT_ONCE = 8192
"""Keeps the candidates and finalists that one thread holds to a few MB."""

_ROWS_AT_ONCE = 128


def _cached_rows(entries: int, bins: int, memory: int | None) -> int:
    row = 4 * bins
    wanted = entries if entries * row <= _WHOLE_BYTES else max(_CACHE_BYTES // row, entries // 64)
    if memory is None:
        return wanted
    least = entries * (bins + 2 * width(bins) + 64) + _WORKING_BYTES
    if memory < least:
        raise ssdb.InputError(
            f"approximate search needs {(least >> 20) + 1} MB here: allow that, or search exactly"
        )
    return min(wanted, (memory - least) // (row + 256))


class Approximate:
    """A table's codes and sketches, and the map that leads into them."""

    def __init__(
        self, table: ssdb.Table, map: Map, effort: int, device: ssdb.Device, memory: int | None
    ) -> None:
        self.entries, self.bins = table.shape
        self.effort = effort
        """How many anchors and look-alikes a search consults. More is slower and surer."""
        self._table, self._answers = table, map.answers
        capacity = _cached_rows(*table.shape, memory)
        self._ids = np.empty(self.entries, np.int64)
        self._levels = np.empty(self.entries, np.float32)
        self._codes = np.empty(table.shape, np.uint8)
        self._scales = np.empty((self.entries, 2), np.int32)
        self._cache = Cache(table, self._ids, capacity)
        self._lookalikes = Neighbours(self._read(capacity), map.centres, device)
        self._anchors = Neighbours(map.anchors, map.anchor_centres, device)

    def _read(self, capacity: int) -> np.ndarray:
        """Take in the table, caching the likeliest winners. Returns its sketches."""
        votes = np.resize(1 / np.arange(1, DEPTH + 1), self._answers.size)
        likely = np.zeros(self.entries, bool)
        likely[np.argsort(-np.bincount(self._answers.ravel(), votes, self.entries))[:capacity]] = 1
        sketches = np.empty((self.entries, width(self.bins)), np.uint8)

        def take(piece: tuple[int, np.ndarray]) -> None:
            first, spectra = piece
            at = slice(first, first + len(spectra))
            weights, self._levels[at] = ssdb.weights_and_levels(spectra)
            codes.encode(weights, self._codes[at], self._scales[at])
            sketches[at] = sketch(1 / weights)
            self._cache.keep((first + np.flatnonzero(likely[at])).tolist(), weights[likely[at]])

        start = 0
        for ids, spectra in self._table.blocks():
            self._ids[start : start + len(ids)] = ids
            steps = range(0, len(ids), _ROWS_AT_ONCE)
            ssdb.spread(take, [(start + at, spectra[at : at + _ROWS_AT_ONCE]) for at in steps])
            start += len(ids)
        return sketches

    @cached_property
    def _exact(self) -> ssdb.Strategy:
        return ssdb.searcher(self._table, "exact", device="cpu", memory=_WORKING_BYTES)

    def search(self, power: np.ndarray, k: int = 1) -> ssdb.Hits:
        power, k = ssdb.checked_power(power, "query", self.bins), ssdb.checked_k(k, self.entries)
        if k > DEPTH:
            return self._exact.search(power, k)
        queries = ssdb.Queries(power)
        rows, products = np.empty((len(power), k), np.int64), np.empty((len(power), k), np.float32)

        def answer(span: tuple[int, int]) -> None:
            at = slice(*span)
            rows[at], products[at] = self._nearest(queries.rows[at], k)

        at_once = max(1, _WORK_AT_ONCE // (32 * k + self.effort))
        parts = max(min(ssdb.cores(), len(power) // 4), -(-len(power) // at_once))
        ssdb.spread(answer, ssdb.shares(len(power), parts) if len(power) else [])
        return queries.hits(self._ids[rows], products, self._levels[rows])

    def _candidates(self, queries: np.ndarray) -> np.ndarray:
        """Rows (queries, n), with repeats."""
        sketches, cells = sketch(queries), 2 + self.effort // 8
        answers = self._answers[self._anchors.nearest(sketches, self.effort, cells)]
        lookalikes = self._lookalikes.nearest(sketches, 2 * self.effort, cells)
        return np.hstack([lookalikes, answers.reshape(len(queries), -1)])

    def _nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        rows = codes.finalists(queries, self._candidates(queries), self._codes, self._scales, k)
        filled = np.nonzero(rows >= 0)
        products = np.full(rows.shape, np.inf, np.float32)
        products[filled] = np.einsum(
            "rf,rf->r", queries[filled[0]], self._cache.weights(rows[filled])
        )
        return ssdb.ranked(rows, products, k)

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        flat = np.ravel(ids)
        rows = self._ids.searchsorted(flat).clip(max=self.entries - 1)
        if (unknown := flat[self._ids[rows] != flat]).size:
            raise ssdb.InputError(f"no entry has the id {unknown[0]}")
        spectra = self._levels[rows, None] / self._cache.weights(rows)
        return spectra.reshape(*np.shape(ids), self.bins)
