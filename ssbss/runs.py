"""Runs of true flags."""

import numpy as np


def runs_of(flags: np.ndarray) -> np.ndarray:
    """(runs, 2) positions at which each starts and stops."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
