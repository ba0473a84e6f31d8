"""Telling people from music and from the babble of a crowd: by their place, or by their track."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..spatial import angular
from . import activity
from .cells import cells_of, framing_at

HELD = 0.45
"""How like itself a spectrum stays over 160 ms. Notes are above this, and speech is below."""
STANDS_OUT = 0.48
"""A talker's usual share of a syllable, at the least, with `LIFT` added. Babble neither has the
room to itself nor makes it louder; a talker may fail in one of these, but not in both."""
LIFT = 0.03
"""For each decibel by which those syllables are above the quiet ones."""
SURELY = 5
"""Seconds. In fewer, a level voice in an echoing room can pass for music."""

_EXCERPT = 3
"""Seconds."""
_EXCERPTS = 6
_FAINT = 0.03
"""An excerpt with less than this share of the loudest one's energy may be only leakage."""
_LAG = 5
_HARMONICS = slice(8, 200)
"""125 Hz to 3 kHz."""


def sorted_out(
    found: angular.Classes, mass: np.ndarray, power: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which classes are talkers, and which are music.

    `mass` is each frame's mean vote, and `power` its spectrum.
    """
    present = activity.presence(found.shares, mass)
    ripple = _ripple(power)
    ripple -= mass @ ripple / mass.sum()  # That of the room, or of a hum.
    held = _held(ripple) @ present**4 / ((present**4).sum(axis=0) + 1e-9)
    usual = (present**3).sum(axis=0) / ((present**2).sum(axis=0) + 1e-9)
    levels = 10 * np.log10(uniform_filter1d(power[:, 8:256], 5, axis=0).clip(1e-12)).mean(axis=1)
    lift = (levels - np.quantile(levels, 0.1)) @ present**3 / ((present**3).sum(axis=0) + 1e-9)
    return (held < HELD) & (usual + LIFT * lift > STANDS_OUT), held >= HELD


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

    def is_music(self, track: int) -> bool:
        kept = self._excerpts[track]
        least = _FAINT * max((energy for _, energy, _ in kept), default=0)
        return is_music([sound for _, energy, sound in kept if energy >= least], self._rate)


def is_music(excerpts: Sequence[np.ndarray], rate: int) -> bool:
    """Whether each of these excerpts of one separated source holds notes, and they are enough."""
    if sum(map(len, excerpts)) < SURELY * rate:
        return False
    for sound in excerpts:
        heard = cells_of(sound[None] / (abs(sound).max() + 1e-30), framing_at(rate)).power
        weights = heard.sum(axis=1) ** 0.25
        if _held(_ripple(heard)) @ weights <= HELD * weights.sum():
            return False
    return True


def _ripple(power: np.ndarray) -> np.ndarray:
    """Each frame's harmonics, without its envelope."""
    heard = power[:, _HARMONICS]
    logs = np.log(heard + (1e-3 * heard.mean(axis=1, keepdims=True) + 1e-20))
    return logs - uniform_filter1d(logs, 15)


def _held(ripple: np.ndarray) -> np.ndarray:
    """For each frame, the correlation with one a little later."""
    units = ripple / (np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-9)
    return (units * np.roll(units, -_LAG, axis=0)).sum(axis=1)
