"""What a search strategy offers, and what it is built from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from ..devices import Array, Device


@dataclass(frozen=True)
class Hits:
    """The best entries for each query. Every array is (queries, k), best first."""

    ids: Array
    """int64 ids of the entries."""
    divergences: Array
    """D(query, gain * entry), eq. 20."""
    gains: Array
    """The scale that fits each entry best to the query, eq. 22."""


@runtime_checkable
class Strategy(Protocol):
    """A way to search one table. Its methods may be called from several threads at once.

    Results are NumPy arrays for NumPy arguments. A strategy whose attribute `device`
    is "cuda" is also handed CuPy arrays, and answers those in kind.
    """

    @property
    def bins(self) -> int:
        """The length of a spectrum."""

    def search(self, power: Array, k: int = 1) -> Hits:
        """The k entries nearest to each row of `power`, which is (queries, bins)."""

    def spectra(self, ids: Array) -> Array:
        """The positive power spectra that gains refer to, float32 (*ids.shape, bins)."""


@runtime_checkable
class Table(Protocol):
    """Power spectra with ids, which need not fit in memory. A database is one."""

    @property
    def shape(self) -> tuple[int, int]:
        """(entries, bins)."""

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every entry, some MB at a time: rising int64 ids and their float32 spectra."""

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        """The spectra of these entries, float32 (*ids.shape, bins)."""


class Factory(Protocol):
    """What an entry point in the group `ssdb.search` names."""

    def __call__(self, table: Table, *, device: Device) -> Strategy: ...
