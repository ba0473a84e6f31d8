"""All-or-nothing changes: take the lock, write new parts, replace the manifest, sweep."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec.structs import replace

from ..audio import PathLike
from ..errors import DatabaseError, Error, UnavailableError
from .manifest import (
    MANIFEST,
    MANIFEST_BYTES,
    PART_NAME,
    SPARE,
    Manifest,
    Part,
    Settings,
    decode,
    encode,
)
from .parts import sync_folder
from .reader import UNFINISHED, Cursor, Reader, is_url

LOCK = "ssdb.lock"
_OURS = re.compile(rf"{PART_NAME}|(receipt|draft)-[0-9a-f]{{16}}\.json|{UNFINISHED}")


class Transaction:
    """The next version of a database, while its lock is held."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self.root, self.manifest, self.reader = root, manifest, Reader(root)
        self.parts: dict[str, Part] = dict(manifest.parts)
        """The parts that the next version lists. Writers add theirs."""

    def cursor(self) -> Cursor:
        return Cursor(self.reader, self.parts)

    def commit(self, *, purge: bool = False, **changes: Any) -> None:
        """Publish the manifest with these fields changed.

        Superseded parts stay for those who are still reading them, unless `purge` is set.
        """
        manifest = replace(self.manifest, version=self.manifest.version + 1, **changes)
        keep = {*manifest.used_parts(), *(() if purge else self.manifest.parts)}
        document = encode(
            replace(manifest, parts={name: self.parts[name] for name in sorted(keep)})
        )
        manifest = decode(document, str(self.root))
        draft = _drafted(self.root, document)
        sync_folder(self.root)
        (self.root / SPARE).unlink(missing_ok=True)  # It must not outlast what it names.
        draft.replace(self.root / MANIFEST)
        sync_folder(self.root)
        self.manifest = manifest


@contextmanager
def changing(path: PathLike) -> Iterator[Transaction]:
    """Change an existing database, after any other writer has finished."""
    root = local(path)
    Reader(root).manifest()  # Leave no lock file in a folder that is not a database.
    with locked(root), _tidied(root):
        yield Transaction(root, Reader(root).manifest())


@contextmanager
def creating(path: PathLike, settings: Settings) -> Iterator[Transaction]:
    """Make a database in a new or empty folder, or where a build was interrupted."""
    root = local(path)
    _require_vacant(root)
    is_new = not root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        with locked(root):
            _require_vacant(root)
            with _tidied(root):
                (root / UNFINISHED).touch()
                sync_folder(root.parent)
                yield Transaction(root, Manifest(secrets.token_hex(16), settings))
    except Error:
        with suppress(OSError):
            if {each.name for each in root.iterdir()} <= {LOCK}:
                (root / LOCK).unlink(missing_ok=True)
                if is_new:
                    root.rmdir()
        raise


def leftovers(root: Path, manifest: Manifest | None) -> list[Path]:
    """What ssdb wrote in this folder and the manifest does not list."""
    listed = manifest.parts if manifest else {}
    return sorted(p for p in root.iterdir() if _OURS.fullmatch(p.name) and p.name not in listed)


def _drafted(root: Path, document: bytes) -> Path:
    draft = root / f"draft-{secrets.token_hex(8)}.json"
    with draft.open("xb") as file:
        file.write(document)
        file.flush()
        os.fsync(file.fileno())
    return draft


def local(path: PathLike) -> Path:
    if is_url(path):
        raise DatabaseError(f"{path}: a URL is read-only: change a local copy and upload it")
    return Path(path).absolute()


def is_vacant(root: Path) -> bool:
    """Whether nothing is there, or only a build that is yet to be finished."""
    if not root.is_dir():
        return not root.exists()
    names = {each.name for each in root.iterdir()} - {LOCK}
    return not names or (UNFINISHED in names and all(map(_OURS.fullmatch, names)))


def _require_vacant(root: Path) -> None:
    if is_vacant(root):
        return
    if Reader(root).has_remains() and not (root / MANIFEST).exists():
        Reader(root).manifest()  # Its error points to the repair.
    raise DatabaseError(
        f"{root}: already exists: choose a new name, or use ssdb add if it is a database"
    )


@contextmanager
def locked(root: Path) -> Iterator[None]:
    try:
        with FileLock(root / LOCK):
            yield
    except OSError as error:
        raise DatabaseError(f"{root}: cannot finish writing: {error}") from error


@contextmanager
def _tidied(root: Path) -> Iterator[None]:
    """Sweep after success or refusal. After an interruption, finished work stays to resume."""
    try:
        yield
    except UnavailableError:  # Losing a cluster is an interruption.
        raise
    except (Error, OSError):
        with suppress(Error, OSError):
            sweep(root)
        raise
    sweep(root)
    renew_spare(root)


def renew_spare(root: Path) -> None:
    """Copy the manifest, unless its copy is current."""
    document, spare = (Reader(root).fetch(name, MANIFEST_BYTES) for name in (MANIFEST, SPARE))
    if document and document != spare:
        _drafted(root, document).replace(root / SPARE)


def sweep(root: Path) -> None:
    """Delete leftovers, going by the manifest on the disk and never by one in memory."""
    unborn = (root / UNFINISHED).exists() and not (root / MANIFEST).exists()
    paths = leftovers(root, None if unborn else Reader(root).manifest())
    for path in sorted(paths, key=lambda path: path.name == UNFINISHED):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    if paths:
        sync_folder(root)
