"""What a chunk's pauses show of its noise. In a crowd, even they have cells that vote.

`mass` is the mean vote of each frame's cells.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

SHARE = 0.1
"""Of the frames, which are taken for pauses."""
MARGIN = 2.0
"""Babble swells and fades, so more than its mean is taken off."""

_SHORTEST = 14
"""Frames."""


def pauses_in(mass: np.ndarray) -> np.ndarray:
    """Whether each frame is in one."""
    near = uniform_filter1d(mass, _SHORTEST)
    return near <= np.quantile(near, SHARE)


def beyond_noise(shares: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(frames, places). A faint talker's place is learned with noise in it, and then wins some."""
    # Where people never pause, the quietest frames are still theirs, and not the background's.
    pauses = pauses_in(mass)
    claims = shares[pauses] * mass[pauses, None]
    stolen = claims.mean(axis=0) * (1 - claims.sum() / (mass[pauses].sum() + 1e-9)) ** 2
    return (shares - MARGIN * stolen / (uniform_filter1d(mass, 7)[:, None] + 1e-9)).clip(0)
