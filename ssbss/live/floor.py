"""Who has the floor: as it seems now, and as it was said at the time."""

import numpy as np

from ssdb import Framing

from ..talkers import activity
from ..talkers.cells import Cells, framing_at
from ..talkers.turns import Turn

FRAMES = 250
"""Those that are kept, 8 s."""
CONTEXT = 64
"""Frames, 2 s, before the new ones, from which those get their noise floor."""
REVISED = 20
"""Those of them whose shares are found again, now that what follows them is known."""
ALONE = 0.5
"""The share of the talking that is by somebody alone, in a conversation."""
LINGER = 3
"""Frames for which a turn is said to go on, since a pause that has begun may be short."""


class Floor:
    """Each column's share of the latest frames, which may be revised, and the turns, which not."""

    def __init__(self, rate: int, columns: int, most: int) -> None:
        self.framing: Framing = framing_at(rate)
        self.columns = columns
        """How many have been given out."""
        self.frames = 0
        """The number of the frame after the last."""
        self.shares, self.mass = np.zeros((FRAMES, most), np.float32), np.zeros(FRAMES, np.float32)
        self.speaking: tuple[int, ...] = ()
        self._said = self._new = 0
        self._outputs = 0, np.empty((0, 0), np.float32)
        """Where the last that were heard start, and those."""
        self._turns: list[list[int]] = []
        """The start, stop and column of each."""
        self._latest: dict[int, list[int]] = {}

    def advance(self, now: int) -> None:
        """Make room for the frames that end by that sample."""
        self._new = new = now // self.framing.hop - self.frames
        self.frames += new
        self.shares = np.pad(self.shares, [(0, new), (0, 0)])[new:]
        self.mass = np.pad(self.mass, (0, new))[new:]

    def hear(self, outputs: np.ndarray, start: int) -> None:
        """Take the shares from separated (columns, samples), which reach from `start` to now."""
        hop, (first, before) = self.framing.hop, self._outputs
        if first + before.shape[1] >= start and len(before) == len(outputs):
            outputs, start = np.hstack([before[:, : start - first], outputs]), first
        first = max(-(-start // hop), self.frames - CONTEXT - self._new) * hop
        self._outputs = first, (outputs := outputs[:, first - start :])
        if outputs.shape[1] >= 3 * hop:
            cells = Cells.of(self.framing.transform(outputs / (abs(outputs).max() + 1e-30)))
            latest = slice(-self._new - REVISED, None)
            shares, mass = (each[latest] for each in activity.shares_in(cells, self.framing))
            self.shares[-len(mass) :, : len(outputs)], self.mass[-len(mass) :] = shares, mass

    def presence(self) -> np.ndarray:
        return activity.presence(self.shares[:, : self.columns], self.mass)

    def solos(self) -> np.ndarray:
        """For each column, the frames in which only it speaks."""
        active = self._active()
        return active[:, active.sum(axis=0) == 1].sum(axis=1)

    def is_orderly(self) -> bool:
        """Whether most of the talking is by somebody alone."""
        return bool(self.solos().sum() > ALONE * self._active().any(axis=0).sum())

    def _active(self) -> np.ndarray:
        active = np.zeros((self.columns, FRAMES), bool)
        for row, present in zip(active, self.presence().T, strict=True):
            for start, stop in activity.spans_of(present):
                row[start:stop] = True
        return active

    def spans(self) -> list[tuple[int, int, int]]:
        """The start and stop, in samples, and the column of each recent turn, as it seems now."""
        hop, found = self.framing.hop, []
        for column, present in enumerate(self.presence().T):
            if present.max() > activity.BEGINS:
                frames = activity.spans_of(present) + [0, LINGER] + (self.frames - FRAMES)
                found += [(a, b, column) for a, b in (frames * hop - hop // 2).tolist()]
        return sorted(found)

    def say(self, until: int) -> None:
        """Settle the turns up to that sample."""
        for start, stop, column in self.spans():
            if (start := max(start, self._said)) < (stop := min(stop, until)):
                if column in self._latest and self._latest[column][1] == start:
                    self._latest[column][1] = stop
                else:
                    self._latest[column] = [start, stop, column]
                    self._turns.append(self._latest[column])
        self._said = until
        self.speaking = tuple(sorted(n for n, turn in self._latest.items() if turn[1] == until))

    def has_spoken(self, column: int) -> bool:
        """Whether any turn has been said to be that column's."""
        return column in self._latest

    def turns(self) -> tuple[Turn, ...]:
        rate = self.framing.rate
        return tuple(Turn(start / rate, stop / rate, column) for start, stop, column in self._turns)
