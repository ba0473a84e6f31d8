"""Telling music from speech once it is separated, which is surer than by its place."""

from collections.abc import Sequence

import numpy as np

from .cells import Votes, cells_of, framing_at
from .sorting import HELD, held, lasting, ripple_of

SURELY = 5
"""Seconds. In fewer, a level voice in an echoing room can pass for music."""
BEATS = 0.8
"""As `sorting.STRUCK`, for a track. Its votes are squared, so that leakage counts little."""

_EXCERPT = 3
"""Seconds."""
_EXCERPTS = 6
_FAINT = 0.03
"""An excerpt with less than this share of the loudest one's energy may be only leakage."""


class Audition:
    """Samples separated tracks, in bounded memory, to say which hold no speech at all."""

    def __init__(self, rate: int, tracks: int) -> None:
        self._rate, self._heard = rate, 0
        self._excerpts: list[list[tuple[float, float, np.ndarray]]] = [[] for _ in range(tracks)]

    def hear(self, tracks: np.ndarray) -> None:
        """Take in the next (tracks, samples). Louder excerpts are likelier to be kept."""
        for part in np.array_split(tracks, max(1, tracks.shape[1] // (_EXCERPT * self._rate)), 1):
            self._heard += 1
            draw = self._heard * 0.618034 % 1
            for kept, sound in zip(self._excerpts, part, strict=True):
                energy = float(np.square(sound[::7], dtype=np.float64).sum())
                if energy and (len(kept) < _EXCERPTS or energy / draw > kept[-1][0]):
                    kept.append((energy / draw, energy, sound.copy()))
                    kept[:] = sorted(kept, key=lambda each: -each[0])[:_EXCERPTS]

    def musicality(self, track: int, beats: bool) -> float:
        kept = self._excerpts[track]
        least = _FAINT * max((energy for _, energy, _ in kept), default=0)
        return musicality([each for _, energy, each in kept if energy >= least], self._rate, beats)


def musicality(excerpts: Sequence[np.ndarray], rate: int, beats: bool = False) -> float:
    """Above 0 if each of these excerpts of one source holds notes, and they are enough.

    Beats count too if asked for. A whisper can pass for them, so ask only if music was heard.
    """
    if sum(map(len, excerpts)) < SURELY * rate:
        return -1.0
    return min(_musicality(each, rate, beats) for each in excerpts)


def _musicality(sound: np.ndarray, rate: int, beats: bool) -> float:
    framing = framing_at(rate)
    if not (heard := cells_of(sound[None] / (abs(sound).max() + 1e-30), framing).power).any():
        return -1.0
    notes = np.average(held(ripple_of(heard)), weights=heard.sum(axis=1) ** 0.25) - HELD
    if not beats:
        return float(notes)
    votes = Votes.of(heard, framing).direct.mean(axis=1, keepdims=True) ** 2
    return float(max(notes, BEATS - lasting(votes, votes, heard, framing, BEATS)[0]))
