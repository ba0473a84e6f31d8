"""A mixture of complex angular Gaussians, fitted so that no class is judged on what taught it.

Each cell of a spectrogram is a direction: a unit vector z over the microphones. A class has a
shape B in each bin, and p(z) is proportional to 1 / (det B (z^H B^-1 z)^mics). The classes' shares
vary from frame to frame and are the same in all bins. Class 0 is the background.

Frames are dealt into two folds, and each is explained by the shapes of the other. A class that only
fits its own frames therefore withers, which is how their number is found.

Directions are (mics, frames, bins), votes (frames, bins) and shares (frames, classes). A Hermitian
matrix is packed as (..., mics ** 2, bins) reals whose inner product is that of the matrices.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import isqrt

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

from .. import kernels
from ..kernels import cpu_angular

ITERATIONS = 6
SMOOTH_PRIOR = 4.0
"""Votes for each microphone by which a bin is held to the pattern of all bins."""
DIFFUSE_PRIOR = 0.3
"""The same, for sound from everywhere."""
LEAST_PEAK = 0.55
"""The share that a class must reach in its best syllable."""
EXPLAINED = 0.8
"""A class is dropped if two others add up to this much of it: a twin, or two who overlap."""

_SHARPEST = 3
"""The exponent stops growing with the microphones here, as their errors are not independent."""
_RETURN = 0.015
"""The share with which a class re-enters every frame in each iteration."""
_STICKY = 11
"""Frames over which they are averaged first, so that a class must serve whole words."""
_SYLLABLE = 5
_BANDS = 6
_NOISE_MARGIN = 1.5


@dataclass(frozen=True)
class Classes:
    """Without class 0, so shares add up to less than 1."""

    shares: np.ndarray
    shapes: np.ndarray
    """Packed, (classes, mics ** 2, bins), with trace 1."""


def fit(
    directions: np.ndarray,
    votes: np.ndarray,
    seeds: np.ndarray,
    folds: np.ndarray,
    ambient: np.ndarray,
) -> Classes:
    """By expectation maximisation. `seeds` gives each frame's first class from 0, or else -1.

    `ambient` is the shape of class 0, which stays as it is.
    """
    mics, classes, mass = len(directions), seeds.max() + 2, votes.sum(axis=1, keepdims=True)
    owners = np.where(seeds < 0, -1, folds * classes + seeds + 1)
    sums = scatter(directions, votes, owners, 2 * classes).reshape(2, classes, mics**2, -1)
    shares = np.full((len(votes), classes), 1 / classes, np.float32)
    shapes, quiet = shapes_of(sums), 0.1 * np.quantile(mass[mass > 0], 0.9)
    for iteration in range(ITERATIONS):
        if iteration:
            claims = shares * mass
            claims_near, near = (uniform_filter1d(e, _SYLLABLE, axis=0) for e in (claims, mass))
            # At first, twins still divide their frames between them.
            leads = (claims_near / (near + quiet)).max(axis=0) > LEAST_PEAK * min(1, iteration / 3)
            kept = _distinct(sums, shapes, leads)
            sums, shapes, shares = sums[:, kept], shapes[:, kept], shares[:, kept]
        shares = uniform_filter1d(np.ascontiguousarray(shares), _STICKY, axis=0) + np.float32(
            _RETURN
        )
        shares /= shares.sum(axis=1, keepdims=True)
        # One fold after the other: side by side, a class could be somebody else in each.
        for fold in 0, 1:
            frames, shapes[:, 0] = np.flatnonzero(folds == fold), ambient
            sums[fold] = _expected(directions, votes, frames, shapes[1 - fold], shares)
            shapes[fold] = shapes_of(sums[fold])
    return Classes(shares[:, 1:], shapes_of(sums[:, 1:].sum(axis=0)))


def shares_among(directions: np.ndarray, votes: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(frames, classes) for shapes that are known already."""
    shares = np.full((len(votes), len(shapes)), 1 / len(shapes), np.float32)
    for _ in range(2):
        shares = uniform_filter1d(shares, _STICKY, axis=0) + np.float32(_RETURN)
        _expected(directions, votes, np.arange(len(votes)), shapes, shares)
    return shares


def _expected(
    directions: np.ndarray,
    votes: np.ndarray,
    frames: np.ndarray,
    shapes: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Each class's sums over those frames, whose shares are refitted in place."""
    mics, inverses = len(directions), _inverses(shapes)
    sums, counts = np.zeros_like(inverses), np.zeros((len(shapes), 1, votes.shape[1]), np.float32)
    power = min(mics, _SHARPEST)
    cpu_angular.expect(directions, votes, frames, inverses, power, shares, sums, counts)
    return sums * counts / (trace(sums) + 1e-20)


def scatter(
    directions: np.ndarray, votes: np.ndarray, owners: np.ndarray, count: int
) -> np.ndarray:
    """For each owner, the packed sum of its frames' outer products times their votes."""
    sums = np.zeros((count, len(directions) ** 2, votes.shape[1]), np.float32)
    cpu_angular.scatter(directions, votes, owners, sums)
    return sums


def shapes_of(sums: np.ndarray) -> np.ndarray:
    """The likeliest shapes, given sums whose trace is the number of votes.

    A place is a few paths with a delay each, so across the bins it is a few cosines. Those that
    stand out from the noise fill in the bins that have few votes.
    """
    mics, counts = isqrt(sums.shape[-2]), trace(sums)
    weights = 1 / np.sqrt(counts + 3)
    lags = dct(contrast(sums) * weights, norm="ortho")
    noise = _NOISE_MARGIN * (counts * weights**2).mean(axis=-1, keepdims=True) / (mics * (mics + 1))
    lags *= np.maximum(1 - noise / ((lags**2).mean(axis=-2, keepdims=True) + 1e-12), 0)
    pattern = idct(lags, norm="ortho") / (uniform_filter1d(counts * weights, 31) + 0.3)
    # To first order this is the pattern itself, but as a square it is always a covariance.
    root = unpack(pattern / 2 + _diffuse(mics)).reshape(-1, mics, mics, sums.shape[-1])
    smooth = pack(kernels.demix(root, root)).reshape(sums.shape)
    shapes = sums + mics * (SMOOTH_PRIOR * smooth / trace(smooth) + DIFFUSE_PRIOR * _diffuse(mics))
    return shapes / trace(shapes)


def contrast(packed: np.ndarray) -> np.ndarray:
    """What is left when sound from everywhere is taken away."""
    return packed - trace(packed) * _diffuse(isqrt(packed.shape[-2]))


def trace(packed: np.ndarray) -> np.ndarray:
    """(..., 1, bins)."""
    return packed[..., :: isqrt(packed.shape[-2]) + 1, :].sum(axis=-2, keepdims=True)


def unpack(packed: np.ndarray) -> np.ndarray:
    """As complex64 (..., mics, mics, bins)."""
    mics = isqrt(packed.shape[-2])
    square = packed.reshape(*packed.shape[:-2], mics, mics, packed.shape[-1])
    below, flipped = _below(mics) * np.float32(0.5**0.5), square.swapaxes(-2, -3)
    matrices, above = np.empty(square.shape, np.complex64), below.swapaxes(0, 1)
    matrices.real = square * (below + np.eye(mics, dtype=np.float32)[..., None]) + flipped * above
    matrices.imag = flipped * below - square * above
    return matrices


def pack(matrices: np.ndarray) -> np.ndarray:
    """The reverse of `unpack`."""
    *leading, mics, _, bins = matrices.shape
    below = _below(mics) * np.float32(2**0.5)
    square = matrices.real * (below + np.eye(mics, dtype=np.float32)[..., None])
    square -= matrices.imag * below.swapaxes(0, 1)
    return np.ascontiguousarray(square.reshape(*leading, mics**2, bins), np.float32)


def _below(mics: int) -> np.ndarray:
    return np.tri(mics, k=-1, dtype=np.float32)[..., None]


def _diffuse(mics: int) -> np.ndarray:
    return np.eye(mics, dtype=np.float32).reshape(-1, 1) / mics


def _inverses(shapes: np.ndarray) -> np.ndarray:
    """Packed, and scaled to determinant 1."""
    matrices = unpack(shapes)
    inverses, volumes = kernels.invert(matrices.reshape(-1, *matrices.shape[-3:]))
    inverses *= np.exp(volumes / matrices.shape[-2])[:, None, None]
    return pack(inverses.reshape(matrices.shape))


def _distinct(sums: np.ndarray, shapes: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Class 0, and those candidates that the others do not explain. Small ones go first.

    Each band is explained on its own, since a false class is often a different talker in each.
    """
    edges = np.linspace(0, shapes.shape[-1], _BANDS + 1).astype(int)
    votes = np.add.reduceat(trace(sums).sum(axis=(0, 2)), edges[:-1], axis=-1).T + 1e-9
    sizes, contrasts = votes.sum(axis=0), contrast(shapes)
    explained = np.array([_explained(contrasts[..., slice(*band)]) for band in pairwise(edges)])
    explained *= (votes / sizes)[..., None, None]
    kept = candidates.copy()
    kept[0] = False
    while kept.any():
        most = explained[:, :, kept][..., kept].max(axis=(2, 3)).sum(axis=0) * kept
        if most.max() < EXPLAINED:
            break
        kept[np.where(most < EXPLAINED, -np.inf, most - 0.1 * np.log(sizes)).argmax()] = False
    kept[0] = True
    return kept


def _explained(contrasts: np.ndarray) -> np.ndarray:
    """[k, i, j]: how much of class k some of i and some of j make up. Both folds are given."""
    first, second = contrasts.reshape(*contrasts.shape[:2], -1)
    products = first @ second.T  # Between the folds, so that noise adds nothing.
    lengths = np.sqrt(products.diagonal().clip(1e-9))
    cosines = ((products + products.T) / (2 * np.outer(lengths, lengths))).clip(-0.999, 0.999)
    np.fill_diagonal(cosines, 0)
    p, q, between = cosines[:, :, None], cosines[:, None], cosines
    both = (p**2 + q**2 - 2 * p * q * between) / (1 - between**2)
    positive = (p > q * between) & (q > p * between) & ~np.eye(len(cosines), dtype=bool)
    return np.where(positive, both, np.maximum(p, q).clip(0) ** 2).clip(0, 1)
