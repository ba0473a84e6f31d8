"""Arrays, and parts of tables, as tables."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .divergence import checked_power
from .protocol import Table

BLOCK_BYTES = 8 << 20


class ArrayTable:
    """An (entries, bins) array of power spectra. An entry's id is its row."""

    def __init__(self, spectra: ArrayLike) -> None:
        self._spectra = checked_power(np.asarray(spectra), "entry")

    @property
    def shape(self) -> tuple[int, int]:
        return self._spectra.shape

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = max(1, BLOCK_BYTES // (4 * self.shape[1]))
        for start in range(0, self.shape[0], rows):
            block = self._spectra[start : start + rows]
            yield np.arange(start, start + len(block)), block

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        if np.size(ids) and not 0 <= np.min(ids) <= np.max(ids) < self.shape[0]:
            raise InputError(f"no such entry: ids run from 0 to {self.shape[0] - 1}")
        return self._spectra[ids]


class LowBins:
    """The first bins of another table, for audio at a lower sample rate."""

    def __init__(self, table: Table, bins: int) -> None:
        self._table, self.shape = table, (table.shape[0], bins)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((ids, spectra[:, : self.shape[1]]) for ids, spectra in self._table.blocks())

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        return self._table.spectra(ids)[..., : self.shape[1]]


def as_table(source: Table | ArrayLike) -> Table:
    """A table as it is, or an array as a table."""
    return source if isinstance(source, Table) else ArrayTable(source)
