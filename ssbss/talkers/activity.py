"""From a talker's share of each frame to the spans in which they speak."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from ssdb import Framing
from ssdb.framing import power

from ..runs import runs_of
from .cells import Cells, Chunker, Votes, framing_at
from .turns import Turn

BEGINS = 0.15
"""The share of a syllable that shows somebody to be speaking."""
CONTINUES = 0.04
"""The share that keeps them so."""
PAUSE = 16
"""Frames, half a second. A shorter gap does not end a turn."""
QUIET = 0.05
"""A syllable in which this share of the cells vote counts half."""

_SYLLABLE = 7
_CHUNK = 1024


def presence(shares: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(frames, talkers) shares by syllable. `mass` is the mean vote of each frame's cells."""
    claims, near = (uniform_filter1d(e, _SYLLABLE, axis=0) for e in (shares * mass[:, None], mass))
    return claims / (near[:, None] + QUIET)


def spans_of(present: np.ndarray) -> np.ndarray:
    """For one talker's presence, (spans, 2) frames at which each starts and stops."""
    runs = runs_of(present > CONTINUES)
    clear = np.append(0, np.cumsum(present > BEGINS))
    return joined(runs[clear[runs[:, 1]] > clear[runs[:, 0]]])


def joined(spans: np.ndarray, gap: int = PAUSE) -> np.ndarray:
    """In order, with those that overlap or nearly meet made one."""
    spans = spans[spans[:, 0].argsort()]
    ends = np.maximum.accumulate(spans[:, 1])
    firsts = np.flatnonzero(spans[:, 0] - np.append(-gap, ends[:-1]) >= gap)
    return np.column_stack([spans[firsts, 0], ends[np.append(firsts, len(spans))[1:] - 1]])


def turns_of(spans: Sequence[np.ndarray], framing: Framing, samples: int) -> tuple[Turn, ...]:
    """From each talker's spans, to the millisecond."""
    turns = []
    for source, own in enumerate(spans):
        edges = ((joined(own) - 0.5) * framing.hop).clip(0, samples) * 1000 // framing.rate / 1000
        turns += [Turn(start, end, source) for start, end in edges.tolist() if start < end]
    return tuple(sorted(turns))


def claims(outputs: Cells) -> np.ndarray:
    """Near 1 in the cells in which one of several separated outputs drowns the others."""
    each = power(outputs.spectra)
    return ((each / (each.sum(axis=0) + np.float32(1e-30))) ** 2) ** 2


def shares_of(claimed: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """(frames, outputs)."""
    return np.einsum("ktf,tf->tk", claimed, votes) / (votes.sum(axis=1, keepdims=True) + 1e-9)


def shares_in(outputs: Cells, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    """The shares of separated outputs, and the mass of each frame."""
    votes = Votes.of(outputs.power, framing).direct
    return shares_of(claims(outputs), votes), votes.mean(axis=1)


class TrackTurns:
    """Finds the turns of tracks that were separated without knowing them."""

    def __init__(self, rate: int, sources: int) -> None:
        self._framing = framing_at(rate)
        self._chunker, self._samples, self._frames = Chunker(self._framing, _CHUNK), 0, 0
        self._spans = [[np.empty((0, 2), int)] for _ in range(sources)]

    def hear(self, outputs: np.ndarray) -> None:
        """Take in the next (sources, samples), at about unit level."""
        self._samples += outputs.shape[1]
        for cells in self._chunker.add(outputs):
            self._add(cells)

    def turns(self) -> tuple[Turn, ...]:
        """Once everything has been heard."""
        for cells in self._chunker.rest():
            self._add(cells)
        return turns_of([np.concatenate(s) for s in self._spans], self._framing, self._samples)

    def _add(self, cells: Cells) -> None:
        present = presence(*shares_in(cells, self._framing))
        for spans, own in zip(self._spans, present.T, strict=True):
            spans.append(spans_of(own) + self._frames)
        self._frames += len(present)
