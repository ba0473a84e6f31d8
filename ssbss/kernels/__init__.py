"""The few operations that take the time, each tuned per device.

These kernels have one axis order: (batch, channels, frames, bins) for spectra, power and
variances, and (batch, rows, columns, bins) for a matrix per bin. Only `lagged`, whose matrices go
to linear algebra, has (bins, rows, columns) and no batch. Arrays are contiguous
float32 or complex64. `noise` (batch, bins) is the power of a faint, spatially white noise that
is taken to be part of the mixture: it keeps every power positive and every matrix invertible.
"""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from ssdb.devices import Array, Device, device_of, namespace
from ssdb.threads import cores, shares, spread

_TILE = 16
_WORK_PER_THREAD = 600_000

# Once a block this large has been freed, glibc keeps smaller ones for reuse. Until then it hands
# each back to the system, and faulting them in again takes a third of a short separation.
np.empty(30 << 20, np.uint8)


def _run(name: str, extent: int, work: int, *args: Any) -> None:
    """Call a kernel on the device of its last array; the CPU's cores share range(extent)."""
    device = device_of(args[-2] if args[-1] is None else args[-1])
    function = getattr(_kernels(device), name)
    if device == "cuda" or work < 2 * _WORK_PER_THREAD:
        function((0, extent), *args)
    else:
        parts = shares(extent, min(cores(), work // _WORK_PER_THREAD))
        spread(lambda span: function(span, *args), parts)


@cache
def _kernels(device: Device) -> ModuleType:
    return import_module(f"{__name__}.{device}")


def _tiles(array: Array) -> int:
    return -(-array.shape[-1] // _TILE)


def _size(count: int) -> tuple[int, ...]:
    return (0,) * count


def _like(array: Array) -> Array:
    """Unlike `empty_like`, contiguous whatever the array's own layout."""
    return namespace(array).empty(array.shape, array.dtype)


def demix(spectra: Array, demixing: Array) -> Array:
    """y = W x (eq. 1), for any number of rows of W."""
    xp, (batch, mics, frames, bins) = namespace(spectra), spectra.shape
    outputs = xp.empty((batch, demixing.shape[1], frames, bins), np.complex64)
    args = spectra, xp.ascontiguousarray(demixing), xp.zeros((batch, bins), np.float32)
    _run("demix", frames, outputs.size * mics, _size(mics), *args, outputs, None)
    return outputs


def demix_power(spectra: Array, demixing: Array, noise: Array, *, flat: bool = False) -> Array:
    """|W x|^2 (eq. 19); if `flat`, its mean over the bins (eq. 7), on a last axis of 1."""
    xp, (batch, mics, frames, bins) = namespace(spectra), spectra.shape
    power = xp.empty((batch, demixing.shape[1], frames, 1 if flat else bins), np.float32)
    args = _size(mics), spectra, xp.ascontiguousarray(demixing), noise
    if flat:
        _run("frame_power", frames, spectra.size * power.shape[1], *args, power)
    else:
        _run("demix", frames, power.size * mics, *args, None, power)
    return power


def covariances(spectra: Array, demixing: Array, variances: Array, noise: Array) -> Array:
    """W U W^H for the U of eq. 8, as lower triangles, (batch, models, mics, mics, bins).

    Variances may have a last axis of 1. If there are fewer of them than microphones, one more
    model of constant variance follows. Between the outputs rather than the microphones, the
    matrices are close to diagonal, and so float32 is enough even for close microphones.
    """
    xp, (batch, mics, _, bins) = namespace(spectra), spectra.shape
    models = min(mics, variances.shape[1] + 1)
    result = xp.zeros((batch, models, mics, mics, bins), np.complex64)
    args = _size(mics), _size(models), spectra, demixing, variances, noise, result
    _run("covariances", _tiles(spectra), spectra.size * mics * models, *args)
    return result


def solve_head(covariances: Array, demixing: Array, steps: Array) -> Array:
    """New demixing matrices, a step nearer to solving eq. 9 for each row of `steps`.

    A step (n, n) applies eq. 10 and 11 to output n. A step (n, o), n < o, finds the best two
    outputs at once (IP2). Outputs past the last model share that model.
    """
    result, mics = _like(demixing), demixing.shape[1]
    args = _size(mics), covariances, demixing, steps, result
    _run("solve_head", _tiles(demixing), 4 * demixing.size * len(steps), *args)
    return result


def invert(demixing: Array) -> tuple[Array, Array]:
    """The mixing matrices W^-1, and log |det W| as (batch, bins)."""
    xp, (batch, mics, _, bins) = namespace(demixing), demixing.shape
    mixing, volume = _like(demixing), xp.empty((batch, bins), np.float32)
    _run("invert", _tiles(demixing), demixing.size * mics, _size(mics), demixing, mixing, volume)
    return mixing, volume


def contrast(power: Array, variances: Array) -> Array:
    """The sum of eq. 17 over sources and frames, (batch, bins)."""
    result = namespace(power).zeros((len(power), power.shape[-1]), np.float32)
    _run("contrast", _tiles(power), 2 * power.size, power, variances, result)
    return result


def update_low_rank(power: Array, activations: Array, bases: Array) -> Array:
    """One multiplicative update of both factors of eq. 14, in place; returns their product.

    Activations are (batch, sources, frames, rank) and bases (batch, sources, rank, bins).
    """
    variances, rank = _like(power), bases.shape[2]
    args = _size(rank), power, activations, bases
    _run("update_bases", _tiles(power), power.size * rank, *args)
    _run("update_activations", power.shape[2], power.size * rank, *args, variances)
    return variances


def blend(roots: Array, rows: Array, power: Array) -> Array:
    """For each query of `power`, the product of its `rows` of `roots`, at the gain of eq. 22."""
    result = _like(power)
    _run("blend", len(power), power.size * rows.shape[1] // 2, roots, rows, power, result)
    return result
