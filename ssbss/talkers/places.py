"""The places from which sound comes in one chunk, and each one's share of every frame."""

import numpy as np

from ..spatial import angular
from .pauses import pauses_in

SEEDS = 28
"""Classes to start from: too many on purpose."""
BLOCK = 14
"""Frames that mostly hold one talker, and that are seeded together. Clips take fewer."""
UNEXPLAINED = 0.55
"""A block of which no two classes claim this much is from a place that was missed."""

_BLOCKS_A_SEED = 3
_FEWEST_BLOCKS = 32
_QUIET = 0.2
"""A block with less than this share of a loud one's votes seeds nothing."""


def find_places(directions: np.ndarray, votes: np.ndarray) -> angular.Classes:
    ambient = ambient_shape(directions, votes)
    length = int(np.clip(len(votes) // _FEWEST_BLOCKS, 2, BLOCK))
    blocks = np.arange(len(votes)) // length
    sums = angular.scatter(directions, votes, blocks, blocks[-1] + 1)
    counts = angular.trace(sums)
    mass = counts.sum(axis=(1, 2))
    loud = np.flatnonzero(mass >= _QUIET * np.quantile(mass[mass > 0], 0.9))
    rows = (angular.contrast(sums[loud]) / np.sqrt(counts[loud] + 1)).reshape(len(loud), -1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20
    seeds, likeness = np.full(len(sums), -1), rows @ rows.T
    seeds[loud] = _clusters(likeness.copy(), min(SEEDS, -(-len(loud) // _BLOCKS_A_SEED)))
    # Folds change half-way through each block, so that every seed is in both.
    folds = (np.arange(len(votes)) + length // 2) // length % 2
    found = angular.fit(directions, votes, seeds[blocks], folds, ambient)
    # Where people move a lot, whole turns are left that no class explains. They seed more.
    starts = np.arange(0, len(votes), length)
    claims = np.add.reduceat(found.shares * votes.sum(axis=1, keepdims=True), starts)[loud]
    left = np.sort(claims)[:, -2:].sum(axis=1) < UNEXPLAINED * mass[loud]
    if not claims.size or left.sum() < _BLOCKS_A_SEED:
        return found
    seeds[loud] = claims.argmax(axis=1)
    more = _clusters(likeness[np.ix_(left, left)], min(SEEDS // 2, left.sum() // _BLOCKS_A_SEED))
    seeds[loud[left]] = claims.shape[1] + more
    return angular.fit(directions, votes, seeds[blocks], folds, ambient)


def ambient_shape(directions: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The shape of the pauses."""
    owners = np.where(pauses_in(votes.mean(axis=1)), 0, -1)
    sums = angular.scatter(directions, np.ones_like(votes), owners, 1)
    return angular.shapes_of(sums)[0]


def _clusters(likeness: np.ndarray, count: int) -> np.ndarray:
    """Each row's cluster, by average linkage."""
    sizes, labels = np.ones(len(likeness)), np.arange(len(likeness))
    np.fill_diagonal(likeness, -np.inf)
    for _ in range(len(likeness) - count):
        i, j = divmod(int(likeness.argmax()), len(likeness))
        likeness[i] = likeness[:, i] = sizes[[i, j]] @ likeness[[i, j]] / (sizes[i] + sizes[j])
        likeness[j] = likeness[:, j] = -np.inf
        sizes[i] += sizes[j]
        labels[labels == j] = i
    return np.unique(labels, return_inverse=True)[1]
