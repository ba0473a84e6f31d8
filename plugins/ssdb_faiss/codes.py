"""Weights at one byte each, and the kernel that ranks candidates by them.

The bits of a positive float32, read as an integer, are nearly its logarithm. A code counts
equal steps of that integer from an entry's least weight to its greatest.
"""

from typing import Any

import numba
import numpy as np

from ssdb import Array, kernel
from ssdb.lanes import prefetch

MARGIN = 1.005
"""Rounding errors mostly cancel in a product: candidates closer than this may be out of order."""

_CACHE_LINE = 64


@kernel
def encode(weights: Array, codes: Array, scales: Array) -> None:
    """Write each row's codes, and its scale: the bits of code 0 and of one step."""
    for row, raw in enumerate(weights.view(np.int32)):
        least = raw.min()
        step = (raw.max() - least) // 255 + 1
        scales[row, 0], scales[row, 1] = least, step
        for f in range(len(raw)):
            codes[row, f] = np.uint8(np.float32(raw[f] - least) / np.float32(step) + 0.5)


@numba.njit(fastmath={"reassoc", "contract"})
def _product(query: Array, code: Array, least: Any, step: Any) -> Any:
    total = np.float32(0)
    for f in range(len(query)):
        total += query[f] * np.int32(least + step * code[f]).view(np.float32)
    return total


@kernel
def finalists(queries: Array, candidates: Array, codes: Array, scales: Array, k: int) -> Array:
    """Rows (queries, 2 k + 2): the best k distinct candidates and their close rivals, then -1."""
    chosen = np.full((len(queries), 2 * k + 2), -1)
    seen, rows = np.zeros(len(codes) // 8 + 1, np.uint8), np.empty(candidates.shape[1], np.int64)
    for i in range(len(queries)):
        count = 0
        for row in candidates[i]:
            rows[count], bit = row, 1 << (row & 7)
            count += not seen[row >> 3] & bit
            seen[row >> 3] |= bit
        best, scores = chosen[i], np.full(chosen.shape[1], np.inf, np.float32)
        for j in range(count):
            row, later = rows[j], rows[min(j + 2, count - 1)]
            prefetch(scales, (later, 0))
            for f in range(0, codes.shape[1], _CACHE_LINE):
                prefetch(codes, (later, f))
            seen[row >> 3] = 0
            score = _product(queries[i], codes[row], scales[row, 0], scales[row, 1])
            at = len(best) - 1
            if score < scores[at]:
                while at and score < scores[at - 1]:
                    scores[at], best[at], at = scores[at - 1], best[at - 1], at - 1
                scores[at], best[at] = score, row
        for j in range(k, len(best)):
            if scores[j] > scores[k - 1] * MARGIN:
                best[j] = -1
    return chosen
