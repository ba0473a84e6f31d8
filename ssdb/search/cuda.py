"""The k smallest inner products of positive vectors, on the GPU.

Rounding a positive number down to bfloat16 loses less than 2^-7 of it. Every term is positive,
so the tensor cores' product b of the rounded vectors brackets the true one p:

    b <= p <= b (1 + 2^-7)^2.

If k entries have b <= t, then none with b > t (1 + 2^-7)^2 is among the best k. The few others
are multiplied again in float32 and sorted. Nothing goes through cuBLAS, so no setting of CuPy's
can lower the precision, and the host never waits.
"""

import numpy as np

from ..cuda import WARP, Program, program
from ..devices import Array, namespace
from .divergence import FLOOR, SILENCE
from .protocol import Hits

SCRATCH_BYTES = 256 << 20
"""Queries are taken in parts whose bounds and candidates fit in this, or else a patch at a time."""

_TILE = 16
_PATCH_QUERIES, _PATCH_ENTRIES = 32, 64
_MOST_THREADS = 256

_ROUNDING = (1 + 2.0**-7) ** 2
_SLACK = 2.0**-20
"""Times the number of bins, this covers the errors of all four sums in a comparison twice over,
though tensor cores truncate where float32 arithmetic rounds."""


def kernels() -> Program:
    return program(
        __file__,
        "cuda.cu",
        PATCH_QUERIES=_PATCH_QUERIES,
        PATCH_ENTRIES=_PATCH_ENTRIES,
        MOST_THREADS=_MOST_THREADS,
    )


class Scanner:
    """A small search takes as long as its launches do, so it has only three."""

    def __init__(self, weights: Array, levels: Array, ids: Array) -> None:
        self._xp, self._entries = namespace(weights), (weights, levels, ids)
        self._count, self._bins = weights.shape
        self._table, self._launch = self._tiles(self._count, _PATCH_ENTRIES), kernels().launch
        self._width, self._steps = len(self._table) * _TILE, self._table.shape[1]
        sizes = self._count, self._bins, self._width, self._steps
        self._launch("pack", self._width * WARP, weights, *sizes, self._table)

    def search(self, power: Array, k: int) -> Hits:
        """Of equal entries, the earlier comes first."""
        size = max(1, SCRATCH_BYTES // (_PATCH_QUERIES * self._width * (4 + 8))) * _PATCH_QUERIES
        if len(power) <= size:
            return self._scan(power, k)
        parts = [vars(self._scan(power[at : at + size], k)) for at in range(0, len(power), size)]
        return Hits(*(self._xp.concatenate([part[name] for part in parts]) for name in parts[0]))

    def _scan(self, power: Array, k: int) -> Hits:
        empty, count, bins, width = self._xp.empty, len(power), self._bins, self._width
        rows, scales = empty(power.shape, np.float32), empty((count, 2), np.float32)
        tiles = self._tiles(count, _PATCH_QUERIES)
        height = len(tiles) * _TILE
        args = power, count, bins, height, self._steps, FLOOR, SILENCE, rows, scales, tiles
        self._launch("prepare", height * WARP, *args)

        bounds = empty((height, width), np.float32)
        threads = height // _PATCH_QUERIES * (width // _PATCH_ENTRIES) * WARP
        self._launch("bound", threads, tiles, self._table, height, width, self._steps, bounds)

        # The threshold is tight when the best k seldom fall to the same thread.
        block = min(_MOST_THREADS, WARP * -(-max(self._count // 64, 4 * k) // WARP))
        room = empty((count, self._count), np.uint64)
        hits = [empty((count, k), dtype) for dtype in (np.int64, np.float64, np.float64)]
        sizes = self._count, width, bins, k, _ROUNDING * (1 + _SLACK * (bins + 16))
        given = rows, scales, bounds, *self._entries
        self._launch("choose", count * block, *given, *sizes, room, *hits, block=block)
        return Hits(*hits)

    def spectra(self, ids: Array) -> Array:
        found = self._xp.empty((*ids.shape, self._bins), np.float32)
        sizes = ids.size, self._count, self._bins
        self._launch("spectra", ids.size * WARP, ids, *self._entries, *sizes, found)
        return found

    def _tiles(self, rows: int, multiple: int) -> Array:
        """Room for bfloat16 tiles, (strips, steps, lanes, words), of a multiple of rows."""
        strips = -(-rows // multiple) * multiple // _TILE
        return self._xp.empty((strips, -(-self._bins // _TILE), WARP, 4), np.uint32)
