"""Cutting a recording's frames into runs in which the same people talk."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ssdb import Framing
from ssdb.threads import shares

from ..talkers.turns import Turn

REACH = 0.3
"""In frame lengths: a frame holds a turn that comes this near its centre."""
ECHO = 0.1
"""Seconds by which that is further after a turn."""
BRIDGE = 0.5
"""Seconds of a pause that go to the nearest talker, in case their turn was cut short."""
LONGEST = 6.0
"""Seconds. It bounds the memory, and lets filters follow somebody who shifts."""
ROUND = 12.0
"""Seconds that are read and transformed together, at the most."""


@dataclass(frozen=True)
class Span:
    first: int
    last: int
    """The frame after it."""
    talkers: tuple[int, ...]
    turns: tuple[int, ...]
    """For each talker, a number that lasts for as long as they go on talking."""
    spoken: int
    """How many of its frames have their centre within a turn of each talker."""
    pauses: tuple[int, ...]
    """Those of its frames that hold no turn."""

    @property
    def frames(self) -> int:
        return self.last - self.first


def spans_of(turns: tuple[Turn, ...], talkers: int, samples: int, framing: Framing) -> list[Span]:
    """They cover every frame. A long pause is a span with no talkers."""
    centres, step = framing.centre(np.arange(framing.count(samples))), framing.hop / framing.rate
    reach = REACH * framing.frame / framing.rate
    speaking, active = np.zeros((2, talkers, len(centres)), bool)
    for turn in turns:
        edges = turn.start - step / 2, turn.end + step / 2
        speaking[turn.source, slice(*centres.searchsorted(edges))] = True
        edges = turn.start - reach, turn.end + reach + ECHO
        active[turn.source, slice(*centres.searchsorted(edges))] = True
    paused = active.sum(axis=0) == 0
    for _ in range(round(BRIDGE / step)):
        active[:, 1:] |= active[:, :-1] & ~active[:, 1:].any(axis=0)
        active[:, :-1] |= active[:, 1:] & ~active[:, :-1].any(axis=0)
    changes, spoken = np.diff(active, prepend=False), (speaking == active).all(axis=0)
    numbers, spans = changes.cumsum(axis=1), []
    for start, stop in pairwise(sorted({0, *np.flatnonzero(changes.any(axis=0)), len(centres)})):
        who = np.flatnonzero(active[:, start])
        shared = tuple(who.tolist()), tuple(numbers[who, start].tolist())
        for part in shares(stop - start, int(np.ceil((stop - start) * step / LONGEST))):
            first, last = (int(start + each) for each in part)
            pauses = tuple((first + np.flatnonzero(paused[first:last])).tolist())
            spans.append(Span(first, last, *shared, int(spoken[first:last].sum()), pauses))
    return spans


def in_rounds(spans: list[Span], framing: Framing, seconds: float = ROUND) -> list[list[Span]]:
    rounds: list[list[Span]] = []
    for span in spans:
        if not rounds or (span.last - rounds[-1][0].first) * framing.hop > seconds * framing.rate:
            rounds.append([])
        rounds[-1].append(span)
    return rounds


def samples_under(first: int, last: int, framing: Framing) -> tuple[int, int]:
    """Where those frames start and stop, which may be outside the recording."""
    return (first + 1) * framing.hop - framing.frame, last * framing.hop
