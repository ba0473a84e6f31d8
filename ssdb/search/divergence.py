"""The Itakura-Saito divergence at the best gain, as an inner product.

Putting the gain of eq. 22 into eq. 20 gives, for a query y and an entry s of F bins,

    D = F log(mean(y / s)) + sum(log s) - sum(log y).

An entry's *weights* are a = gm(s) / s, with gm the geometric mean. Then
D = F log(y . a / (F gm(y))), so the best entry is the one with the smallest y . a.
"""

from collections.abc import Sequence

import numpy as np

from ..devices import Array, namespace
from ..errors import InputError
from .protocol import Hits

FLOOR = 1e-12
"""No bin counts as weaker than this share of the strongest in its spectrum."""

SILENCE = 1e-37
"""Nor as weaker than this, which makes a silent spectrum a flat one."""

_LARGEST = float(np.finfo(np.float32).max)


def checked_power(power: Array, noun: str, bins: int | None = None) -> Array:
    """Rows of power as contiguous float32, or an error that points at the first bad value.

    Values on the GPU are not looked at, since the host would have to wait.
    """
    xp = namespace(power)
    power = xp.asarray(power)
    if power.ndim != 2 or not power.shape[1] or bins not in (None, power.shape[1]):
        raise InputError(
            f"expected one {noun} per row, (rows, {bins or 'bins'}): got {power.shape}"
        )
    if power.dtype.kind not in "fiu":
        raise InputError(f"each {noun} must be a real power spectrum, abs(x)**2: got {power.dtype}")
    with np.errstate(over="ignore"):
        rows = xp.ascontiguousarray(power, np.float32)
    if xp is np and rows.size and not (rows.min() >= 0 and rows.max() < np.inf):
        row, column = xp.argwhere(~((rows >= 0) & (rows < np.inf)))[0].tolist()
        raise InputError(
            f"{noun} {row}, bin {column} is {power[row, column]}: "
            "power must be finite, not negative and within float32's range"
        )
    return rows


def floored(power: Array) -> Array:
    """Power spectra with their zeros lifted to the floor."""
    xp = namespace(power)
    return xp.maximum(power, xp.maximum(FLOOR * power.max(axis=-1, keepdims=True), SILENCE))


def weights_and_levels(power: Array) -> tuple[Array, Array]:
    """Each spectrum's weights gm(s) / s, and its level gm(s)."""
    xp = namespace(power)
    power = floored(power)
    means = xp.exp(xp.log(power).mean(axis=-1, dtype=np.float64))
    levels = xp.minimum(means, _LARGEST).astype(np.float32)  # A logarithm may have rounded up.
    return levels[..., None] / power, levels


class Queries:
    """Query spectra made ready for inner products with weights."""

    rows: Array
    """The floored queries, each scaled to a peak of 1 so that no product overflows."""

    def __init__(self, power: Array) -> None:
        xp = namespace(power)
        self.peaks = xp.maximum(power.max(axis=1, keepdims=True), SILENCE)
        self.rows = xp.maximum(power / self.peaks, xp.maximum(SILENCE / self.peaks, FLOOR))

    def hits(self, ids: Array, products: Array, levels: Array) -> Hits:
        """Hits from the products of `rows` with the weights of entries, and their levels."""
        xp, bins = namespace(self.rows), self.rows.shape[1]
        means = products.astype(np.float64) / bins
        divergences = bins * xp.log(means) - xp.log(self.rows).sum(axis=1, keepdims=True)
        return Hits(ids, xp.maximum(divergences, 0), means * self.peaks / levels)


def checked_k(k: int, entries: int) -> int:
    """The number of hits wanted, if there are that many entries."""
    if not isinstance(k, int | np.integer) or not 1 <= k <= entries:
        raise InputError(f"k must be a whole number from 1 to {entries}, the entries: got {k!r}")
    return int(k)


def best_of(parts: Sequence[Hits], k: int) -> Hits:
    """Merge the hits of the same queries in different parts of a table."""
    xp = namespace(parts[0].ids)
    ids, divergences, gains = (
        xp.concatenate([getattr(part, field) for part in parts], axis=1)
        for field in ("ids", "divergences", "gains")
    )
    order = xp.argsort(divergences, axis=1, kind="stable")[:, :k]
    return Hits(*(xp.take_along_axis(each, order, 1) for each in (ids, divergences, gains)))
