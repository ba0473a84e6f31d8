"""Exact search on either device, of a table that is resident or streamed."""

from collections.abc import Iterable, Iterator
from importlib import import_module

import numpy as np
import psutil

from ..devices import Array, Device, device_of, namespace, to_device
from ..errors import InputError
from ..threads import shares, spread
from .divergence import Queries, best_of, checked_k, checked_power, floored, weights_and_levels
from .protocol import Hits, Strategy, Table

BYTES_PER_VALUE = 6
"""A resident table keeps a float32 weight and at most one bfloat16 for each of its numbers."""

LEAST_MEMORY = 32 << 20
_STREAMED_BYTES = 256 << 20


def exact(table: Table, *, device: Device, memory: int | None = None) -> Strategy:
    """The strategy that finds the true best entries.

    A table that needs more than `memory` bytes, by default half of what is free on the
    device, is read again for every search.
    """
    if memory is None:
        memory = max(_free_bytes(device) // 2, LEAST_MEMORY)
    if memory < LEAST_MEMORY:
        raise InputError(f"a search needs at least {LEAST_MEMORY >> 20} MB: got {memory} bytes")
    entries, bins = table.shape
    if entries * bins * BYTES_PER_VALUE <= memory - LEAST_MEMORY // 2:
        return Resident(table.blocks(), table.shape, device)
    return Streamed(table, device, min(memory // 4, _STREAMED_BYTES))


def _free_bytes(device: Device) -> int:
    if device == "cuda":
        cupy = import_module("cupy")
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    return psutil.virtual_memory().available


class _Exact:
    """The checks and transfers around `nearest`."""

    def __init__(self, shape: tuple[int, int], device: Device) -> None:
        self.entries, self.bins = shape
        self.device = device

    def search(self, power: Array, k: int = 1) -> Hits:
        given = to_device(power, "cpu") if self.device == "cpu" else power
        rows = to_device(checked_power(given, "query", self.bins), self.device)
        hits = self.nearest(Queries(rows), checked_k(k, self.entries))
        if (home := device_of(power)) == self.device:
            return hits
        return Hits(*(to_device(each, home) for each in vars(hits).values()))

    def nearest(self, queries: Queries, k: int) -> Hits:
        raise NotImplementedError


class Resident(_Exact):
    """The weights of a whole table, kept on the device."""

    def __init__(
        self,
        blocks: Iterable[tuple[np.ndarray, np.ndarray]],
        shape: tuple[int, int],
        device: Device,
    ) -> None:
        super().__init__(shape, device)
        xp = namespace(to_device(np.empty(0), device))
        self._ids, self._levels = xp.empty(shape[0], np.int64), xp.empty(shape[0], np.float32)
        self._weights = xp.empty(shape, np.float32)
        start = 0
        for ids, spectra in blocks:
            self._fill(start, ids, spectra)
            start += len(ids)
        self._scanner = import_module(f"{__package__}.{device}").Scanner(self._weights)

    def _fill(self, start: int, ids: np.ndarray, spectra: np.ndarray) -> None:
        def piece(span: tuple[int, int]) -> None:
            at, rows = slice(start + span[0], start + span[1]), spectra[slice(*span)]
            self._weights[at], self._levels[at] = weights_and_levels(to_device(rows, self.device))

        self._ids[start : start + len(ids)] = to_device(ids, self.device)
        # Pieces that fit the CPU's cache are several times quicker than the whole.
        spread(piece, shares(len(ids), spectra.nbytes >> 19 if self.device == "cpu" else 1))

    def nearest(self, queries: Queries, k: int) -> Hits:
        rows, products = self._scanner.nearest(queries.rows, min(k, self.entries))
        return queries.hits(self._ids.take(rows), products, self._levels.take(rows))

    def spectra(self, ids: Array) -> Array:
        wanted = to_device(ids, self.device)
        rows = self._ids.searchsorted(wanted).clip(max=self.entries - 1)
        if device_of(ids) == "cpu" and (self._ids[rows] != wanted).any():
            raise InputError(f"no entry has the id {wanted[self._ids[rows] != wanted][0]}")
        return to_device(self._levels[rows][..., None] / self._weights[rows], device_of(ids))


class Streamed(_Exact):
    """A table that is searched one resident part at a time."""

    def __init__(self, table: Table, device: Device, part_bytes: int) -> None:
        super().__init__(table.shape, device)
        self._table = table
        self._part_entries = max(1, part_bytes // (self.bins * (BYTES_PER_VALUE + 4)))

    def _parts(self) -> Iterator[Resident]:
        held: list[tuple[np.ndarray, np.ndarray]] = []
        count, left = 0, self.entries
        for ids, spectra in self._table.blocks():
            held.append((ids, spectra))
            count, left = count + len(ids), left - len(ids)
            if count >= self._part_entries or not left:
                yield Resident(held, (count, self.bins), self.device)
                held, count = [], 0

    def nearest(self, queries: Queries, k: int) -> Hits:
        best: list[Hits] = []
        for part in self._parts():
            best = [best_of([*best, part.nearest(queries, k)], k)]
            del part  # Or it would live on while the next is read.
        return best[0]

    def spectra(self, ids: Array) -> Array:
        return to_device(floored(self._table.spectra(to_device(ids, "cpu"))), device_of(ids))
