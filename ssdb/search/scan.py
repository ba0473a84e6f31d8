"""Kernels of exact search on the CPU. `cpu.py` explains the method."""

from typing import Any

import numpy as np
from numba.core.registry import cpu_target
from numba.cpython.unsafe import numbers

from ..compiled import kernel
from ..lanes import WIDTH, abs2, add_pairs, bits, counted, load, prefetch, scratch, splat, total

Array = Any
trailing_zeros: Any = numbers.trailing_zeros

# A tile of products, ROWS queries by TILE entries, is as large as the registers allow.
_WIDE = "+avx512bw" in cpu_target.target_context.codegen().magic_tuple()[2]
ROWS, VECTORS = 6, 4 if _WIDE else 1
TILE = VECTORS * WIDTH
_ROWS, _VECTORS = (0,) * ROWS, (0,) * VECTORS

SLACK = 2.0**-23
"""Times the number of bins, this covers every rounding error of a float32 sum."""


PLAIN, PAIRED_ENTRY, PAIRED_QUERY = range(3)
"""What `pack` stores: each bin, or one side of the bound on two neighbouring bins."""

_LENGTH = 46_000
"""Of a packed vector. The product of two is then below 2^31, whatever they are."""


@kernel
def merge(row: Array, form: int, colour: Array, out: Array) -> None:
    """One side of the bound, times `colour`."""
    if form == PLAIN:
        for j in range(len(out)):
            out[j] = row[j] * colour[j]
    elif form == PAIRED_ENTRY:
        for j in range(len(out)):
            root = np.sqrt(row[2 * j]) + np.sqrt(row[2 * j + 1])
            out[j] = root * root * colour[j]
    else:
        for j in range(len(out)):
            out[j] = row[2 * j] * row[2 * j + 1] / (row[2 * j] + row[2 * j + 1]) * colour[j]


@kernel
def pack(rows: Array, order: Array, form: int, colour: Array, out: Array, units: Array) -> None:
    """Write rows[order[i]] to out[i // n, :, i % n] as pairs of int16, which count units[i]."""
    values, words = np.empty(2 * out.shape[1], np.float32), np.empty(out.shape[1], np.uint32)
    counts = words.view(np.int16)
    for i in range(len(order) if len(words) else 0):
        merge(rows[order[i]], form, colour, values)
        sums = squares = splat(0.0)
        for j in range(0, len(values), WIDTH):
            sums += load(values, (j,))
        scale = np.float32(1) / total(sums)  # Or the squares would not fit.
        for j in range(0, len(values), WIDTH):
            squares += abs2(load(values, (j,)) * scale)
        scale *= np.float32(_LENGTH) / np.sqrt(total(squares))
        units[i] = 1 / scale
        for j in range(len(values)):
            counts[j] = min(np.int32(values[j] * scale), np.int32(0x7FFF))
        column = out[i // out.shape[2], :, i % out.shape[2]]
        for j in range(len(words)):
            column[j] = words[j]


@kernel
def offer(scores: Array, rows: Array, query: int, score: float, row: int) -> None:
    """Replace the worst of a query's heap, at its root, if (score, row) is smaller."""
    k, at = scores.shape[1], 0
    if (score, row) >= (scores[query, 0], rows[query, 0]):
        return
    while 2 * at + 1 < k:
        child = 2 * at + 1
        left = scores[query, child], rows[query, child]
        if child + 1 < k and (scores[query, child + 1], rows[query, child + 1]) > left:
            child += 1
        if (scores[query, child], rows[query, child]) <= (score, row):
            break
        scores[query, at], rows[query, at], at = scores[query, child], rows[query, child], child
    scores[query, at], rows[query, at] = score, row


@kernel
def score(
    height: Any, queries: Array, first: int, weights: Array, wanted: Any, scores: Array, rows: Array
) -> None:
    """Offer the full products of len(height) queries from `first` with the wanted rows.

    Every product is summed in the same order, whatever it is computed along with.
    """
    sums, last = scratch(splat(0.0), (height, (0, 0, 0, 0))), len(wanted) - 1
    for at in range(0, len(wanted), 4):
        four = (
            wanted[at],
            wanted[min(at + 1, last)],
            wanted[min(at + 2, last)],
            wanted[min(at + 3, last)],
        )
        for i in range(4 * len(height)):
            sums[i] = splat(0.0)
        for f in range(0, weights.shape[1], WIDTH):
            a, b = load(weights, (four[0], f)), load(weights, (four[1], f))
            c, d = load(weights, (four[2], f)), load(weights, (four[3], f))
            for i in range(len(height)):
                query = load(queries, (min(first + i, len(queries) - 1), f))
                sums[4 * i] += query * a
                sums[4 * i + 1] += query * b
                sums[4 * i + 2] += query * c
                sums[4 * i + 3] += query * d
        for i in range(min(len(height), len(queries) - first)):
            for j in range(min(4, len(wanted) - at)):
                product = total(sums[4 * i + j])
                if product <= scores[first + i, 0]:
                    offer(scores, rows, first + i, product, wanted[at + j])


@kernel
def _bounds(words: Array, first: int, table: Array, tile: int, out: Any) -> None:
    sums, last = scratch(splat(0.0), (_ROWS, _VECTORS)), len(words) - 1
    for i in range(ROWS * VECTORS):
        sums[i] = splat(0.0)
    for pair in range(table.shape[1]):
        for i in range(ROWS):
            word = words[min(first + i, last), pair, 0]
            for j in range(VECTORS):
                at = i * VECTORS + j
                sums[at] = add_pairs(sums[at], table, (tile, pair, j * WIDTH), word)
        prefetch(table, (tile + 1, pair, first // ROWS % VECTORS * WIDTH))
    for i in range(ROWS * VECTORS):
        out[i] = counted(sums[i])


@kernel
def scan(
    queries: Array,
    words: Array,
    own_units: Array,
    weights: Array,
    order: Array,
    table: Array,
    units: Array,
    scores: Array,
    rows: Array,
) -> None:
    """Offer every row of `order` that the product of `words` and `table` does not rule out."""
    margin = 1 + SLACK * (weights.shape[1] + 32)
    bounds, wanted = scratch(splat(0.0), (_ROWS, _VECTORS)), np.empty((ROWS, TILE), np.int64)
    counts, failures = np.empty(ROWS, np.int64), np.zeros(len(queries), np.int64)
    for tile in range(len(table)):
        members = order[tile * TILE : (tile + 1) * TILE]
        for first in range(0, len(queries), ROWS):
            height, survivors = min(ROWS, len(queries) - first), ROWS * TILE
            # Where bounds keep failing to prune, they are tried only now and then.
            if tile and (failures[first] < 4 or tile % 16 == 0):
                _bounds(words, first, table, tile, bounds)
                survivors = 0
                for i in range(height):
                    limit, count = scores[first + i, 0] * margin, 0
                    for j in range(VECTORS):
                        bound = bounds[i * VECTORS + j] * load(units, (tile, j * WIDTH))
                        alive = bits(bound * own_units[first + i] < limit)
                        while alive:
                            member = j * WIDTH + trailing_zeros(alive)
                            if member < len(members):
                                wanted[i, count], count = members[member], count + 1
                            alive &= alive - 1
                    counts[i], survivors = count, survivors + count
            dense = 3 * survivors > height * TILE
            failures[first] = failures[first] + 1 if dense else 0
            if dense and height > 2:
                score(_ROWS, queries, first, weights, members, scores, rows)
                continue
            for i in range(height):
                if dense or counts[i]:
                    few = members if dense else wanted[i, : counts[i]]
                    score((0,), queries, first + i, weights, few, scores, rows)
