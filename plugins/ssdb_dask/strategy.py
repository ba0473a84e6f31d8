"""Exact search of a table whose shards stay in the workers' memory.

Each shard is the result of a task that loads it. Holding that task's future keeps the shard
resident, and makes the scheduler load it on another worker when its own dies.
"""

from functools import partial
from itertools import cycle
from typing import TypeVar

import numpy as np

import ssdb

from .connection import Connection
from .shards import Shard, spans

Value = TypeVar("Value")

_LEAST_SHARD_BYTES = 64 << 20


class Sharded:
    """Every query goes to every shard, and the best of their hits are merged here."""

    def __init__(
        self, table: ssdb.Table, connection: Connection, device: ssdb.Device, memory: int | None
    ) -> None:
        self._entries, self.bins = table.shape
        self._connection = connection
        workers = connection.workers()
        if memory is None:  # Dask starts to move results to the disk at 60%.
            memory = min(each["memory_limit"] or 0 for each in workers.values()) // 2 or None
        # A shard for each thread, and several, so that survivors can share a dead worker's.
        each = max(2, min(each["nthreads"] for each in workers.values()))
        if memory is not None:
            each = max(1, min(each, memory // _LEAST_SHARD_BYTES))
            memory //= each
        databases = [table] if isinstance(table, ssdb.Database) else []
        shared = ssdb.Shared(db.location for db in databases)
        sent = [connection.submit(partial(_itself, db)) for db in databases]
        cut = spans(table, each * len(workers))
        self._first_ids = np.array([span.runs[0, 0] for span in cut])
        self._shards = [
            connection.submit(partial(Shard, span, self.bins, device, memory, shared), *sent, on=on)
            for span, on in zip(cut, cycle(workers))
        ]
        for shard in self._shards:
            connection.settle(shard)

    def search(self, power: np.ndarray, k: int = 1) -> ssdb.Hits:
        rows = ssdb.checked_power(power, "query", self.bins)
        search = partial(Shard.search, k=ssdb.checked_k(k, self._entries))
        sent = self._connection.submit(partial(_itself, rows))
        parts = [self._connection.submit(search, shard, sent) for shard in self._shards]
        return ssdb.best_of([self._connection.result(part) for part in parts], k)

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(ids, return_inverse=True)
        groups = np.split(distinct, distinct.searchsorted(self._first_ids[1:]))
        parts = [
            self._connection.submit(partial(Shard.spectra, ids=group), shard)
            for shard, group in zip(self._shards, groups, strict=True)
            if len(group)
        ]
        nothing = np.empty((0, self.bins), np.float32)
        found = np.concatenate([nothing, *map(self._connection.result, parts)])
        return found[inverse.reshape(np.shape(ids))]


def _itself(value: Value) -> Value:
    """As a task, this sends a value once, and unlike `scatter` it outlives a worker."""
    return value
