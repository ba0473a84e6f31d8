"""Removing, compacting and merging."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ..audio import PathLike, listed
from ..errors import InputError
from . import segments, voices
from .building import append
from .database import Database
from .jobs import on_threads
from .manifest import MANIFEST, Manifest, Recording, Settings
from .reader import Cursor, Reader
from .text import storable
from .transaction import changing, creating


def remove(
    path: PathLike,
    *,
    labels: str | Iterable[str] = (),
    files: PathLike | Iterable[PathLike] | None = None,
) -> Database:
    """Delete labels, or single files, from the disk along with all that was derived from them.

    A file is named as `Database.recordings` names it, or by an unambiguous end of that.
    Given both, only the files are deleted, and they are looked for within the labels.
    """
    with changing(path) as change:
        manifest = change.manifest
        labelled = Database(change.reader, manifest).select(labels).recordings
        if files is None:
            doomed = {*labelled}
        else:
            within = labelled or manifest.recordings
            doomed = {each for name in listed(files) for each in _named(within, name)}
        if not doomed:
            raise InputError("nothing to remove: name a label or a file")
        kept = [each for each in manifest.recordings if each not in doomed]
        shrunk = {each.label for each in doomed} & {each.label for each in kept}
        if shrunk and not manifest.settings.frames:
            raise InputError(f"{path} keeps no audio, so remove all of {min(shrunk)!r} or none")
        if manifest.settings.frames:
            groups = _by_segment(kept).values()
            kept = [each for group in groups for each in segments.alone(change, group)]
        recordings = _in_order(kept)
        fresh = voices.refreshed(change, recordings, shrunk, on_threads)
        change.commit(recordings=recordings, voices=fresh, attachments={}, purge=True)
        return Database(change.reader, change.manifest)


def compact(path: PathLike) -> Database:
    """Join small segments, and delete superseded centroids and stale attachments."""
    with changing(path) as change:
        manifest = change.manifest
        recordings = manifest.recordings
        if manifest.settings.frames:
            moved = []
            for batch in _batches(_by_segment(recordings).values(), manifest.settings):
                is_joined = len(_by_segment(batch)) == 1
                moved += batch if is_joined else segments.rewrite(change, batch, change.cursor())
            recordings = _in_order(moved)
        whole = Database(change.reader, manifest)
        attachments = {
            name: attached
            for name, attached in manifest.attachments.items()
            if attached.content == whole.select({*attached.labels} & {*whole.labels}).content
        }
        compacted = replace(manifest, recordings=recordings, attachments=attachments)
        if {*compacted.used_parts()} != manifest.parts.keys():
            change.commit(recordings=recordings, attachments=attachments, purge=True)
        return Database(change.reader, change.manifest)


def merge(path: PathLike, others: PathLike | Iterable[PathLike]) -> Database:
    """Copy other databases' recordings into this one, which is made if it does not exist.

    Equal labels become one label, audio that is there already is passed over, and the
    copied entries get new ids. The others are not changed.
    """
    sources = [(reader, reader.manifest()) for reader in map(Reader, listed(others))]
    if not sources:
        raise InputError("nothing to merge: name another database")
    exists = Path(path, MANIFEST).exists()
    with changing(path) if exists else creating(path, sources[0][1].settings) as change:
        manifest = change.manifest
        for reader, other in sources:
            _require_compatible(reader.location, other, manifest.settings)
        seen, new = {each.digest for each in manifest.recordings}, []
        for reader, other in sources:
            unseen = [[each] for each in other.recordings if each.digest not in seen]
            seen.update(each.digest for each in other.recordings)
            for batch in _batches(unseen, manifest.settings):
                new += segments.rewrite(change, batch, Cursor(reader, other.parts))
        if new or not exists:
            credits = [manifest.credit, *(other.credit for _, other in sources)]
            lines = dict.fromkeys(line for credit in credits for line in credit.splitlines())
            change.manifest = replace(manifest, credit="\n".join(lines))
            append(change, new, on_threads)
        return Database(change.reader, change.manifest)


def _named(recordings: Sequence[Recording], file: PathLike) -> list[Recording]:
    name = storable(Path(file).as_posix())
    found = [each for each in recordings if each.file == name]
    found = found or [each for each in recordings if each.file.endswith(f"/{name}")]
    if not found:
        raise InputError(f"no file {name!r} there: ssdb info --files lists them")
    if len({(each.label, each.file) for each in found}) > 1:
        choices = ", ".join(sorted({f"{each.file} ({each.label})" for each in found})[:3])
        raise InputError(f"{name!r} could be {choices}: give more of the path, or the label")
    return found


def _require_compatible(location: str, other: Manifest, settings: Settings) -> None:
    if not other.settings.frames:
        raise InputError(f"{location} keeps only centroids, so it has no audio to merge")
    if other.settings.framing != settings.framing:
        raise InputError(
            f"{location} has {other.settings.framing}, not {settings.framing}: "
            "export it and add the audio"
        )


def _by_segment(recordings: Iterable[Recording]) -> dict[str | None, list[Recording]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.segment].append(recording)
    return groups


def _batches(groups: Iterable[list[Recording]], settings: Settings) -> list[list[Recording]]:
    """The recordings for each new segment. No group is split."""
    batches = segments.batches(
        groups,
        lambda group: group[0].label,
        lambda group: sum(each.samples for each in group) / settings.framing.rate,
    )
    return [[each for group in batch for each in group] for batch in batches]


def _in_order(recordings: Iterable[Recording]) -> tuple[Recording, ...]:
    return tuple(sorted(recordings, key=lambda each: each.first_id))
