"""Remembering how each talker sounds from their place when nobody else speaks."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ssdb import Framing
from ssdb.devices import Array

from .places import apart, places
from .talkers import Talkers

REMEMBERED = 16
SECONDS = 3.0
"""The longest solo, and about how much of a talker is recalled."""
LEAST_SECONDS = 0.5
SAME_PLACE = 1.1
"""Bin by bin, a step of ten degrees is further than this."""
NEARER = 0.6
"""A solo is a talker's if its distance is at most this share of that from anybody else."""


@dataclass(frozen=True)
class Solo:
    signal: Array
    """(mics, samples), at unit level."""
    place: np.ndarray
    stretch: int
    """The number of the one that it was taken from."""


class Solos:
    """The latest solos of one recording."""

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._solos: deque[Solo] = deque(maxlen=REMEMBERED)

    def remember(self, signal: Array, talkers: Talkers, stretch: int) -> None:
        """Keep the best solo of each talker in (mics, samples)."""
        rate, hop = self._framing.rate, self._framing.hop
        weights, longest = talkers.votes.sum(axis=(0, 1)), round(SECONDS * rate / hop)
        for alone in talkers.present & (talkers.present.sum(axis=0) == 1):
            frames = _best_run(alone, weights, longest)
            first, last = max(frames.start - 1, 0), frames.stop - 2
            if (last - first) * hop >= LEAST_SECONDS * rate:
                part = signal[:, first * hop : last * hop]
                (place,) = places(talkers.mics[..., frames], talkers.votes[..., frames])
                self._solos.append(Solo(part / ((part**2).mean() + 1e-20) ** 0.5, place, stretch))

    def recall(self, talkers: Talkers, stretch: int) -> Iterator[Array]:
        """For each talker, the solos of other stretches that are nearest to their place."""
        solos = [each for each in self._solos if each.stretch != stretch]
        if not solos or talkers.places is None:
            return
        table = apart(talkers.places, np.stack([s.place for s in solos]))
        limits = np.minimum(SAME_PLACE, NEARER * np.sort(table, axis=0)[1])
        for distances in table:
            wanted = SECONDS * self._framing.rate
            for index in distances.argsort():
                if wanted > 0 and distances[index] < limits[index]:
                    wanted -= solos[index].signal.shape[1]
                    yield solos[index].signal


def _best_run(alone: np.ndarray, weights: np.ndarray, longest: int) -> slice:
    """Up to that many consecutive frames in which `alone` holds, with the greatest weight."""
    starts, breaks = np.arange(len(alone)), np.append(np.flatnonzero(~alone), len(alone))
    stops = np.minimum(starts + longest, breaks[np.searchsorted(breaks, starts)])
    sums = np.append(0, weights.cumsum())
    best = int((sums[stops] - sums[starts]).argmax())
    return slice(best, int(stops[best]))
