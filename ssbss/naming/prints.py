"""The print of each label in a database, which the database can keep so that none need be read."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache

import numpy as np

import ssdb
from ssdb import Attachment, Database

from ..talkers.timbre import TABLE, models
from ..talkers.voice import Voice, features_of, measure_centroids

Prints = list[np.ndarray]
"""For each reach, int8 (labels, size) at any scale. A label that lacks the reach has zeros."""

_MILLISECONDS = 128
_LABELS_AT_ONCE = 32


def prints_of(database: Database) -> Prints:
    """Those that are stored, if they are of these recordings and this model."""
    found = database.attachment(_name(database))
    if found is None or found.attributes.get("model") != _model():
        return _computed(database)
    prints = [found.arrays.get(f"reach{reach}", np.empty(0)) for reach in range(len(models()))]
    for rows, model in zip(prints, models(), strict=True):
        if (rows.dtype, rows.shape) != (np.int8, (len(database.labels), len(model.centre))):
            raise ssdb.DatabaseError(
                f"{database.location}: its index is damaged: run ssdb index again"
            )
    return prints


def index(database: Database) -> Database:
    """Store the prints, so that naming starts at once however many labels there are."""
    ((name, made),) = attachments(database).items()
    return ssdb.attach(database, name, made.arrays, made.attributes)


def attachments(database: Database) -> dict[str, Attachment]:
    """What `index` stores."""
    arrays = {f"reach{reach}": rows for reach, rows in enumerate(_computed(database))}
    return {_name(database): Attachment(arrays, {"model": _model()})}


def _name(database: Database) -> str:
    """Each view has its own. The whole has one as it grows, so new prints replace the old."""
    labels = json.dumps(database.labels).encode()
    return f"voices-{zlib.crc32(labels):08x}" if database.is_view else "voices"


def _computed(database: Database) -> Prints:
    prints = [np.zeros((len(database.labels), len(model.centre)), np.int8) for model in models()]
    for row, voice in enumerate(_voices(database)):
        for reach in range(voice.reaches):
            exact = voice.print(reach)
            prints[reach][row] = np.round(127 * exact / (abs(exact).max() + 1e-12))
    return prints


def _voices(database: Database) -> Iterator[Voice]:
    """Each label's, from its centroids alone."""
    length = min(database.centroid_lengths, key=lambda each: abs(each - _MILLISECONDS))
    for first in range(0, len(database.labels), _LABELS_AT_ONCE):
        some = database.select(database.labels[first : first + _LABELS_AT_ONCE]).centroids(length)
        ends = np.cumsum(list(Counter(some.labels).values()))[:-1]
        seconds = (some.counts * some.framing.hop / some.framing.rate).astype(np.float32)
        columns = *measure_centroids(some.spectra, some.framing), seconds
        for levels, pitch, own in zip(*(np.split(each, ends) for each in columns), strict=True):
            yield Voice.of(features_of(levels, pitch, own), np.ones(len(own)))


@cache
def _model() -> int:
    return zlib.crc32(TABLE.read_bytes())
