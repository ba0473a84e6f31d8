"""The recent part of a signal that arrives in blocks."""

import numpy as np


class SampleBuffer:
    """(channels, samples), addressed by position in the whole signal."""

    def __init__(self, start: int = 0) -> None:
        self._blocks: list[np.ndarray] = []
        self.start = self.stop = start

    def append(self, block: np.ndarray) -> None:
        self._blocks.append(block)
        self.stop += block.shape[1]

    def take(self, start: int, stop: int) -> np.ndarray:
        """A view of what is held between those positions."""
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks, axis=1)]
        return self._blocks[0][:, max(start - self.start, 0) : max(stop - self.start, 0)]

    def padded(self, start: int, stop: int) -> np.ndarray:
        """A copy, with zeros before the signal's start and after what is held."""
        held = self.take(start, stop)
        whole = np.zeros((len(held), stop - start), held.dtype)
        whole[:, max(-start, 0) :][:, : held.shape[1]] = held
        return whole

    def forget(self, before: int) -> None:
        if before > self.start:
            self._blocks, self.start = [self.take(before, self.stop)], before
