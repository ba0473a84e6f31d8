"""The plugin's two entrances. Dask is imported only once a scheduler is named."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import ssdb

if TYPE_CHECKING:
    from .connection import Connection


@contextmanager
def mapper(scheduler: str) -> Iterator[ssdb.Mapper]:
    """What `ssdb.cluster` gives."""
    with closing(_connect(scheduler)) as connection:
        yield connection.map


def sharded(
    table: ssdb.Table,
    *,
    device: ssdb.Device,
    scheduler: str | None = None,
    memory: int | None = None,
) -> ssdb.Strategy:
    """The strategy "dask". With no scheduler it is exact search in this process.

    `memory` is in bytes for each worker, and by default half of the worker's limit.
    """
    if scheduler is None:
        return ssdb.searcher(table, "exact", device=device, memory=memory)
    connection = _connect(scheduler)
    from .strategy import Sharded

    return Sharded(table, connection, device, memory)


def _connect(scheduler: str) -> "Connection":
    try:
        from .connection import Connection
    except ImportError as error:
        raise ssdb.UnavailableError(
            "a scheduler needs Dask: run pip install '.[dask]' in the ssbss folder"
        ) from error
    return Connection(scheduler)
