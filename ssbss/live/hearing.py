"""Listening to the last few seconds again and again, and to the newest frames in between.

Speech that is some seconds old is settled, as a recording's earlier chunks are. The rest is cut
and grouped anew each time, so that a first guess at a newcomer spoils nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ..spatial import angular
from ..talkers import activity, pieces, voice
from ..talkers.cells import Cells, Votes, narrowed
from ..talkers.grouping import Grouping
from ..talkers.linking import Judge, Piece, Talker
from ..talkers.listening import CERTAIN, TUNE, WORD
from ..talkers.pauses import beyond_noise
from ..talkers.places import ambient_shape, find_places
from ..talkers.room import Room
from ..talkers.sorting import sorted_out
from ..talkers.turns import MOST_TALKERS
from .floor import CONTEXT, FRAMES, REVISED, Floor

INTERVAL = 62
"""Frames, 2 s, between listenings. Speech is settled once it is as old as that."""
STRANGE = 0.25
"""A syllable with this share from no known place is listened to at once."""
SOON = 8
"""Frames between listenings, at the least."""
LATEST = 8
"""The pieces of a talker that say where they are now."""
FAMILIAR = 5.0
"""Seconds of a voice after which it counts in full towards a change of seats."""
SCRAP = 2.0
"""Seconds of a voice that are worth remembering."""
SOLO = 0.8
"""Seconds for which each of two talkers must have been alone, to show that they take turns."""

_UNDECIDED = 8
"""How many more parts than columns are kept apart."""

Read = Callable[[int, int], np.ndarray]
"""Gives (mics, samples) from a start to a stop, at about unit level."""
_Found = tuple[Talker, int, list[int]]
"""A talker, their column and their fresh parts. The column after the last means none yet."""


@dataclass(frozen=True)
class _Speech:
    """Parts of speech, each with how much of it was taken for each column's."""

    grouping: Grouping
    tallies: np.ndarray
    """(parts, columns)."""

    def __add__(self, other: "_Speech") -> "_Speech":
        first, second = self.grouping, other.grouping
        clashes = block_diag(first.part_clashes, second.part_clashes)
        grouping = Grouping.of([*first.parts, *second.parts], clashes)
        return _Speech(grouping, np.vstack([self.tallies, other.tallies]))

    def joined(self, grouping: Grouping) -> "_Speech":
        """With each of those groups as one part."""
        parts = [replace(each, spans=()) for each in grouping.talkers]
        tallies = np.array([self.tallies[group].sum(axis=0) for group in grouping.groups])
        return _Speech(Grouping.of(parts, grouping.clashes), tallies)

    def without_scraps(self, before: int) -> "_Speech":
        """Less the short parts that ended before that frame, unless one is most of a column.

        Too little is known of them to keep them apart, so over minutes they would add up to people.
        """
        parts, tallies = self.grouping.parts, self.tallies
        leads = ((tallies == tallies.max(axis=0)) & (tallies > 0)).any(axis=1)
        counts = [each.voice.seconds > SCRAP or each.pieces[-1].middle > before for each in parts]
        return self.joined(replace(self.grouping, groups=np.argwhere(leads | counts).tolist()))


class _Wary(Judge):
    """A voice at a new place is a newcomer's until enough of it shows that somebody has moved."""

    def __init__(self, likeness: Callable[[int, int], float]) -> None:
        super().__init__(likeness)
        self._staying = Judge(likeness, seated=True)

    def odds(self, first: Talker, second: Talker, clash: float = 0) -> float:
        doubt = CERTAIN * max(0, 1 - min(first.voice.seconds, second.voice.seconds) / FAMILIAR)
        moved = super().odds(first, second, clash) - doubt
        return max(moved, self._staying.odds(first, second, clash))


class Hearing:
    """Keeps a floor's shares up to date, and gives each talker a column of it."""

    def __init__(self, floor: Floor) -> None:
        self._floor, self._most, self._room = floor, floor.shares.shape[1], Room()
        self.talkers = 0
        """How many columns have been given to somebody."""
        self._settled = _Speech(Grouping.of([], np.zeros((0, 0))), np.zeros((0, self._most)))
        self._since, self._explained, self._settled_until, self._listened = 0, 0, 0, -INTERVAL
        self._shapes: list[np.ndarray] = []
        """The background's first."""
        self._owners = np.zeros((0, self._most + 1), np.float32)
        """For each shape, its column as a 1. The last stands for whoever has none yet."""
        self._guesses: dict[int, Talker] = {}
        """By column, the talkers of whom nothing is settled."""

    def forget_places(self) -> None:
        """For other microphones. Talkers are then known again by their voices."""
        grouping = self._settled.grouping
        parts = [replace(t, pieces=[Piece(t.pieces[-1].middle, -1, 0)]) for t in grouping.parts]
        self._settled = replace(self._settled, grouping=Grouping.of(parts, grouping.part_clashes))
        self._room, self._shapes, self._guesses, self._listened = Room(), [], {}, -INTERVAL

    def skip(self) -> None:
        """Never listen to anything up to now: a microphone was out."""
        self._since = self._explained = self._floor.frames

    def hear(self, read: Read) -> None:
        """Take in the floor's new frames."""
        now = self._floor.frames
        new, self._explained = min(now - self._explained, FRAMES - CONTEXT), now
        if not new or now - self._since < SOON:
            return
        waited = now - self._listened
        if waited >= INTERVAL or (self._explain(read, new) > STRANGE and waited >= SOON):
            self._listened = now
            self._listen(*self._cells(read, FRAMES), new)
            self._explain(read, new)

    def _cells(self, read: Read, frames: int) -> tuple[Cells, Votes]:
        framing, now = self._floor.framing, self._floor.frames
        signal = read(max(now - frames - 1, self._since) * framing.hop, now * framing.hop)
        cells = Cells.of(framing.transform(narrowed(signal)))
        return cells, Votes.of(cells.power, framing)

    def _explain(self, read: Read, new: int) -> float:
        """Share the latest frames among known places. Returns the most that goes to none."""
        cells, votes = self._cells(read, new + CONTEXT)
        direct, floor = votes.direct[-new - REVISED :], self._floor
        latest, shares = slice(-len(direct), None), np.ones((len(direct), 1), np.float32)
        floor.mass[latest] = direct.mean(axis=1)
        if self._shapes:
            directions = np.ascontiguousarray(self._room.whitened(cells, votes)[:, latest])
            shares = angular.shares_among(directions, direct, np.array(self._shapes))
            floor.shares[latest], shares = np.hsplit(shares @ self._owners, [-1])
        return float(activity.presence(shares, floor.mass[latest])[-new:].max())

    def _listen(self, cells: Cells, votes: Votes, new: int) -> None:
        if not votes.direct.any():
            return
        floor, room, mass = self._floor, self._room, votes.direct.mean(axis=1)
        directions = room.directions(cells, votes)
        found = find_places(directions, votes.direct)
        people, _ = sorted_out(found.shares, mass, cells.power, floor.framing)
        places = room.remember(found.shapes[people])
        shares = pieces.with_own_channels(beyond_noise(found.shares, mass)[:, people], mass, cells)
        features = voice.features(cells.power, floor.framing)
        believed, offset = floor.shares[-len(mass) :], floor.frames - len(mass)

        def speech(start: int, stop: int) -> tuple[_Speech, np.ndarray]:
            own = shares[start:stop], mass[start:stop]
            parts, rows = pieces.cut(*own, features[start:stop], places, offset + start)
            grouping = Grouping.of(parts, pieces.clashes(rows, *own, places, room))
            rows += [0, start, start]
            tallies = [shares[a:b, k] * mass[a:b] @ believed[a:b] for k, a, b in rows]
            return _Speech(grouping, np.reshape(tallies, (-1, self._most))), rows

        first = max(self._settled_until - offset, 0)
        if len(mass) - first >= 2 * INTERVAL:
            self._settle(speech(first, first := len(mass) - INTERVAL)[0])
            self._settled_until = offset + first
        fresh, rows = speech(first, len(mass))
        talkers = self._talkers(fresh, floor.frames - new - REVISED)
        believed[first:], floor.mass[first - len(mass) :] = 0, mass[first:]
        for _, column, parts in talkers:
            for k, a, b in rows[parts] if column < self._most else ():
                believed[a:b, column] += shares[a:b, k]
        # A word or two can pass for music or babble, so it stays strange until it has lasted.
        lasted = (activity.presence(found.shares, mass) > activity.BEGINS).sum(axis=0) > TUNE
        others = np.where(lasted, -1, self._most)[~people].tolist()
        background = [ambient_shape(directions, votes.direct), *found.shapes[~people]]
        self._expect(background, [self._most, *others], talkers)

    def _expect(self, shapes: list[np.ndarray], owners: list[int], talkers: list[_Found]) -> None:
        """Those shapes, and one for where each talker has lately been. Owner -1 is nobody."""
        for talker, column, _ in talkers:
            if latest := [piece for piece in talker.pieces if piece.weight][-LATEST:]:
                shapes.append(self._room.shape({p.place: p.weight**2 for p in latest}))
                owners.append(column)
        self._shapes = shapes
        self._owners = np.equal.outer(owners, range(self._most + 1)).astype(np.float32)
        known = [*self._settled.grouping.parts, *self._guesses.values()]
        self._room.keep_only({piece.place for each in known for piece in each.pieces} - {-1})

    def _settle(self, speech: _Speech) -> None:
        if speech.grouping.parts:
            whole, staying = self._settled + speech, Judge(self._room.likeness, seated=True)
            most = self.talkers + _UNDECIDED
            settled = whole.joined(whole.grouping.merged(staying, CERTAIN, 1, most))
            self._settled = settled.without_scraps(self._floor.frames - 2 * FRAMES)

    def _grouped(self, grouping: Grouping) -> Grouping:
        likeness = self._room.likeness
        seats = grouping.merged(Judge(likeness, seated=True), 0, 1, len(grouping.parts))
        return seats.reseated(_Wary(likeness), 1, self._most)

    def _talkers(self, fresh: _Speech, lately: int) -> list[_Found]:
        """Each keeps the column in which most of their speech has been. Somebody who has none
        gets one if they have spoken `lately`."""
        from scipy.optimize import linear_sum_assignment

        speech, settled = self._settled + fresh, len(self._settled.tallies)
        if not speech.grouping.parts:
            return []
        grouping = self._grouped(speech.grouping)
        tallies = speech.joined(grouping).tallies
        pairs = zip(*linear_sum_assignment(tallies, maximize=True), strict=True)
        speaks = [any(stop > lately for _, stop in each.spans) for each in grouping.talkers]
        columns = {
            int(row): int(n)
            for row, n in pairs
            if tallies[row, n] > 0 and (speaks[row] or self._floor.has_spoken(n))
        }
        self.talkers = max([self.talkers, *(n + 1 for n in columns.values())])
        found, guesses = [], {}
        for row, (talker, group) in enumerate(zip(grouping.talkers, grouping.groups, strict=True)):
            if row not in columns and speaks[row] and talker.voice.seconds >= WORD:
                columns[row] = self._vacant(set(range(self._most)) - set(columns.values()))
            if row in columns and min(group) >= settled:
                guesses[columns[row]] = talker
            if row in columns or talker.voice.seconds >= WORD:
                parts = [n - settled for n in group if n >= settled]
                found.append((talker, columns.get(row, self._most), parts))
        # Who was heard only under others may not be found a second time.
        for column in sorted(self._guesses.keys() - columns.values()):
            grouping = Grouping.of([self._guesses[column]], np.zeros((1, 1)))
            self._settled += _Speech(grouping, np.eye(self._most)[[column]])
        self._guesses, self._floor.columns = guesses, max(self._floor.columns, self.talkers)
        return found

    def _vacant(self, free: set[int]) -> int:
        """A column in which nothing was said is nobody's yet, so false starts add none."""
        column = min(free, key=lambda n: (n < self.talkers and self._floor.has_spoken(n), n))
        self._settled.tallies[:, column], self.talkers = 0, max(self.talkers, column + 1)
        return column


def takes_turns(read: Read, rate: int, now: int) -> bool:
    """Whether the latest seconds hold talkers who mostly speak alone, each for long enough."""
    floor = Floor(rate, 1, MOST_TALKERS)
    floor.advance(now)
    Hearing(floor).hear(read)
    solos = floor.solos()
    return bool(
        np.count_nonzero(solos * floor.framing.hop >= SOLO * rate) > 1 and floor.is_orderly()
    )
