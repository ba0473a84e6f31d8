"""Built-in voices that stand for strangers. tools/build_cohort.py makes their table."""

from functools import cache
from pathlib import Path

import numpy as np

from .likeness import Query, nearest, unit
from .timbre import timbres

TABLE = Path(__file__).parents[1] / "data" / "cohort.npz"
STEP = 0.125
"""The table holds levels in whole steps of this size, about half a decibel."""
NEAREST = 10
"""How many of the cohort's best matches are averaged."""


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    """The levels of (voices, centroids), and their mean."""
    with np.load(TABLE) as stored:
        levels = stored["levels"] * np.float32(STEP)
    return levels, levels.mean(axis=(0, 1))


class Cohort:
    """The strangers, heard up to `reach` Hz."""

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self._voices = [self.timbres(levels) for levels in _table()[0]]
        self._frames = unit(np.concatenate(self._voices, axis=1))

    def timbres(self, levels: np.ndarray) -> np.ndarray:
        return timbres(levels - _table()[1], self._reach)

    def bar(self, query: Query) -> float:
        """The likeness that the nearest strangers have to an output."""
        return _best(np.array([query.likeness(voice) for voice in self._voices]))

    def appeal(self, voice: np.ndarray) -> float:
        """The likeness that this voice has to the nearest strangers."""
        each = nearest(unit(voice) @ self._frames.mT)
        return _best(each.reshape(len(self._voices), -1).mean(axis=1))


cohort = cache(Cohort)


def _best(values: np.ndarray) -> float:
    return float(np.sort(values)[-NEAREST:].mean())
