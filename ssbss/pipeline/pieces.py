"""What the driver gives out, whichever way a recording is solved."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ssdb import Framing
from ssdb.devices import Array

from ..recording.recording import Recording
from ..talkers.turns import Turn


@dataclass(frozen=True)
class Stretch:
    """How one part of a recording was separated. Arrays have a row for each of `tracks`."""

    start: int
    tracks: tuple[int, ...]
    """The others are silent."""
    filters: Array
    """(rows, mics, bins), from the normalised microphones to each track's reference."""
    seconds: np.ndarray
    """The centre of each frame."""
    variances: Array
    """(rows, frames, bins)."""
    matches: Array | None
    """(rows, frames, bands)."""
    objective: Array
    """(iterations,)."""


@dataclass(frozen=True)
class Piece:
    """The next samples of every track, at the input's level."""

    sources: np.ndarray
    """(tracks, samples)."""
    images: np.ndarray | None
    """If asked for, (mics, tracks, samples)."""
    references: tuple[int, ...]
    """The microphone of each track. It is settled before the track's talker is first heard."""
    stretches: list[Stretch]
    """Those solved since the last piece."""
    turns: tuple[Turn, ...] = ()
    """In the last piece, those of the whole recording."""
    uncleaned: np.ndarray | None = None
    """If the sources are cleaned, what they were before."""


class Job(Protocol):
    """A recording, and a way to separate it."""

    @property
    def recording(self) -> Recording: ...

    @property
    def framing(self) -> Framing:
        """That of its stretches."""

    @property
    def tracks(self) -> int: ...

    @property
    def labels(self) -> tuple[str, ...]:
        """For each track, if they came with the turns."""

    @property
    def music(self) -> tuple[int, ...]:
        """The tracks that may hold the music that listening heard."""

    def pieces(self) -> Iterator[Piece]:
        """In order, and in flat memory."""


@dataclass(frozen=True)
class Solved:
    """A `Job` that is done already, as only a clip's can be."""

    recording: Recording
    framing: Framing
    done: tuple[Piece, ...]
    tracks: int
    labels: tuple[str, ...] = ()
    music: tuple[int, ...] = ()

    def pieces(self) -> Iterator[Piece]:
        return iter(self.done)
