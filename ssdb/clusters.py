"""Running jobs on other machines, through a plugin in the entry-point group `ssdb.cluster`."""

import os
import socket
from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import UnavailableError

if TYPE_CHECKING:
    from .store.jobs import Mapper


def _plugin() -> EntryPoint:
    for point in sorted(entry_points(group="ssdb.cluster"), key=lambda point: point.name):
        return point
    raise UnavailableError("no cluster plugin is registered: install ssbss again")


def cluster(scheduler: str) -> AbstractContextManager["Mapper"]:
    """A mapper that runs jobs on the workers of the scheduler at that address."""
    return _plugin().load()(scheduler)


def cluster_search() -> str:
    """The name of the search strategy that takes the option `scheduler`."""
    return _plugin().name


class Shared:
    """Paths that a job needs. Make it where the job is made, and check it where the job runs.

    URLs are left out, and so are missing files, which the job reports in its own way.
    """

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._paths = [Path(path).absolute() for path in paths if os.access(path, os.R_OK)]
        self._origin = _process()

    def check(self) -> None:
        """Refuse to go on in another process that cannot read them."""
        for path in self._paths if _process() != self._origin else ():
            if not os.access(path, os.R_OK):
                raise UnavailableError(
                    f"a worker on {socket.gethostname()} cannot see {path}: "
                    "share it with every worker, at that same path"
                )


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()
