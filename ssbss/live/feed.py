"""The last few seconds of a stream, and what may be done with them."""

import numpy as np

from ..recording.buffer import SampleBuffer
from ..recording.channels import Channels, usable
from ..recording.survey import Survey

HISTORY = 8.0
"""Seconds that are learned from."""


class Feed:
    """Nothing after `now` is looked at, so it does not matter how much has arrived."""

    def __init__(self, rate: int, count: int, offered: list[int], reference: int | None) -> None:
        self.rate, self._count, self._offered, self._reference = rate, count, offered, reference
        self.buffer, self.now = SampleBuffer(), 0

    @property
    def oldest(self) -> int:
        return max(0, self.now - round(HISTORY * self.rate))

    def advance(self, now: int) -> None:
        self.now = now
        self.buffer.forget(self.oldest - self.rate)  # Frames reach back past their centres.

    def checked(self, start: int, needed: int) -> Channels:
        """The microphones, going by the samples from `start`. Too few raise `InputError`."""
        survey = Survey([self.buffer.take(start, self.now).T], self._count, self.rate)
        channels = usable(survey, self._offered, needed, self._reference)
        channels = channels.reliable(needed, self.rate, self._reference)
        return channels.fewest(needed, self._reference)

    def read(self, channels: Channels, start: int, stop: int) -> np.ndarray:
        """Normalised (mics, samples), with zeros where nothing is held or has been heard yet."""
        held = channels.normalised(self.buffer.take(start, min(stop, self.now)).T)
        if held.shape[1] == stop - start:
            return held
        before = min(max(self.buffer.start - start, 0), stop - start)
        return np.pad(held, [(0, 0), (before, stop - start - before - held.shape[1])])

    def passed(self, start: int, columns: int) -> np.ndarray:
        """(columns, samples) with the loudest channel in the first."""
        newest, held = (
            self.buffer.take(at, self.now)[self._offered] for at in (start, self.oldest)
        )
        outputs = np.zeros((columns, self.now - start), np.float32)
        outputs[0] = newest[(held.std(axis=1, dtype=float) * newest.any(axis=1)).argmax()]
        return outputs
