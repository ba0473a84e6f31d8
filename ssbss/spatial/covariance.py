"""Spatial covariances: where a sound comes from, echoes included.

A covariance is (mics, mics, bins), of which only the lower triangle is filled.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ssdb.devices import Array, namespace
from ssdb.framing import power

from .. import kernels

LOADING = 1e-5
"""Of a covariance's power, taken to come from everywhere. It bounds the depth of a null."""

_SMOOTHING = 64
"""Bins: enough to take the harmonics out of a level."""


@dataclass(frozen=True)
class Evidence:
    """Weighted sums over some frames of one source, from which its covariance follows."""

    products: Array
    """The sum of w x x^H."""
    weights: Array
    """The sum of w, (bins,)."""
    frames: float

    @classmethod
    def weighted(cls, spectra: Array, weights: Array) -> "Evidence":
        """From (mics, frames, bins) and positive (frames, bins)."""
        xp, (mics, frames, bins) = namespace(spectra), spectra.shape
        products = kernels.covariances(
            xp.ascontiguousarray(spectra[None]),
            identity(mics, bins, xp),
            (1 / frames) / weights[None, None],
            xp.zeros((1, bins), np.float32),
        )
        return cls(products[0, 0].copy(), weights.sum(axis=0), frames)

    @classmethod
    def of_speech(cls, spectra: Array, heard: Array, level: Array) -> "Evidence":
        """`heard` is the microphones' mean power. Cells above the usual level all count alike."""
        level = smoothed(level, _SMOOTHING)
        return cls.weighted(spectra, 1 / (heard + level + (1e-7 * level.mean() + 1e-12)))

    @classmethod
    def pooled(cls, parts: Iterable[tuple["Evidence", float]]) -> "Evidence":
        """The sum of each times its weight."""
        (first, weight), *rest = parts
        products, weights = weight * first.products, weight * first.weights
        frames = weight * first.frames
        for each, weight in rest:
            products += weight * each.products
            weights += weight * each.weights
            frames += weight * each.frames
        return cls(products, weights, frames)

    @property
    def covariance(self) -> Array:
        return self.products * (1 / self.weights)


def identity(mics: int, bins: int, xp: Array, batch: int = 1) -> Array:
    """A batch of demixing matrices that pass each microphone through."""
    return xp.tile(xp.eye(mics, dtype=np.complex64)[:, :, None], (batch, 1, 1, bins))


def levels(covariance: Array) -> Array:
    """The power at each microphone, (mics, bins)."""
    return namespace(covariance).stack([covariance[m, m].real for m in range(len(covariance))])


def root(covariance: Array, share: float = LOADING) -> Array:
    """The Cholesky factor, after loading with that share of the power.

    Its columns are as many frames as there are microphones, whose outer products add up to the
    covariance. So kernels made for spectra serve for covariances too.
    """
    xp, own = namespace(covariance), levels(covariance)
    loading, factor = share * own.mean(axis=0) + 1e-12, xp.zeros(covariance.shape, np.complex64)
    for j in range(len(covariance)):
        column = covariance[j:, j].copy()
        column[0] += loading
        for earlier in range(j):
            column -= factor[j:, earlier] * factor[j, earlier].conj()
        factor[j:, j] = column * (1 / xp.sqrt(xp.maximum(column[0].real, loading)))
    return factor


def mean_power(spectra: Array) -> Array:
    """Over the microphones, which are the first axis."""
    return sum(power(each) for each in spectra) / len(spectra)


def band_means(values: Array, width: int) -> Array:
    """Over runs of that many bins. Bins that are left over at the top are left out."""
    bands = max(1, values.shape[-1] // width)
    return values[..., : bands * width].reshape(*values.shape[:-1], bands, -1).mean(axis=-1)


def by_bin(means: Array, width: int, bins: int) -> Array:
    """Each band's value in each of its bins."""
    xp = namespace(means)
    return means.take(xp.minimum(xp.arange(bins) // width, means.shape[-1] - 1), axis=-1)


def smoothed(values: Array, width: int) -> Array:
    return by_bin(band_means(values, width), width, values.shape[-1])
