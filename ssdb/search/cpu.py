"""The k smallest inner products of positive vectors, on the CPU.

Every term is positive, so cheap lower bounds exist: round both sides down to 16-bit integers and,
in a large table, halve the length by the Cauchy-Schwarz inequality on neighbouring bins,

    y1 a1 + y2 a2 >= (sqrt(a1) + sqrt(a2))^2 / (1 / y1 + 1 / y2).

One pass computes that bound for every entry, and the full product only where the bound is below
the k-th best so far. Entries likely to win come first, so that the threshold is tight early.
"""

import numpy as np

from ..threads import cores, shares, spread
from . import scan
from .divergence import Queries
from .protocol import Hits

_SMALL = 8192
"""Up to here a table is likely centroids, whose scores lie too close for the coarse bound."""

_QUERIES_AT_ONCE = 192
_WORK_PER_THREAD = 20_000_000


class Scanner:
    def __init__(self, weights: np.ndarray, levels: np.ndarray, ids: np.ndarray) -> None:
        self._weights, self._levels, self._ids = weights, levels, ids
        entries, bins = weights.shape
        self._paired = entries > _SMALL
        sample = weights[:: max(1, entries // 256)]
        typical = np.exp(-np.log(sample).mean(axis=0))
        parts = shares(entries, cores() if self._paired else 1)
        fits = spread(lambda part: np.einsum("ef,f", weights[slice(*part)], typical), parts)
        self._order = np.argsort(np.concatenate(fits))
        tiles = -(-entries // scan.TILE)
        self._table = np.zeros((tiles, bins // (4 if self._paired else 2), scan.TILE), np.uint32)
        self._units = np.zeros((tiles, scan.TILE), np.float32)
        # Integers need every bin at a like level, so the typical spectrum moves to the weights.
        step = 2 if self._paired else 1
        self._colour = typical[::step][: 2 * self._table.shape[1]].copy()
        spread(self._pack, shares(tiles, len(parts)))

    def _pack(self, tiles: tuple[int, int]) -> None:
        form = scan.PAIRED_ENTRY if self._paired else scan.PLAIN
        packed = self._table[slice(*tiles)], self._units[slice(*tiles)].ravel()
        scan.pack(self._weights, self._members(tiles), form, self._colour, *packed)

    def _members(self, tiles: tuple[int, int]) -> np.ndarray:
        return self._order[tiles[0] * scan.TILE : tiles[1] * scan.TILE]

    def search(self, power: np.ndarray, k: int) -> Hits:
        queries = Queries(power)
        rows, products = self._nearest(queries.rows, k)
        return queries.hits(self._ids.take(rows), products, self._levels.take(rows))

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        rows = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
        return self._levels[rows][..., None] / self._weights[rows]

    def _nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and products, each (queries, k), smallest first."""
        work = max(len(queries), 4 * scan.ROWS) * self._weights.size
        threads = max(1, min(cores(), work // _WORK_PER_THREAD))
        blocks = min(threads, max(1, len(queries) // (4 * scan.ROWS)))
        blocks *= -(-len(queries) // (blocks * _QUERIES_AT_ONCE)) or 1
        parts = shares(len(self._table), max(1, threads // blocks))
        scores = np.full((len(parts), len(queries), k), np.inf, np.float32)
        rows = np.zeros(scores.shape, np.int64)

        def run(job: tuple[slice, int]) -> None:
            block, part = job
            tiles = slice(*parts[part])
            entries = self._members(parts[part]), self._table[tiles], self._units[tiles]
            some, best = queries[block], (scores[part, block], rows[part, block])
            words = np.empty((len(some), self._table.shape[1], 1), np.uint32)
            packed = words, np.zeros(len(some), np.float32)
            form = scan.PAIRED_QUERY if self._paired else scan.PLAIN
            scan.pack(some, np.arange(len(some)), form, 1 / self._colour, *packed)
            scan.scan(some, *packed, self._weights, *entries, *best)

        spans = [slice(*span) for span in shares(len(queries), blocks)]
        spread(run, [(block, part) for block in spans for part in range(len(parts))])
        return ranked(np.concatenate(rows, axis=1), np.concatenate(scores, axis=1), k)


def ranked(rows: np.ndarray, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k best of each query's candidates; of equal ones, the earlier row."""
    best = np.arange(len(rows))[:, None], np.lexsort((rows, scores))[:, :k]
    return rows[best], scores[best]
