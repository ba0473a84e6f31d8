"""Storing a plugin's arrays, such as a search index, with the content they were made for."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ..errors import DatabaseError, InputError
from .database import Attachment, Database
from .manifest import ARRAY_NAME, CHUNK_BYTES, DTYPES, Attached
from .parts import PartWriter
from .transaction import changing

_CHUNK = 4 << 20


def attach(
    db: Database,
    name: str,
    arrays: Mapping[str, ArrayLike],
    attributes: Mapping[str, Any] | None = None,
    *,
    also: Mapping[str, Attachment] | None = None,
) -> Database:
    """Store numeric arrays and JSON attributes, replacing any others of that name.

    Returns the new version, whose `attachment(name)` gives them back for as long as its
    recordings are those of `db`. Those in `also` are stored in the same write.
    """
    new = {name: _prepared(db, name, arrays, attributes or {})}
    new |= {key: _prepared(db, key, *vars(each).values()) for key, each in (also or {}).items()}
    with changing(db.location) as change:
        if db.latest().content != db.content:
            raise DatabaseError(f"{db.location} changed while {name!r} was being made: try again")
        attachments = dict(change.manifest.attachments)
        for each, (plain, unplaced) in new.items():
            writer = PartWriter(change.root, "attachment")
            for key, array in plain.items():
                writer.array(key, _CHUNK).append(array)
            change.parts[writer.name] = writer.finish()
            attachments[each] = msgspec.structs.replace(unplaced, part=writer.name)
        change.commit(attachments=attachments)
        return db.latest()


def _prepared(
    db: Database, name: str, arrays: Mapping[str, ArrayLike], attributes: Mapping[str, Any]
) -> tuple[dict[str, np.ndarray], Attached]:
    plain = {key: _checked(key, np.asarray(array)) for key, array in arrays.items()}
    try:
        facts = msgspec.Raw(json.dumps(dict(attributes), allow_nan=False))
        return plain, Attached("", db.content, db.labels, facts)
    except (TypeError, ValueError) as error:
        raise InputError(f"the attributes of {name!r} cannot be stored as JSON: {error}") from error


def _checked(name: str, array: np.ndarray) -> np.ndarray:
    if not re.fullmatch(ARRAY_NAME, name):
        raise InputError(f"cannot name an array {name!r}: use up to 64 of a-z, 0-9, _ and -")
    row_bytes = array.itemsize * math.prod(array.shape[1:])
    if (
        array.dtype.name not in DTYPES
        or not 1 <= array.ndim <= 8
        or not 0 < row_bytes <= CHUNK_BYTES
    ):
        raise InputError(
            f"cannot store {name!r}, {array.dtype} {array.shape}: an array must be numeric, "
            f"with 1 to 8 axes and rows of 1 byte to {CHUNK_BYTES >> 20} MB"
        )
    return array
