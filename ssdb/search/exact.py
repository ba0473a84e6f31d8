"""Exact search on either device, of a table that is resident or streamed."""

from collections.abc import Iterable, Iterator
from importlib import import_module

import numpy as np

from ..devices import Array, Device, device_of, free_bytes, namespace, to_device
from ..errors import InputError
from ..threads import shares, spread
from .divergence import best_of, checked_k, checked_power, floored, weights_and_levels
from .protocol import Hits, Strategy, Table

BYTES_PER_VALUE = 6
"""A resident table keeps a float32 weight and at most 16 bits more for each of its numbers."""

LEAST_MEMORY = 32 << 20
_STREAMED_BYTES = 256 << 20


def exact(table: Table, *, device: Device, memory: int | None = None) -> Strategy:
    """The strategy that finds the true best entries.

    A table that needs more than `memory` bytes, by default half of what is free on the
    device, is read again for every search.
    """
    if memory is None:
        memory = max(free_bytes(device) // 2, LEAST_MEMORY)
    if memory < LEAST_MEMORY:
        raise InputError(f"a search needs at least {LEAST_MEMORY >> 20} MB: got {memory} bytes")
    entries, bins = table.shape
    if entries * bins * BYTES_PER_VALUE <= memory - LEAST_MEMORY // 2:
        return Resident(table.blocks(), table.shape, device)
    return Streamed(table, device, min(memory // 4, _STREAMED_BYTES))


class _Exact:
    """The checks and transfers around `nearest`."""

    def __init__(self, shape: tuple[int, int], device: Device) -> None:
        self.entries, self.bins = shape
        self.device = device

    def search(self, power: Array, k: int = 1) -> Hits:
        given = to_device(power, "cpu") if self.device == "cpu" else power
        rows = to_device(checked_power(given, "query", self.bins), self.device)
        hits = self.nearest(rows, checked_k(k, self.entries))
        if (home := device_of(power)) == self.device:
            return hits
        return Hits(*(to_device(each, home) for each in vars(hits).values()))

    def nearest(self, power: Array, k: int) -> Hits:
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
        self._ids, self._levels = np.empty(shape[0], np.int64), xp.empty(shape[0], np.float32)
        self._weights = xp.empty(shape, np.float32)
        start = 0
        for ids, spectra in blocks:
            self._fill(start, ids, spectra)
            start += len(ids)
        scanner = import_module(f"{__package__}.{device}").Scanner
        self._scanner = scanner(self._weights, self._levels, to_device(self._ids, device))

    def _fill(self, start: int, ids: np.ndarray, spectra: np.ndarray) -> None:
        def piece(span: tuple[int, int]) -> None:
            at, rows = slice(start + span[0], start + span[1]), spectra[slice(*span)]
            self._weights[at], self._levels[at] = weights_and_levels(to_device(rows, self.device))

        self._ids[start : start + len(ids)] = ids
        # Pieces that fit the CPU's cache are several times quicker than the whole.
        spread(piece, shares(len(ids), spectra.nbytes >> 19 if self.device == "cpu" else 1))

    def nearest(self, power: Array, k: int) -> Hits:
        return self._scanner.search(power, min(k, self.entries))

    def spectra(self, ids: Array) -> Array:
        if device_of(ids) == "cpu":
            ids = np.asarray(ids)
            if (
                unknown := ids[self._ids.take(self._ids.searchsorted(ids), mode="clip") != ids]
            ).size:
                raise InputError(f"no entry has the id {unknown[0]}")
        return to_device(self._scanner.spectra(to_device(ids, self.device)), device_of(ids))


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

    def nearest(self, power: Array, k: int) -> Hits:
        best: list[Hits] = []
        for part in self._parts():
            best = [best_of([*best, part.nearest(power, k)], k)]
            del part  # Or it would live on while the next is read.
        return best[0]

    def spectra(self, ids: Array) -> Array:
        return to_device(floored(self._table.spectra(to_device(ids, "cpu"))), device_of(ids))
