"""Hidden folders for unfinished work, and clearing away those of runs that were killed."""

import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX, _DIGITS = ".partial-", 12
_LOCK, _WORK = "lock", "work"
_UNCLAIMED_SECONDS = 24 * 3600

_ours: set[Path] = set()
_making = threading.Lock()


@contextmanager
def beside(folder: Path) -> Iterator[Path]:
    """An empty folder on the same disk. Its lock, which dies with the process, shows it in use."""
    for other in folder.parent.glob(_PREFIX + "[0-9a-f]" * _DIGITS):
        with suppress(OSError, NotImplementedError):
            if _is_abandoned(other):
                shutil.rmtree(other)
    hidden = folder.with_name(_PREFIX + uuid.uuid4().hex[:_DIGITS])
    with _making:
        hidden.mkdir(parents=True)
        _ours.add(hidden)
    with ExitStack() as stack:
        stack.callback(_ours.discard, hidden)
        stack.callback(shutil.rmtree, hidden, ignore_errors=True)
        with suppress(OSError, NotImplementedError):  # Without locks, nobody clears it either.
            stack.enter_context(FileLock(hidden / _LOCK, timeout=0))
        (hidden / _WORK).mkdir()
        yield hidden / _WORK


def clear_for_good() -> None:
    """For a process that is about to end while its threads still work. It can make no more."""
    _making.acquire()
    for hidden in 2 * list(_ours):  # A file may be made while its folder is being emptied.
        shutil.rmtree(hidden, ignore_errors=True)


def _is_abandoned(hidden: Path) -> bool:
    """Raises `Timeout`, an `OSError`, if its owner lives."""
    if not (hidden / _WORK).is_dir():  # Its owner may be just about to take the lock.
        return time.time() - hidden.stat().st_mtime > _UNCLAIMED_SECONDS
    with FileLock(hidden / _LOCK, timeout=0):
        return True
