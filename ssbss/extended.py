"""A database with a few more entries, for the paper's variants."""

import numpy as np

from ssdb import Database, Hits, Strategy
from ssdb.centroids import kmeans
from ssdb.devices import Array, namespace
from ssdb.search.divergence import best_of

from .models import find, spectra_of

_CENTROIDS_PER_FILE = 10
_MOST_EXTRA = 1 << 32


class Extended:
    """Two strategies as one, for k = 1. The second's entries get negative ids."""

    def __init__(self, main: Strategy, extra: Strategy) -> None:
        self._main, self._extra = main, extra
        self._first: int = main._first - _MOST_EXTRA if isinstance(main, Extended) else -1
        self.bins, self.device = main.bins, getattr(extra, "device", "cpu")

    def search(self, power: Array, k: int = 1) -> Hits:
        extra = find(self._extra, power, k)
        renumbered = Hits(self._first - extra.ids, extra.divergences, extra.gains)
        return best_of([find(self._main, power, k), renumbered], k)

    def spectra(self, ids: Array) -> Array:
        result, extra = (
            namespace(ids).empty((*ids.shape, self.bins), np.float32),
            ids <= self._first,
        )
        result[~extra] = spectra_of(self._main, ids[~extra])
        result[extra] = spectra_of(self._extra, self._first - ids[extra])
        return result


def file_centroids(database: Database) -> np.ndarray:
    """The entries that turn the paper's "open" into "open+c": ten centroids of each file."""
    ranges = [np.arange(each.entries) + each.first_id for each in database.recordings]
    return np.concatenate(
        [kmeans(database.spectra(ids), _CENTROIDS_PER_FILE)[0] for ids in ranges if len(ids)]
    )
