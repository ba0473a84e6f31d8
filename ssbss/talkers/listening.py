"""From a recording to its talkers and their turns, a chunk at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.linalg import block_diag

from ssdb import Framing

from . import activity, pieces, voice
from .cells import Cells, Chunker, Votes, framing_at, narrowed
from .grouping import Grouping
from .linking import Judge, Kinship, Talker
from .pauses import beyond_noise
from .places import find_places
from .room import Room
from .sorting import sorted_out
from .strays import adopted, strays_in
from .turns import MOST_TALKERS, Meeting

CHUNK = 100
"""Seconds whose places are found together, at the most."""
CERTAIN = 10.0
"""The log odds that join speech for good, before the rest of the recording is heard."""
WORD = 0.3
"""Seconds. Less speech than this makes nobody a talker."""
TUNE = 94
"""Frames, 3 s. Held sound in fewer of a chunk's may be a drawl."""
DROWNED = 500
"""Frames, 16 s, for which speech may hide music that goes on."""

_UNDECIDED = 64
"""Talkers that are kept apart until the end, at the most."""


def listen(
    blocks: Iterable[np.ndarray],
    samples: int,
    rate: int,
    least: int = 1,
    most: int = MOST_TALKERS,
    placeless: Sequence[tuple[int, int]] = (),
    kinship: Kinship | None = None,
) -> Meeting:
    """Blocks are (mics, samples) at about unit level. `placeless` spans show no place.

    There may be fewer talkers than `least`: what is certainly one person is never divided.
    """
    framing = framing_at(rate)
    frames, hearing = samples // framing.hop, _Hearing(framing, placeless)
    count = -(-samples // (CHUNK * rate))
    chunker = Chunker(framing, max(1, -(-frames // count)))
    for cells in chain((c for b in blocks for c in chunker.add(narrowed(b))), chunker.rest()):
        hearing.add(cells)
    spans = [np.array(each.spans) for each in hearing.talkers(least, most, kinship)]
    meeting = Meeting.of(activity.turns_of(spans, framing, samples))
    music = activity.turns_of(
        [activity.joined(np.concatenate(hearing.music), DROWNED)], framing, samples
    )
    return replace(meeting, music=tuple((each.start, each.end) for each in music))


class _Hearing:
    """What is known so far. Only the turns grow with the recording."""

    def __init__(self, framing: Framing, placeless: Sequence[tuple[int, int]]) -> None:
        self._placeless, self._strays = (
            np.reshape(placeless, (-1, 2)) // framing.hop,
            list[Talker](),
        )
        self._framing, self._room, self._frames = framing, Room(), 0
        self._parts: list[Talker] = []
        self._clashes = np.zeros((0, 0))
        self.music = [np.empty((0, 2), int)]

    def add(self, cells: Cells) -> None:
        offset, self._frames = self._frames, self._frames + len(cells.power)
        votes = Votes.of(cells.power, self._framing)
        if not votes.direct.any():
            return
        settled = self._seated(CERTAIN, 1)
        self._parts, self._clashes = settled.talkers, settled.clashes
        mass = votes.direct.mean(axis=1)
        features = voice.features(cells.power, self._framing)
        for start, stop in (self._placeless - offset + [-1, 2]).clip(0):
            votes.direct[start:stop] = votes.echoes[start:stop] = votes.noise[start:stop] = 0
        taken = np.zeros(len(mass), bool)
        if votes.direct.any():
            taken = self._placed(cells, votes, features, offset)
        self._strays += strays_in(taken, mass, features, offset)

    def _placed(self, cells: Cells, votes: Votes, features: np.ndarray, offset: int) -> np.ndarray:
        """Add the pieces that have a place. Returns the frames that they or music take."""
        found = find_places(self._room.directions(cells, votes), votes.direct)
        mass = votes.direct.mean(axis=1)
        people, music = sorted_out(found.shares, mass, cells.power, self._framing)
        playing = activity.presence(found.shares[:, music].sum(axis=1, keepdims=True), mass)
        if np.diff(spans := activity.spans_of(playing[:, 0])).sum() > TUNE:
            self.music.append(offset + spans)
        places = self._room.remember(found.shapes[people])
        shares = pieces.with_own_channels(beyond_noise(found.shares, mass)[:, people], mass, cells)
        parts, rows = pieces.cut(shares, mass, features, places, offset)
        taken = playing[:, 0] > activity.CONTINUES
        for _, start, stop in rows:
            taken[start:stop] = True
        self._parts += parts
        clashes = pieces.clashes(rows, shares, mass, places, self._room)
        self._clashes = block_diag(self._clashes, clashes)
        return taken

    def _seated(self, above: float, least: int) -> Grouping:
        """The speech of each seat. Whether somebody has moved shows only at the end."""
        staying = Judge(self._room.likeness, seated=True)
        return Grouping.of(self._parts, self._clashes).merged(staying, above, least, _UNDECIDED)

    def talkers(self, least: int, most: int, kinship: Kinship | None) -> list[Talker]:
        judge = Judge(self._room.likeness, kinship=kinship)
        found = self._seated(0, least).reseated(judge, least, most).reconsidered(judge)
        found = found.merged(judge, 0, least, most).merged(judge, CERTAIN, 1, most)
        talkers = [each for each in found.talkers if each.voice.seconds >= WORD]
        talkers = adopted(talkers, self._strays, judge, most)
        return [each for each in talkers if each.voice.seconds >= WORD]
