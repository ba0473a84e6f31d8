"""One version of a database, for reading."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ..centroids import Centroids
from ..errors import DatabaseError, InputError
from ..framing import Framing
from .manifest import Manifest, Recording
from .reader import Cursor, Reader

CENTROID_BYTES = 1 << 30
"""The most that one call of `centroids` unpacks."""

_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Place:
    """Where an entry came from."""

    label: str
    file: str
    seconds: float
    """From the start of the file to the middle of the frame."""


@dataclass(frozen=True)
class Attachment:
    """What a plugin stored with `attach`."""

    arrays: dict[str, np.ndarray]
    attributes: dict[str, Any]


class Database:
    """A snapshot that later changes never alter. It is a `Table` of its frames.

    It holds no open file, and can be shared between threads or pickled.
    """

    def __init__(self, reader: Reader, manifest: Manifest, *, is_view: bool = False) -> None:
        self._reader, self._manifest = reader, manifest
        self.is_view: bool = is_view
        self.location: str = reader.location
        self.version: int = manifest.version
        self.credit: str = manifest.credit
        self.framing: Framing = manifest.settings.framing
        self.keeps_frames: bool = manifest.settings.frames
        self.centroid_lengths: tuple[int, ...] = tuple(sorted(manifest.settings.lengths))
        self.labels: tuple[str, ...] = tuple(sorted(manifest.voices))
        self.recordings: tuple[Recording, ...] = manifest.recordings

    def __repr__(self) -> str:
        return f"<Database {self.location!r}: {self.shape[0]} entries, {len(self.labels)} labels>"

    @property
    def shape(self) -> tuple[int, int]:
        """(entries, bins)."""
        return int(np.diff(self._ranges).sum()), self.framing.bins

    @cached_property
    def content(self) -> str:
        """Equal for two snapshots only if they hold the same recordings under the same ids."""
        digests = "".join(each.digest for each in self.recordings)
        text = (self._manifest.identity + digests).encode()
        return hashlib.sha256(text + self._ranges.astype("<i8").tobytes()).hexdigest()[:32]

    def select(self, labels: str | Iterable[str]) -> "Database":
        """A view of those labels alone, with the same ids."""
        wanted = {labels} if isinstance(labels, str) else set(labels)
        if unknown := wanted.difference(self.labels):
            raise InputError(f"{self.location}: no label '{min(unknown)}': ssdb info lists them")
        manifest = replace(
            self._manifest,
            recordings=tuple(each for each in self.recordings if each.label in wanted),
            voices={label: self._manifest.voices[label] for label in wanted},
        )
        return Database(self._reader, manifest, is_view=True)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every entry, a few MB at a time: rising ids and their spectra."""
        rows, cursor = max(1, _BLOCK_BYTES // (4 * self.framing.bins)), self._cursor()
        waiting = np.empty(0, np.int64)
        for first, end in self._ranges:
            for start in range(first, end, rows):
                waiting = np.append(waiting, np.arange(start, min(start + rows, end)))
                if len(waiting) >= rows:
                    ids, waiting = waiting[:rows], waiting[rows:]
                    yield ids, self._read(ids, cursor)
        if len(waiting):
            yield waiting, self._read(waiting, cursor)

    def spectra(self, ids: ArrayLike) -> np.ndarray:
        """The power of these entries, float32 (*ids.shape, bins)."""
        distinct, inverse = np.unique(_as_ids(ids), return_inverse=True)
        return self._read(distinct, self._cursor())[inverse.reshape(np.shape(ids))]

    def locate(self, ids: ArrayLike) -> list[Place]:
        """Where each entry came from, in the order of `ids.ravel()`."""
        flat = _as_ids(ids).ravel()
        places = []
        for entry, index in zip(flat, self._owners(flat), strict=True):
            each = self.recordings[index]
            seconds = self.framing.centre(each.frames(entry - each.first_id))
            seconds = min(max(0.0, float(seconds)), each.samples / self.framing.rate)
            places.append(Place(each.label, each.file, seconds))
        return places

    def centroids(self, milliseconds: int) -> Centroids:
        """The centroids of every label at one of `centroid_lengths`."""
        if milliseconds not in self.centroid_lengths:
            raise InputError(
                f"{self.location} has no centroids of {milliseconds} ms, only of "
                f"{', '.join(map(str, self.centroid_lengths))}: build it again"
            )
        framing, name = self._manifest.settings.lengths[milliseconds], f"{milliseconds:.0f}ms"
        voices = [self._manifest.voices[label] for label in self.labels]
        arrays = [self._manifest.parts[voice.part].arrays[name] for voice in voices]
        if sum(len(array.chunks) * array.chunk_bytes for array in arrays) > CENTROID_BYTES:
            raise DatabaseError(
                f"{self.location}: its centroids exceed {CENTROID_BYTES >> 30} GB: "
                "select fewer labels"
            )
        with self._explained():
            spectra = [self._cursor().whole(voice.part, name) for voice in voices]
        counts = [voice.counts[milliseconds] for voice in voices]
        return Centroids(
            np.concatenate([np.empty((0, framing.bins), np.float32), *spectra]),
            tuple(label for label, each in zip(self.labels, counts, strict=True) for _ in each),
            np.array([count for each in counts for count in each], np.int64),
            framing,
        )

    def waveform(self, recording: Recording) -> Iterator[np.ndarray]:
        """The mono audio of one of `recordings` at `framing.rate`, in read-only blocks."""
        if not self.keeps_frames:
            raise InputError(f"{self.location} keeps only centroids, and no audio")
        with self._explained():
            yield from self._cursor().audio(recording)

    def attachment(self, name: str) -> Attachment | None:
        """What `attach` stored under that name, unless it was made for other content."""
        attached = self._manifest.attachments.get(name)
        if attached is None or attached.content != self.content:
            return None
        names = self._manifest.parts[attached.part].arrays
        with self._explained():
            arrays = {each: self._cursor().whole(attached.part, each) for each in names}
        return Attachment(arrays, attached.decoded())

    def latest(self) -> "Database":
        """The database, or this view of it, as it is now."""
        now = Database(self._reader, self._reader.manifest())
        return now.select({*self.labels} & {*now.labels}) if self.is_view else now

    @cached_property
    def _ranges(self) -> np.ndarray:
        """Each recording's first id and the id after its last."""
        ranges = [(each.first_id, each.first_id + each.entries) for each in self.recordings]
        return np.array(ranges, np.int64).reshape(-1, 2)

    def _cursor(self) -> Cursor:
        return Cursor(self._reader, self._manifest.parts)

    def _owners(self, ids: np.ndarray) -> np.ndarray:
        """The index of each entry's recording."""
        edges = np.searchsorted(self._ranges.ravel(), ids, "right")
        if (outside := ids[edges % 2 == 0]).size:
            raise InputError(f"{self.location}: no entry has the id {outside[0]}")
        return edges // 2

    def _read(self, ids: np.ndarray, cursor: Cursor) -> np.ndarray:
        """The spectra of rising ids, followed to their new place if they have been moved."""
        owners = self._owners(ids)
        breaks = np.flatnonzero((np.diff(ids) > 1) | (np.diff(owners) > 0)) + 1
        pieces = [np.empty((0, self.framing.bins), np.float32)]
        try:
            for run in np.split(np.arange(len(ids)), breaks) if len(ids) else ():
                recording = self.recordings[owners[run[0]]]
                start = int(ids[run[0]]) - recording.first_id
                # A lone row is copied, or it would keep its whole chunk in memory.
                for piece in cursor.power(recording, start, start + len(run)):
                    pieces.append(piece.copy() if len(piece) < 32 else piece)
        except DatabaseError:
            with self._explained():
                now = self.latest()
                if now.version == self.version or now._manifest.identity != self._manifest.identity:
                    raise
                return now._read(ids, now._cursor())
        return np.concatenate(pieces)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Tell data that a later change deleted from data that is damaged."""
        try:
            yield
        except (DatabaseError, InputError) as error:
            now = self._reader.manifest()
            if (now.identity, now.version) == (self._manifest.identity, self.version):
                raise
            raise DatabaseError(
                f"{self.location} changed while it was being read: open it again"
            ) from error


def open(location: str | os.PathLike[str]) -> Database:
    """The current version of the database in a folder, or at a URL such as s3://bucket/name."""
    reader = Reader(location)
    return Database(reader, reader.manifest())


def _as_ids(ids: ArrayLike) -> np.ndarray:
    array = np.asarray(ids)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"ids must be integers: got {array.dtype}")
    return array.astype(np.int64)
