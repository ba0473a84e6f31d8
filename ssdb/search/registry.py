"""Strategies by name, from the entry-point group `ssdb.search`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import signature
from typing import Any

from numpy.typing import ArrayLike

from ..devices import choose_device
from ..errors import InputError
from .protocol import Factory, Strategy, Table
from .tables import as_table


@cache
def _registered() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="ssdb.search")}


def strategies() -> list[str]:
    """The names that `searcher` and `--search` accept."""
    return sorted(_registered())


def searcher(
    db: Table | ArrayLike,
    strategy: str | Factory = "exact",
    *,
    device: str = "auto",
    **options: Any,
) -> Strategy:
    """Prepare to search a database, a part of one, or an (entries, bins) array of power.

    `strategy` is a registered name or a factory; `options` go to the factory.
    """
    if isinstance(strategy, str):
        if strategy not in _registered():
            raise InputError(f"unknown search {strategy!r}: choose {', '.join(strategies())}")
        factory = _registered()[strategy].load()
    else:
        factory = strategy
    table = as_table(db)
    try:
        signature(factory).bind(table, device=device, **options)
    except TypeError as error:
        raise InputError(f"search {strategy!r} cannot take these options: {error}") from error
    if not table.shape[0]:
        raise InputError("there are no entries to search: add audio to the database")
    return factory(table, device=choose_device(device), **options)
