"""A database with a few more entries, for the paper's variants."""

from functools import cached_property

import numpy as np

from ssdb import Database, Hits, Strategy
from ssdb.centroids import kmeans
from ssdb.devices import Array, namespace
from ssdb.search.divergence import best_of

from .models import find, spectra_of

_CENTROIDS_PER_FILE = 10
_MOST_EXTRA = 1 << 32


class Extended:
    """Two strategies as one, for k = 1. The second's ids are rows, and become negative."""

    def __init__(self, main: Strategy, extra: Strategy) -> None:
        self._main, self._extra = main, extra
        self._first: int = main._first - _MOST_EXTRA if isinstance(main, Extended) else -1
        self.bins, self.device = main.bins, getattr(extra, "device", "cpu")

    def search(self, power: Array, k: int = 1) -> Hits:
        extra = find(self._extra, power, k)
        renumbered = Hits(self._first - extra.ids, extra.divergences, extra.gains)
        return best_of([find(self._main, power, k), renumbered], k)

    def spectra(self, ids: Array) -> Array:
        # Both are asked for as many rows as there are ids: sorting the ids out would need
        # their number, for which the host would wait on a GPU.
        xp, is_extra = namespace(ids), ids <= self._first
        main = spectra_of(self._main, xp.where(is_extra, self._any_main_id, ids))
        extra = spectra_of(self._extra, xp.maximum(self._first - ids, 0))
        return xp.where(is_extra[..., None], extra, main)

    @cached_property
    def _any_main_id(self) -> int:
        return int(find(self._main, np.ones((1, self.bins), np.float32), 1).ids[0, 0])


def file_centroids(database: Database) -> np.ndarray:
    """The entries that turn the paper's "open" into "open+c": ten centroids of each file."""
    ranges = [np.arange(each.entries) + each.first_id for each in database.recordings]
    return np.concatenate(
        [kmeans(database.spectra(ids), _CENTROIDS_PER_FILE)[0] for ids in ranges if len(ids)]
    )
