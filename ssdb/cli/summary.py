"""A database's totals, as every command reports them."""

from collections.abc import Sequence
from typing import Any

import ssdb

from .common import counted, print_json, say


def totals(db: "ssdb.Database", recordings: Sequence["ssdb.Recording"]) -> dict[str, Any]:
    return {
        "files": len(recordings),
        "seconds": sum(each.samples for each in recordings) / db.framing.rate,
        "entries": sum(each.entries for each in recordings),
    }


def overview(db: "ssdb.Database") -> dict[str, Any]:
    return {
        "database": db.location,
        "version": db.version,
        **totals(db, db.recordings),
        "labels": list(db.labels),
    }


def amounts(facts: dict[str, Any]) -> str:
    """What `totals` found, in words."""
    entries = counted(facts["entries"], "entry", "entries")
    return f"{counted(facts['files'], 'file')}, {facts['seconds']:,.1f} s, {entries}"


def report(db: "ssdb.Database", as_json: bool, **more: Any) -> None:
    """Say what a database now holds."""
    facts = overview(db)
    if as_json:
        print_json(facts | more)
    else:
        say(f"{db.location}: {counted(len(db.labels), 'label')}, {amounts(facts)}")
