"""The Itakura-Saito divergence at the best gain, as an inner product.

Putting the gain of eq. 22 into eq. 20 gives, for a query y and an entry s of F bins,

    D = F log(mean(y / s)) + sum(log s) - sum(log y).

An entry's *weights* are a = gm(s) / s, with gm the geometric mean. Then
D = F log(y . a / (F gm(y))), so the best entry is the one with the smallest y . a.
"""

import numpy as np

from ..devices import Array, namespace
from ..errors import InputError

FLOOR = 1e-12
"""No bin counts as weaker than this share of the strongest in its spectrum."""

SILENCE = 1e-37
"""Nor as weaker than this, which makes a silent spectrum a flat one."""


def checked_power(power: Array, noun: str, bins: int | None = None) -> Array:
    """Rows of power as contiguous float32, or an error that points at the first bad value."""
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
    if rows.size and not (rows.min() >= 0 and rows.max() < np.inf):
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
    levels = xp.exp(xp.log(power).mean(axis=-1, dtype=np.float64)).astype(np.float32)
    return levels[..., None] / power, levels
