"""What a chunk's pauses show of its noise. In a crowd, even they have cells that vote.

`mass` is the mean vote of each frame's cells.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

SHARE = 0.1
"""Of the frames, which are taken for pauses."""
MARGIN = 2.0
"""Babble swells and fades, so more than its mean power is taken off."""
STOLEN = 1.5
"""The same, for the votes that a place wins from it."""

_LEAST_LEFT = 0.1
_SHORTEST = 14
"""Frames."""


def pauses_in(mass: np.ndarray) -> np.ndarray:
    """Whether each frame is in one."""
    near = uniform_filter1d(mass, _SHORTEST)
    return near <= np.quantile(near, SHARE)


def without_noise(power: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(frames, bins). Left in, noise makes all faint voices alike."""
    return np.maximum(power - MARGIN * power[pauses_in(mass)].mean(axis=0), _LEAST_LEFT * power)


def beyond_noise(shares: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(frames, places). A faint talker's place is learned with noise in it, and then wins some."""
    stolen = (shares * mass[:, None])[pauses_in(mass)].mean(axis=0)
    return (shares - STOLEN * stolen / (uniform_filter1d(mass, 7)[:, None] + 1e-9)).clip(0)
