"""Full-precision weights of the entries that were wanted last."""

import threading
from collections import OrderedDict

import numpy as np

import ssdb


class Cache:
    """Spares most reads of the table, where one row costs a whole chunk."""

    def __init__(self, table: ssdb.Table, ids: np.ndarray, capacity: int) -> None:
        self._table, self._ids, self._capacity = table, ids, capacity
        self._held: OrderedDict[int, np.ndarray] = OrderedDict()
        self._lock = threading.Lock()

    def keep(self, rows: list[int], weights: np.ndarray) -> None:
        # Each is a copy, so that dropping it frees its memory.
        copies = [each.copy() for each in weights]
        with self._lock:
            self._held.update(zip(rows, copies, strict=True))
            while len(self._held) > self._capacity:
                self._held.popitem(last=False)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """(rows, bins)."""
        wanted = rows.tolist()
        with self._lock:
            found = {row: self._held[row] for row in wanted if row in self._held}
            for row in found:
                self._held.move_to_end(row)
        if missing := list({*wanted} - found.keys()):
            fresh = ssdb.weights_and_levels(self._table.spectra(self._ids[missing]))[0]
            found.update(zip(missing, fresh, strict=True))
            self.keep(missing, fresh)
        return np.array([found[row] for row in wanted], np.float32).reshape(
            -1, self._table.shape[1]
        )
