"""Naming a stream's columns as they go."""

import numpy as np

from ..naming import Listener, Named, Voices

INTERVAL = 2.0
"""Seconds between changes of mind. Names are worked out only when they are asked for."""


class Names:
    def __init__(self, voices: Voices | None, rate: int, most: int) -> None:
        self._listener, self._rate, self._most = Listener(voices, most, rate, None), rate, most
        self._held: list[np.ndarray] = []
        self._named: list[Named] = []

    def hear(self, outputs: np.ndarray) -> None:
        """Take in the next (columns, samples)."""
        self._held.append(np.pad(outputs, [(0, self._most - len(outputs)), (0, 0)]))
        if sum(each.shape[1] for each in self._held) >= INTERVAL * self._rate:
            self.flush()

    def flush(self) -> None:
        if self._held:
            self._listener.hear(np.hstack(self._held))
            self._held, self._named = [], []

    def of(self, columns: int) -> list[Named]:
        if len(self._named) != columns:
            self._named = self._listener.names(range(columns))
        return self._named
