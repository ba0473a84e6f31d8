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
    def __init__(self, weights: Array) -> None:
        self._weights, self._table = weights, _packed(weights, _PATCH_ENTRIES)

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Rows and products, each (queries, k), smallest first; of equal ones, the earlier row."""
        xp, count = namespace(queries), len(queries)
        rows, products = xp.empty((count, k), np.int64), xp.empty((count, k), np.float32)
        per_patch = _PATCH_QUERIES * len(self._table) * _TILE * (4 + 8)
        size = max(1, SCRATCH_BYTES // per_patch) * _PATCH_QUERIES
        for start in range(0, count, size):
            part = slice(start, start + size)
            self._scan(queries[part], k, rows[part], products[part])
        return rows, products

    def _scan(self, queries: Array, k: int, rows: Array, products: Array) -> None:
        xp, launch, (entries, bins) = namespace(queries), kernels().launch, self._weights.shape
        packed = _packed(queries, _PATCH_QUERIES)
        height, width, steps = len(packed) * _TILE, len(self._table) * _TILE, packed.shape[1]
        bounds = xp.empty((height, width), np.float32)
        patches = height // _PATCH_QUERIES * (width // _PATCH_ENTRIES)
        launch("bound", patches * WARP, packed, self._table, height, width, steps, bounds)

        # The threshold is tight when the best k seldom fall to the same thread.
        block = min(_MOST_THREADS, WARP * -(-max(entries // 64, 4 * k) // WARP))
        room = xp.empty((len(queries), entries), np.uint64)
        sizes = entries, width, bins, k, _ROUNDING * (1 + _SLACK * (bins + 16))
        args = queries, self._weights, bounds, *sizes, room, rows, products
        launch("choose", len(queries) * block, *args, block=block)


def _packed(rows: Array, multiple: int) -> Array:
    """Rows as bfloat16 tiles, (strips, steps, lanes, words), padded to a multiple of rows."""
    count, bins = rows.shape
    strips, steps = -(-count // multiple) * multiple // _TILE, -(-bins // _TILE)
    tiles = namespace(rows).empty((strips, steps, WARP, 4), np.uint32)
    kernels().launch("pack", strips * steps * WARP, rows, count, bins, strips, steps, tiles)
    return tiles


def normalised(power: Array, floor: float, silence: float) -> tuple[Array, Array, Array]:
    """The rows and peaks of `divergence.Queries`, and each row's sum of logarithms."""
    xp, (count, bins) = namespace(power), power.shape
    rows, peaks, logs = (xp.empty((count, width), np.float32) for width in (bins, 1, 1))
    args = power, count, bins, floor, silence, rows, peaks, logs
    kernels().launch("normalise", count * WARP, *args)
    return rows, peaks, logs


def described(
    products: Array, levels: Array, peaks: Array, logs: Array, bins: int
) -> tuple[Array, Array]:
    """The divergences and gains of `divergence.Queries.hits`."""
    xp, shape = namespace(products), products.shape
    divergences, gains = xp.empty(shape, np.float64), xp.empty(shape, np.float64)
    args = products, levels, peaks, logs, *shape, bins, divergences, gains
    kernels().launch("describe", products.size, *args)
    return divergences, gains
