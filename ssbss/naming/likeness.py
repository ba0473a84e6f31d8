"""How closely a voice's centroids match some frames. Timbres are (views, frames, bands)."""

import numpy as np

from .sample import Speech

_VIEW_WEIGHTS = np.array([0.7, 0.3], np.float32)
_SLACK = 0.15
"""Keeps one perfect match from outweighing all other frames."""
_FOCUS = 40
"""The sharpness of the soft maximum, which lets centroids that nearly win count too."""


class Query:
    """One output's timbres, compared by cosines that weigh each band by its trust."""

    def __init__(self, timbres: np.ndarray, speech: Speech) -> None:
        roots = np.sqrt(speech.trust).transpose(1, 0, 2)
        self._frames = (roots * unit(roots * timbres)).mT.copy()
        self._trust = (roots**2).mT.copy()
        self._weights = speech.weights

    def likeness(self, voice: np.ndarray) -> float:
        lengths = np.sqrt(voice**2 @ self._trust + 1e-12)
        return float(nearest(voice @ self._frames / lengths) @ self._weights)


def unit(timbres: np.ndarray) -> np.ndarray:
    return timbres / (np.linalg.norm(timbres, axis=-1, keepdims=True) + 1e-6)


def nearest(cosines: np.ndarray) -> np.ndarray:
    """Each frame's likeness, from (views, centroids, frames). Each view has its own matches."""
    best = np.log(np.exp(_FOCUS * cosines).sum(axis=1)) / _FOCUS
    return _VIEW_WEIGHTS @ -np.log(1 + _SLACK - np.minimum(best, 1))
