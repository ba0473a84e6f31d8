"""The hot kernels on the CPU, sixteen bins at a time. `ssbss.kernels` documents each.

A kernel's first argument is the (start, stop) range of its work, for one thread. `mics` is a
tuple as long as there are microphones, so that each array size gets its own unrolled code;
`models` and `rank` are sizes of the same kind.
"""

from ssdb.compiled import kernel
from ssdb.lanes import (
    WIDTH,
    abs2,
    as_complex,
    conj,
    load,
    log,
    maximum,
    prefetch,
    real,
    scratch,
    splat,
    sqrt,
    store,
    total,
)

from .cpu_matrices import Array, Size, Span
from .cpu_matrices import invert as invert
from .cpu_matrices import solve_head as solve_head

RUN = 16
"""Frames taken together, so that a tile's filters and sums stay in registers."""
_RUN = (0,) * RUN

TINY = 1e-12
"""The least basis or activation: an unused one would otherwise decay to zero."""


@kernel
def demix(span: Span, mics: Size, x: Array, w: Array, noise: Array, y: Array, p: Array) -> None:
    """Over frames. Fills whichever of `y` and `p` is not None."""
    m, zero = len(mics), as_complex(0.0)
    row = scratch(zero, (mics,))
    for b in range(len(w)):
        for first in range(span[0], span[1], RUN):
            for f in range(0, x.shape[3], WIDTH):
                for n in range(w.shape[1]):
                    floor = splat(0.0)
                    for j in range(m):
                        row[j] = load(w, (b, n, j, f))
                        floor += abs2(row[j])
                    floor *= load(noise, (b, f))
                    for t in range(first, min(first + RUN, span[1])):
                        value = zero
                        for j in range(m):
                            value += row[j] * load(x, (b, j, t, f))
                        if y is not None:
                            store(y, (b, n, t, f), value)
                        if p is not None:
                            store(p, (b, n, t, f), abs2(value) + floor)


@kernel
def frame_power(span: Span, mics: Size, x: Array, w: Array, noise: Array, out: Array) -> None:
    """Over frames."""
    m, bins, zero = len(mics), x.shape[3], as_complex(0.0)
    row, sums = scratch(zero, (mics,)), scratch(real(zero), (_RUN, mics))
    for b in range(len(w)):
        for first in range(span[0], span[1], RUN):
            run = min(RUN, span[1] - first)
            for i in range(RUN * m):
                sums[i] = real(zero)
            for f in range(0, bins, WIDTH):
                for n in range(w.shape[1]):
                    floor = real(zero)
                    for j in range(m):
                        row[j] = load(w, (b, n, j, f))
                        floor += abs2(row[j]) * load(noise, (b, f))
                    for t in range(run):
                        value = zero
                        for j in range(m):
                            value += row[j] * load(x, (b, j, first + t, f))
                        sums[t * m + n] += abs2(value) + floor
            for n in range(w.shape[1]):
                for t in range(run):
                    out[b, n, first + t, 0] = total(sums[t * m + n]) / bins


@kernel
def covariances(
    span: Span, mics: Size, models: Size, x: Array, w: Array, v: Array, noise: Array, u: Array
) -> None:
    """Over tiles of bins. Adds to the lower triangles of `u`."""
    m, count, frames, zero = len(mics), len(models), x.shape[2], as_complex(0.0)
    y, rows = scratch(zero, (_RUN, mics)), scratch(zero, (mics, mics))
    weights, weight_sums = scratch(real(zero), (_RUN, models)), scratch(real(zero), (models,))
    sums = scratch(zero, (models,))
    for b in range(len(w)):
        for first in range(0, frames, RUN):
            run = min(RUN, frames - first)
            for f in range(span[0] * WIDTH, span[1] * WIDTH, WIDTH):
                for i in range(m * m):
                    rows[i] = load(w, (b, i // m, i % m, f))
                for k in range(count):
                    weight_sums[k] = real(zero)
                for t in range(run):
                    for i in range(m):
                        value = zero
                        for j in range(m):
                            value += rows[i * m + j] * load(x, (b, j, first + t, f))
                        y[t * m + i] = value
                        prefetch(x, (b, i, first + t, f + 2 * WIDTH))
                        prefetch(x, (b, i, first + t, f + 2 * WIDTH + WIDTH // 2))
                    for k in range(count):
                        if k >= v.shape[1]:
                            weight = splat(1.0 / frames)
                        elif v.shape[3] == 1:
                            weight = splat(1.0 / (frames * v[b, k, first + t, 0]))
                        else:
                            weight = (1.0 / frames) / load(v, (b, k, first + t, f))
                            prefetch(v, (b, k, first + t, f + 2 * WIDTH))
                        weights[t * count + k] = weight
                        weight_sums[k] += weight
                for i in range(m):
                    for j in range(i + 1):
                        floor = zero
                        for c in range(m):
                            floor += rows[i * m + c] * conj(rows[j * m + c])
                        floor *= load(noise, (b, f))
                        for k in range(count):
                            sums[k] = floor * weight_sums[k]
                        for t in range(run):
                            product = y[t * m + i] * conj(y[t * m + j])
                            for k in range(count):
                                sums[k] += product * weights[t * count + k]
                        for k in range(count):
                            store(u, (b, k, i, j, f), load(u, (b, k, i, j, f)) + sums[k])


@kernel
def contrast(span: Span, p: Array, v: Array, out: Array) -> None:
    """Over tiles of bins."""
    for b in range(len(p)):
        for n in range(p.shape[1]):
            for first in range(0, p.shape[2], RUN):
                for f in range(span[0] * WIDTH, span[1] * WIDTH, WIDTH):
                    value = splat(0.0)
                    for t in range(first, min(first + RUN, p.shape[2])):
                        variance = load(v, (b, n, t, f))
                        value += load(p, (b, n, t, f)) / variance + log(variance)
                    store(out, (b, f), load(out, (b, f)) + value)


@kernel
def update_bases(span: Span, rank: Size, p: Array, activations: Array, bases: Array) -> None:
    """Over tiles of bins."""
    zero, count = splat(0.0), len(rank)
    basis, above, below = scratch(zero, (rank,)), scratch(zero, (rank,)), scratch(zero, (rank,))
    for b in range(len(p)):
        for n in range(p.shape[1]):
            for f in range(span[0] * WIDTH, span[1] * WIDTH, WIDTH):
                for k in range(count):
                    basis[k], above[k], below[k] = load(bases, (b, n, k, f)), zero, zero
                for t in range(p.shape[2]):
                    variance = zero
                    for k in range(count):
                        variance += basis[k] * activations[b, n, t, k]
                    inverse = 1.0 / variance
                    ratio = load(p, (b, n, t, f)) * inverse * inverse
                    prefetch(p, (b, n, t, f + WIDTH))
                    for k in range(count):
                        above[k] += ratio * activations[b, n, t, k]
                        below[k] += inverse * activations[b, n, t, k]
                for k in range(count):
                    store(bases, (b, n, k, f), maximum(basis[k] * sqrt(above[k] / below[k]), TINY))


@kernel
def update_activations(
    span: Span, rank: Size, p: Array, activations: Array, bases: Array, v: Array
) -> None:
    """Over frames."""
    zero, count = splat(0.0), len(rank)
    above, below = scratch(zero, (rank,)), scratch(zero, (rank,))
    for b in range(len(p)):
        for n in range(p.shape[1]):
            for t in range(span[0], span[1]):
                for k in range(count):
                    above[k] = below[k] = zero
                for f in range(0, p.shape[3], WIDTH):
                    variance = zero
                    for k in range(count):
                        variance += load(bases, (b, n, k, f)) * activations[b, n, t, k]
                    inverse = 1.0 / maximum(variance, TINY * TINY)
                    ratio = load(p, (b, n, t, f)) * inverse * inverse
                    for k in range(count):
                        above[k] += ratio * load(bases, (b, n, k, f))
                        below[k] += inverse * load(bases, (b, n, k, f))
                for k in range(count):
                    step = (total(above[k]) / total(below[k])) ** 0.5
                    activations[b, n, t, k] = max(activations[b, n, t, k] * step, TINY)
                for f in range(0, p.shape[3], WIDTH):
                    variance = zero
                    for k in range(count):
                        variance += load(bases, (b, n, k, f)) * activations[b, n, t, k]
                    store(v, (b, n, t, f), variance)


@kernel
def blend(span: Span, roots: Array, rows: Array, p: Array, out: Array) -> None:
    """Over queries."""
    for q in range(span[0], span[1]):
        fit = splat(0.0)
        for f in range(0, p.shape[1], WIDTH):
            mean = splat(1.0)
            for k in range(rows.shape[1]):
                mean *= load(roots, (rows[q, k], f))
            fit += load(p, (q, f)) / maximum(mean, 1e-37)
            store(out, (q, f), mean)
        gain = total(fit) / p.shape[1]
        for f in range(0, p.shape[1], WIDTH):
            store(out, (q, f), load(out, (q, f)) * gain)
