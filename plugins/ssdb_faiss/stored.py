"""What an index consists of, and its place in a database."""

import zlib
from dataclasses import dataclass

import msgspec
import numpy as np

import ssdb

from .sketches import width

DEPTH = 64
"""How many answers each anchor lists."""

EFFORTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)

_FORMAT = 1


@dataclass(frozen=True)
class Map:
    """The arrays that take long to make. All else is derived from the table when it is loaded."""

    centres: np.ndarray
    """uint8 sketches at the centres of the entries' cells."""
    anchors: np.ndarray
    """uint8 sketches of made-up queries."""
    anchor_centres: np.ndarray
    """uint8 sketches at the centres of the anchors' cells."""
    answers: np.ndarray
    """int32 (anchors, DEPTH): the rows of each anchor's best entries, best first."""

    def fits(self, entries: int, bins: int) -> bool:
        """Whether the kernels, which check no bounds, can use it on such a table."""
        return (
            all(
                each.dtype == np.uint8 and each.shape[1:] == (width(bins),) and len(each)
                for each in (self.centres, self.anchors, self.anchor_centres)
            )
            and (self.answers.dtype, self.answers.shape) == (np.int32, (len(self.anchors), DEPTH))
            and 0 <= self.answers.min() <= self.answers.max() < entries
            and bool(np.diff(np.sort(self.answers)).all())
        )


@dataclass(frozen=True)
class Index:
    """The outcome of indexing. Without a map, searches are exact."""

    map: Map | None = None
    effort: int = 0
    """How many anchors a search consults."""
    recall: float = 1.0
    """The recall@1 of the tuning queries."""


def save(db: ssdb.Database, index: Index) -> None:
    """With the voices' prints, so that one command prepares a database for every search."""
    from ssbss.naming import attachments

    facts = {"effort": index.effort, "recall": index.recall}
    arrays = vars(index.map) if index.map else {}
    ssdb.attach(db, _name(db), arrays, facts, also=attachments(db))


def load(db: ssdb.Database) -> Index | None:
    """The index that was made for exactly these entries, if there is one."""
    found = db.attachment(_name(db))
    if found is None:
        return None
    damaged = ssdb.DatabaseError(f"{db.location}: its index is damaged: run ssdb index again")
    try:
        facts = found.attributes
        effort, recall = msgspec.convert((facts["effort"], facts["recall"]), tuple[int, float])
        index = Index(Map(**found.arrays) if effort else None, effort, recall)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise damaged from error
    if index.map and not (effort in EFFORTS and index.map.fits(*db.shape)):
        raise damaged
    return index


def _name(db: ssdb.Database) -> str:
    """Each choice of labels has an index of its own."""
    return f"faiss-{_FORMAT}-{zlib.crc32(msgspec.json.encode(db.labels)):08x}"
