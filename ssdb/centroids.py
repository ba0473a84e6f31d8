"""Centroids: a few smooth spectra that stand for many frames."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .framing import Framing
from .search.divergence import checked_power, floored, weights_and_levels

LENGTHS = (128, 256)
"""The frame lengths, in milliseconds, at which a new database keeps centroids."""

MEMBERS = 8
"""Frames per centroid, at the least and on average. Fewer would leave random nulls."""


@dataclass(frozen=True)
class Centroids:
    """A database's centroids at one frame length."""

    spectra: np.ndarray
    """float32 power (n, bins), each with a geometric mean near 1."""
    labels: tuple[str, ...]
    """The label of each row."""
    counts: np.ndarray
    """How many of the sampled frames each row averages."""
    framing: Framing


def kmeans(
    power: ArrayLike, count: int, *, passes: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster (frames, bins) power under the gain-free Itakura-Saito divergence.

    Returns at most `count` centroids and the number of frames in each. There are fewer
    when frames are scarce or alike. Nothing is random. By default, more centroids get
    more passes.
    """
    from scipy.sparse import csr_array

    frames = floored(checked_power(np.asarray(power), "frame"))
    if count < 1 or not len(frames) or (passes is not None and passes < 1):
        raise InputError("k-means needs at least one frame, one centroid and one pass")
    frames /= frames.max(axis=1, keepdims=True)
    rows = np.arange(len(frames))
    count = max(1, min(count, len(frames) // MEMBERS))
    centroids = _seeds(frames, count)
    for remaining in reversed(range(passes or min(max(4, count // 20), 30))):
        scores = frames @ weights_and_levels(centroids)[0].T
        nearest = _assign(scores)
        inverse_gains = frames.shape[1] / scores[rows, nearest]
        if remaining:
            _refill(nearest, count)
        used, nearest_used, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        members = csr_array((inverse_gains, (nearest_used, rows)), (len(used), len(frames)))
        centroids = members @ frames
    return 1 / weights_and_levels(centroids)[0], counts


def evenly(total: int, count: int) -> np.ndarray:
    """At most `count` evenly spaced members of range(total)."""
    count = min(total, count)
    return (2 * np.arange(count) + 1) * total // (2 * count)


def _seeds(frames: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced frames, smoothed: a frame's own nulls would repel every other frame."""
    seeds = frames[evenly(len(frames), count)]
    wide = np.pad(seeds, ((0, 0), (2, 2)), "edge")
    return sum((wide[:, shift : shift + seeds.shape[1]] for shift in (0, 1, 3, 4)), seeds)


def _assign(scores: np.ndarray) -> np.ndarray:
    """Each frame's best centroid, leaving out those that too few frames chose."""
    nearest = scores.argmin(axis=1)
    counts = np.bincount(nearest, minlength=scores.shape[1])
    starved = counts < min(MEMBERS // 2, counts.max())
    moved = starved[nearest]
    nearest[moved] = np.where(starved, np.inf, scores[moved]).argmin(axis=1)
    return nearest


def _refill(nearest: np.ndarray, count: int) -> None:
    """Give each centroid that has no frames half of those of a crowded one, in place."""
    counts = np.bincount(nearest, minlength=count)
    crowded = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= 4 * MEMBERS)]
    for empty, donor in zip(np.flatnonzero(counts == 0), crowded, strict=False):
        nearest[np.flatnonzero(nearest == donor)[: counts[donor] // 2]] = empty
