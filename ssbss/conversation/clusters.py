"""Sharing out the frames of a stretch among talkers, by where their sound comes from.

In each bin, a frame's direction is drawn from one complex angular Gaussian for each talker, and
the talkers' shares of a frame are the same in all its bins. This needs neither filters that
separate well, nor bins that came out in the right order. Arrays are (bins, talkers, frames).
"""

from dataclasses import dataclass

import numpy as np

from ssdb.framing import power

ITERATIONS = 6
PRIOR_FRAMES = 1.0
"""Of sound from everywhere, in each talker's shape: it keeps a few frames from fitting exactly."""
SYLLABLE = 7
"""In frames."""

_LEAST_SHARE = 0.02
_QUIET = 0.3
"""A frame with this many votes, where a loud one has 1, gives half its evidence."""


@dataclass(frozen=True)
class Clusters:
    shares: np.ndarray
    """(talkers, frames)."""
    claims: np.ndarray
    """The votes, divided among the talkers."""
    evidence: np.ndarray
    """(talkers, frames): how much less likely a syllable is without them, in nats a bin."""


def directions_of(outputs: np.ndarray) -> np.ndarray:
    """Outer products of the whitened unit vectors, as (bins, frames, 2 * outputs ** 2) reals."""
    covariances = (outputs @ outputs.conj().swapaxes(1, 2)).astype(np.complex128)
    covariances += (1e-5 * _traces(covariances) + 1e-20) * np.eye(outputs.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(covariances)).astype(np.complex64)
    vectors = (whitening @ outputs).swapaxes(1, 2)
    vectors /= np.sqrt(power(vectors).sum(axis=2, keepdims=True)) + 1e-20
    products = np.ascontiguousarray(vectors[..., None] * vectors[..., None, :].conj())
    return products.reshape(*vectors.shape[:2], -1).view(np.float32)


def clustered(directions: np.ndarray, votes: np.ndarray, shares: np.ndarray) -> Clusters:
    """By expectation maximisation from those shares. `votes`, (bins, 1, frames), weigh it."""
    from scipy.ndimage import uniform_filter1d

    size = round(np.sqrt(directions.shape[2] / 2))
    shares = shares / shares.sum(axis=0)
    claims, distances = shares * votes, np.ones((), np.float32)
    for _ in range(ITERATIONS):
        inverses = _inverse_shapes(claims / distances @ directions, claims.sum(axis=2), size)
        distances = (inverses @ directions.swapaxes(1, 2)).clip(1e-3)
        likelihoods = (1 / distances) ** size
        claims = likelihoods * (shares + _LEAST_SHARE)
        claims *= votes / claims.sum(axis=1, keepdims=True)
        shares = uniform_filter1d(claims.sum(axis=0), 3).clip(0) + 1e-9
        shares /= shares.sum(axis=0)
    return Clusters(shares, claims, by_syllable(_gains(likelihoods, shares), votes))


def by_syllable(values: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The mean by votes over the bins, and over the frames around each. Quiet ones tend to 0."""
    from scipy.ndimage import uniform_filter1d

    sums, weights = (uniform_filter1d(e.mean(axis=0), SYLLABLE) for e in (values * votes, votes))
    return sums / (weights + _QUIET)


def _inverse_shapes(sums: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Each with determinant 1. They and the sums are flattened as the directions are."""
    shapes = sums.view(np.complex64).reshape(*counts.shape, size, size)
    shapes = shapes * (counts[..., None, None] / (_traces(shapes) + 1e-20))
    shapes += PRIOR_FRAMES / size * np.eye(size, dtype=np.float32)
    inverses = np.linalg.inv(shapes) * abs(np.linalg.det(shapes))[..., None, None] ** (1 / size)
    return inverses.reshape(*counts.shape, -1).view(np.float32)


def _gains(likelihoods: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What the log likelihood would lose if the others took a talker's share."""
    shares, others = shares + np.float32(1e-4), 1 - np.eye(len(shares), dtype=np.float32)
    parts = likelihoods * shares
    return np.log(parts.sum(axis=1, keepdims=True) * (others @ shares) / (others @ parts))


def _traces(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("...ii", matrices).real[..., None, None]
