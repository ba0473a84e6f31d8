"""Strategies that each search one frequency band of the centroids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ssdb import Centroids, Framing, Strategy
from ssdb.devices import Array, Device, to_device

from .. import kernels
from ..models import find, spectra_of

MATCHES = 4
"""How many of the best entries make up a variance."""

_LEAST_BINS = 8


@dataclass(frozen=True)
class Band:
    bins: slice
    strategy: Strategy
    roots: Array | None = None
    """Every entry to the power 1 / MATCHES, if the ids are known to be rows."""

    def match(self, power: Array) -> tuple[Array, Array]:
        """The geometric mean of each query's best entries, at the best gain, and their ids."""
        ids = find(self.strategy, power, MATCHES).ids
        if self.roots is not None:
            return kernels.blend(self.roots, ids.astype(np.int64, order="C"), power), ids
        mean = (spectra_of(self.strategy, ids) ** (1 / MATCHES)).prod(axis=1)
        return mean * (power / mean).mean(axis=1, keepdims=True), ids


def make_bands(
    centroids: Sequence[Centroids],
    framing: Framing,
    edges: Sequence[float],
    searcher: Callable[[np.ndarray], Strategy],
    device: Device,
) -> list[Band]:
    """A band between each two edges, in Hz, as far as the framing reaches.

    Centroids of any rate and frame length are read off at the framing's frequencies. The first
    set must reach the last edge; others count in the bands that they cover.
    """
    bands, spacing = [], framing.rate / framing.frame
    for low, high in pairwise(edges):
        stop = round(high / spacing) + (high == edges[-1])
        bins = slice(round(low / spacing), min(stop, framing.bins))
        if bins.stop - bins.start < _LEAST_BINS:
            break
        hertz = np.arange(bins.start, bins.stop) * spacing
        # The last bin may lie a little past the last edge, and then repeats the centroids' last.
        covering = [each for each in centroids if each.framing.rate / 2 >= hertz[-2]]
        table = np.concatenate([_at(each, hertz) for each in covering])
        strategy = searcher(table)
        roots = to_device(strategy.spectra(np.arange(len(table))), device) ** (1 / MATCHES)
        bands.append(Band(bins, strategy, roots.astype(np.float32, copy=False)))
    return bands


def _at(centroids: Centroids, hertz: np.ndarray) -> np.ndarray:
    position = hertz * centroids.framing.frame / centroids.framing.rate
    below = np.minimum(position.astype(int), centroids.framing.bins - 2)
    share = np.minimum(position - below, 1).astype(np.float32)
    lower = centroids.spectra.take(below, axis=1)
    if not share.any():
        return lower
    return lower * (1 - share) + centroids.spectra.take(below + 1, axis=1) * share
