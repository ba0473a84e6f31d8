"""Making a database from audio files, and adding more."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import replace

from ..audio import PathLike, find
from ..centroids import LENGTHS
from ..clusters import Shared
from ..errors import DatabaseError, InputError
from ..framing import Framing
from . import ingest, segments, voices
from .database import Database
from .ingest import Outcome, Source
from .jobs import Mapper, on_threads
from .manifest import Recording, Settings
from .problems import RefusedError
from .text import storable
from .transaction import LOCK, Transaction, changing, creating, is_vacant, local

Audio: TypeAlias = PathLike | Iterable[PathLike]
Watcher: TypeAlias = Callable[[Outcome], object]

LONGEST_LABEL = 255


def build(
    path: PathLike,
    audio: Audio,
    *,
    label: str | None = None,
    framing: Framing = Framing(),  # noqa: B008 (frozen)
    centroids: int = 128,
    frames: bool = True,
    credit: str = "",
    mapper: Mapper = on_threads,
    watch: Watcher | None = None,
) -> Database:
    """Make a database from files and folders. Run it again to resume after an interruption.

    A file's label is its folder's name unless `label` is given. Each label gets at most
    `centroids` centroids at each length. With `frames=False` only those are kept.
    `watch` is told what becomes of each file. Files that cannot be used raise a
    `RefusedError` after the others have been stored.
    """
    lengths = {length: Framing.lasting(length, framing.rate) for length in LENGTHS}
    settings = Settings(framing, frames, centroids, lengths)
    sources = _sources(audio, label)
    with creating(path, settings) as change:
        change.manifest = replace(change.manifest, credit=storable(credit))
        return _enrol(change, sources, mapper, watch)


def add(
    path: PathLike,
    audio: Audio,
    *,
    label: str | None = None,
    mapper: Mapper = on_threads,
    watch: Watcher | None = None,
) -> Database:
    """Add files and folders as `build` does. Audio that is there already changes nothing.

    Where there is no database yet, it is built with the usual settings.
    """
    if is_vacant(local(path)):
        audio = find(audio)
        try:
            return build(path, audio, label=label, mapper=mapper, watch=watch)
        except DatabaseError:
            if is_vacant(local(path)):  # Or else another writer has just built it.
                raise
    sources = _sources(audio, label)
    with changing(path) as change:
        return _enrol(change, sources, mapper, watch)


def append(change: Transaction, new: list[Recording], mapper: Mapper) -> None:
    """Give stored recordings their ids, bring their labels' centroids up to date, and commit."""
    manifest, labels = change.manifest, {each.label for each in new}
    if not manifest.settings.frames and (taken := labels & manifest.voices.keys()):
        raise InputError(
            f"{change.root} keeps no audio, so {min(taken)!r} cannot grow: "
            "use a new label, or remove this one and add all its files"
        )
    recordings, next_id = list(manifest.recordings), manifest.next_id
    for recording in new:
        recordings.append(replace(recording, first_id=next_id))
        next_id += recording.entries
    fresh = voices.refreshed(change, recordings, labels, mapper)
    if not manifest.settings.frames:
        recordings, next_id = [_without_frames(each) for each in recordings], 0
    change.commit(recordings=tuple(recordings), next_id=next_id, voices=fresh)


def _without_frames(recording: Recording) -> Recording:
    """Such a database is made to be handed on, so it does not say where its files were."""
    name = Path(recording.file).name
    return replace(recording, file=name, spans=(), segment=None, first_id=0, first_sample=0)


def _sources(audio: Audio, label: str | None) -> list[Source]:
    sources = []
    for path in find(audio):
        folder = Path(os.path.normpath(path.absolute())).parent
        name = storable(folder.name if label is None else label)
        if not name.strip() or len(name) > LONGEST_LABEL:
            raise InputError(f"{path}: give it a label of 1 to {LONGEST_LABEL} characters")
        sources.append(Source(path.absolute(), name, storable(path.as_posix())))
    if not sources:
        raise InputError("no audio was given: name files or folders")
    return sources


def _enrol(
    change: Transaction, sources: list[Source], mapper: Mapper, watch: Watcher | None
) -> Database:
    manifest = change.manifest
    holders = {each.digest: each.label for each in manifest.recordings}
    known = frozenset(holders)
    jobs = []
    for batch in segments.batches(sources, lambda source: source.label, Source.seconds):
        shared = Shared([*(source.path for source in batch), change.root, change.root / LOCK])
        jobs.append(
            ingest.Job(change.root, manifest.settings, batch, known, manifest.version, shared)
        )
    new: list[Recording] = []
    reasons = []
    for job, done in zip(jobs, mapper(ingest.run, jobs), strict=True):
        kept = []
        for source, item in zip(job.sources, done.items, strict=True):
            if item.refusal:
                reasons.append(item.refusal)
                outcome = Outcome(source.name, "refused", item.refusal)
            elif item.digest in holders:
                outcome = Outcome(source.name, "duplicate", holders[item.digest], item.notes)
            else:
                kept.append(item.recording)
                holders[item.digest] = source.label
                outcome = Outcome(source.name, "added", source.label, item.notes)
            if watch:
                watch(outcome)
        change.parts |= done.parts
        new += segments.alone(change, kept)
    if new:
        append(change, new, mapper)
    if reasons:
        raise RefusedError(reasons)
    return Database(change.reader, change.manifest)
