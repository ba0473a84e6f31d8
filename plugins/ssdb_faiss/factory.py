"""The plugin's two entrances: indexing a database, and preparing to search a table."""

import logging
from collections.abc import Callable

import ssdb

from . import stored
from .building import build
from .sketches import library
from .stored import DEPTH, EFFORTS, Index
from .strategy import Approximate

SMALLEST = 16_384
"""With fewer entries, exact search costs no more than finding and ranking candidates."""

_EFFORT_AT_SMALLEST = 64


def index(
    db: ssdb.Database,
    recall: float = 0.95,
    *,
    device: str = "auto",
    smallest: int = SMALLEST,
    watch: Callable[[str], object] = str,
) -> Index:
    """Index a database or a view for that recall@1, and store the index in it.

    `watch` is told each stage as it begins.
    """
    _check(recall)
    if not db.shape[0]:
        raise ssdb.InputError(f"{db.location} has no frames to index")
    if "://" in db.location:
        raise ssdb.InputError(f"{db.location}: a URL is read-only: index a local copy")
    made, _ = build(db, recall, _efforts(db, recall, smallest), ssdb.choose_device(device), watch)
    stored.save(db, made)
    return made


def approximate(
    table: ssdb.Table,
    *,
    device: ssdb.Device,
    recall: float | None = None,
    memory: int | None = None,
    smallest: int = SMALLEST,
) -> ssdb.Strategy:
    """The strategy "faiss". It is exact search wherever an index would gain nothing.

    It uses the stored index if that is current and reaches `recall`, and otherwise makes
    one in memory.
    """
    wanted = _check(0.95 if recall is None else recall)
    found = stored.load(table) if isinstance(table, ssdb.Database) else None
    strategy = None
    if found and (recall is None or found.recall >= recall):
        if found.map:
            strategy = Approximate(table, found.map, found.effort, device, memory)
    elif efforts := _efforts(table, wanted, smallest):
        if memory is not None:
            raise ssdb.InputError("indexing keeps to no memory cap: run ssdb index first")
        if isinstance(table, ssdb.Database):
            logging.getLogger(__package__).warning(
                "%s has no current index for this search, so one is being made in memory: "
                "ssdb index stores one",
                ssdb.printable(table.location),
            )
        strategy = build(table, wanted, efforts, device, str)[1]
    return strategy or ssdb.searcher(table, "exact", device=device, memory=memory)


def _check(recall: float) -> float:
    library()
    if not 0 < recall <= 1:
        raise ssdb.InputError(f"recall must be above 0 and at most 1: got {recall}")
    return recall


def _efforts(table: ssdb.Table, recall: float, smallest: int) -> list[int]:
    """The efforts that could beat exact search, whose cost grows with the entries."""
    entries = table.shape[0]
    if recall == 1 or entries < max(smallest, DEPTH):
        return []
    return [each for each in EFFORTS if each * smallest <= _EFFORT_AT_SMALLEST * entries]
