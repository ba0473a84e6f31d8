"""Small matrices on the CPU, one for each of sixteen bins. See `cpu` for the conventions."""

from typing import Any

from ssdb.compiled import kernel
from ssdb.lanes import (
    WIDTH,
    abs2,
    as_complex,
    conj,
    load,
    log,
    maximum,
    real,
    scratch,
    splat,
    sqrt,
    store,
    where,
)

Array = Any
Span = tuple[int, int]
Size = tuple[int, ...]


@kernel
def _factor(mics: Size, u: Array, b: int, k: int, f: int, lower: Any) -> None:
    """Cholesky factor of one covariance, with its diagonal inverted."""
    m = len(mics)
    base = k * m * m
    for i in range(m):
        for j in range(i + 1):
            entry = value = load(u, (b, k, i, j, f))
            for c in range(j):
                value -= lower[base + i * m + c] * conj(lower[base + j * m + c])
            if j < i:
                lower[base + i * m + j] = value * real(lower[base + j * m + j])
            else:
                # Rounding can leave a pivot at or below zero when the outputs are alike.
                pivot = maximum(real(value), real(entry) * 1e-6)
                lower[base + i * m + i] = as_complex(1.0 / sqrt(pivot))


@kernel
def _forward(mics: Size, lower: Any, k: int, a: Any, n: int, out: Any, at: int) -> None:
    """out[at:] = L^-1 times column n of a."""
    m = len(mics)
    for i in range(m):
        value = a[i * m + n]
        for c in range(i):
            value -= lower[(k * m + i) * m + c] * out[at + c]
        out[at + i] = value * real(lower[(k * m + i) * m + i])


@kernel
def _backward(mics: Size, lower: Any, k: int, z: Any, at: int, rows: Any, n: int) -> None:
    """Row n of rows = (L^-H z[at:] / |z[at:]|)^H, which makes w^H U w = 1 (eq. 11)."""
    m, norm = len(mics), splat(0.0)
    for i in range(m):
        norm += abs2(z[at + i])
    scale = 1.0 / sqrt(norm)
    for i in range(m - 1, -1, -1):
        value = conj(z[at + i]) * scale
        for c in range(i + 1, m):
            value -= lower[(k * m + c) * m + i] * rows[n * m + c]
        rows[n * m + i] = value * real(lower[(k * m + i) * m + i])


@kernel
def _dot(mics: Size, rows: Any, n: int, a: Any, column: int) -> Any:
    m, value = len(mics), as_complex(0.0)
    for c in range(m):
        value += rows[n * m + c] * a[c * m + column]
    return value


@kernel
def _single(mics: Size, lower: Any, k: int, n: int, rows: Any, a: Any, z: Any) -> None:
    """Eq. 10 and 11 for output n, keeping a = rows^-1."""
    m = len(mics)
    _forward(mics, lower, k, a, n, z, 0)
    _backward(mics, lower, k, z, 0, rows, n)
    scale = 1.0 / real(_dot(mics, rows, n, a, n))
    for i in range(m):
        a[i * m + n] *= scale
    for j in range(m):
        if j != n:
            overlap = _dot(mics, rows, n, a, j)
            for i in range(m):
                a[i * m + j] -= a[i * m + n] * overlap


@kernel
def _pair(mics: Size, lower: Any, k: int, n: int, o: int, rows: Any, a: Any, z: Any) -> None:
    """The best outputs n and o (models n and k) with the others fixed, keeping a = rows^-1."""
    m, zero = len(mics), as_complex(0.0)
    for part in range(4):
        _forward(mics, lower, n if part < 2 else k, a, o if part % 2 else n, z, part * m)
    # Make the first model's two vectors orthonormal, so that the problem is an ordinary one.
    norm, overlap = real(zero), zero
    for i in range(m):
        norm += abs2(z[i])
        overlap += conj(z[i]) * z[m + i]
    overlap, rest = overlap / norm, real(zero)
    for i in range(m):
        z[m + i] -= overlap * z[i]
        z[3 * m + i] -= overlap * z[2 * m + i]
        rest += abs2(z[m + i])
    first, second = 1.0 / sqrt(norm), 1.0 / sqrt(maximum(rest, 1e-30))
    g00, g11, g10 = real(zero), real(zero), zero
    for i in range(m):
        for part in range(4):
            z[part * m + i] *= second if part % 2 else first
        g00 += abs2(z[2 * m + i])
        g11 += abs2(z[3 * m + i])
        g10 += conj(z[3 * m + i]) * z[2 * m + i]
    # Output o takes the eigenvector (h0, h1) of the larger eigenvalue, and n the other.
    half, g10 = (g11 - g00) / (g11 + g00) * 0.5, g10 / (g11 + g00)
    big = as_complex(sqrt(half * half + abs2(g10)) + maximum(half, 0.0 - half) + 1e-12)
    h0, h1 = where(half < 0.0, big, conj(g10)), where(half < 0.0, g10, big)
    for i in range(m):
        z[i] = conj(h1) * z[i] - conj(h0) * z[m + i]
        z[m + i] = h0 * z[2 * m + i] + h1 * z[3 * m + i]
    _backward(mics, lower, n, z, 0, rows, n)
    _backward(mics, lower, k, z, m, rows, o)
    nn, no = _dot(mics, rows, n, a, n), _dot(mics, rows, n, a, o)
    on, oo = _dot(mics, rows, o, a, n), _dot(mics, rows, o, a, o)
    det = nn * oo - no * on
    inverse = conj(det) / abs2(det)
    for i in range(m):
        left, right = a[i * m + n] * inverse, a[i * m + o] * inverse
        a[i * m + n], a[i * m + o] = left * oo - right * on, right * nn - left * no
    for j in range(m):
        if j != n and j != o:
            nj, oj = _dot(mics, rows, n, a, j), _dot(mics, rows, o, a, j)
            for i in range(m):
                a[i * m + j] -= a[i * m + n] * nj + a[i * m + o] * oj


@kernel
def solve_head(span: Span, mics: Size, u: Array, w: Array, steps: Array, out: Array) -> None:
    """Over tiles of bins."""
    m, last, zero = len(mics), u.shape[1] - 1, as_complex(0.0)
    lower, z = scratch(zero, (mics, mics, mics)), scratch(zero, ((0, 0, 0, 0), mics))
    rows, a = scratch(zero, (mics, mics)), scratch(zero, (mics, mics))
    for b in range(len(w)):
        for f in range(span[0] * WIDTH, span[1] * WIDTH, WIDTH):
            for k in range(last + 1):
                _factor(mics, u, b, k, f, lower)
            for i in range(m * m):
                rows[i] = a[i] = as_complex(i // m == i % m)
            for step in range(len(steps)):
                n, o = steps[step, 0], steps[step, 1]
                if n == o:
                    _single(mics, lower, min(n, last), n, rows, a, z)
                else:
                    _pair(mics, lower, min(o, last), n, o, rows, a, z)
            for i in range(m * m):
                a[i] = load(w, (b, i // m, i % m, f))
            for i in range(m * m):
                store(out, (b, i // m, i % m, f), _dot(mics, rows, i // m, a, i % m))


@kernel
def invert(span: Span, mics: Size, w: Array, a: Array, logdet: Array) -> None:
    """Over tiles of bins. Gram-Schmidt gives G W = Q with no pivoting; then W^-1 = Q^H G."""
    m, zero = len(mics), as_complex(0.0)
    q, g = scratch(zero, (mics, mics)), scratch(zero, (mics, mics))
    for b in range(len(w)):
        for f in range(span[0] * WIDTH, span[1] * WIDTH, WIDTH):
            volume = real(zero)
            for i in range(m):
                for c in range(m):
                    q[i * m + c], g[i * m + c] = load(w, (b, i, c, f)), as_complex(i == c)
                for twice in range(2 * i):
                    j, overlap = twice % i, zero
                    for c in range(m):
                        overlap += q[i * m + c] * conj(q[j * m + c])
                    for c in range(m):
                        q[i * m + c] -= overlap * q[j * m + c]
                        g[i * m + c] -= overlap * g[j * m + c]
                norm = splat(1e-36)
                for c in range(m):
                    norm += abs2(q[i * m + c])
                volume += log(norm)
                scale = 1.0 / sqrt(norm)
                for c in range(m):
                    q[i * m + c] *= scale
                    g[i * m + c] *= scale
            store(logdet, (b, f), volume * 0.5)
            for i in range(m * m):
                value = zero
                for c in range(m):
                    value += conj(q[c * m + i // m]) * g[c * m + i % m]
                store(a, (b, i // m, i % m, f), value)
