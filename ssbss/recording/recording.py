"""A recording that has been checked, and can be read again and again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ssdb.threads import cores

from .buffer import SampleBuffer
from .channels import Channels

if TYPE_CHECKING:
    from .clocks import Device

_MOST_THREADS = 4
_MOST_WORK = 1_600_000
"""The rate times the square of the microphones, over all threads."""


@dataclass(frozen=True)
class Recording:
    channels: Channels
    samples: int
    rate: int
    blocks: Callable[[], Iterable[np.ndarray]]
    """Each call reads it from the start, as (samples, channels)."""
    name: str | None = None
    """What a file of turns would call it."""
    notes: tuple[str, ...] = ()
    devices: tuple["Device", ...] = ()

    @property
    def mics(self) -> int:
        return len(self.channels.used)

    @property
    def seconds(self) -> float:
        return self.samples / self.rate

    @property
    def threads(self) -> int:
        """How many parts of it to work on at once. Each adds to the memory."""
        return max(1, min(cores(), _MOST_THREADS, _MOST_WORK // (self.mics**2 * self.rate)))

    def normalised(self) -> Iterator[np.ndarray]:
        """Blocks of (mics, samples), with zeros where a microphone is out."""
        start = 0
        for block in self.blocks():
            rows = self.channels.normalised(block)
            if self.channels.outages:
                rows *= self.channels.working(start, start + len(block))
            start += len(block)
            yield rows

    def patched(self, rows: np.ndarray, start: int) -> np.ndarray:
        """With the first working microphone standing in for any that is out."""
        if not self.channels.outages:
            return rows
        working = self.channels.working(start, start + rows.shape[1])
        return np.where(working, rows, np.take_along_axis(rows, working.argmax(axis=0)[None], 0))

    def excerpts(self, spans: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
        """The normalised samples of each span, with zeros past the ends. Starts must not fall."""
        buffer, blocks = SampleBuffer(), iter(self.blocks())
        for start, stop in spans:
            while buffer.stop < min(stop, self.samples):
                if buffer.stop + len(block := next(blocks)) <= start:
                    buffer = SampleBuffer(buffer.stop + len(block))
                else:
                    buffer.append(self.channels.normalised(block))
            buffer.forget(start)
            yield self.patched(buffer.padded(start, stop), start)
