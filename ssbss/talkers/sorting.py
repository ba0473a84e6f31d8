"""Telling people from music and from the babble of a crowd, by what comes from their place."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ssdb import Framing

from . import activity, timbre
from .pauses import SHARE

HELD = 0.45
"""How like itself a spectrum stays over 160 ms. Notes are above this, and speech is below."""
STRUCK = 0.62
"""How like itself the level stays over 64 ms, with `VOICED` added. Drums, claps and keys are below
this. Speech is above, even if it is whispered or clipped."""
VOICED = 0.2
"""For sound that has a pitch."""
DIES = 9.0
"""Decibels that a clap or a knock falls in 96 ms, at the least. A curt word falls less."""
FEW = 94
"""Frames, 3 s. A talker with fewer may have only curt words, which begin as sharply as claps."""
STANDS_OUT = 0.48
"""A talker's usual share of a syllable, at the least, with `LIFT` added. Babble neither has the
room to itself nor makes it louder; a talker may fail in one of these, but not in both."""
LIFT = 0.03
"""For each decibel by which those syllables are above the pauses."""

_HARMONICS = slice(8, 200)
"""125 Hz to 3 kHz."""


def sorted_out(
    shares: np.ndarray, mass: np.ndarray, power: np.ndarray, framing: Framing
) -> tuple[np.ndarray, np.ndarray]:
    """Which places of (frames, places) shares are talkers, and which are music.

    `mass` is each frame's mean vote, and `power` its spectrum.
    """
    present = activity.presence(shares, mass)
    ripple = ripple_of(power)
    ripple -= mass @ ripple / mass.sum()  # That of the room, or of a hum.
    is_held = _mean(held(ripple), present**4) >= HELD
    levels = 10 * np.log10(uniform_filter1d(power[:, 8:256], 5, axis=0).clip(1e-12)).mean(axis=1)
    lift = _mean(levels - np.quantile(levels, SHARE), present**3)
    usual = (present**3).sum(axis=0) / ((present**2).sum(axis=0) + 1e-9)
    stands_out = usual + LIFT * lift > STANDS_OUT
    is_struck = lasting(shares * mass[:, None], present**4, power, framing, STRUCK) < STRUCK
    music = is_held | (stands_out & is_struck & ~_are_words(shares * mass[:, None], present, power))
    return stands_out & ~music, music


def _are_words(votes: np.ndarray, present: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Whether each place has a few sounds that go on. That shows only while the others rest."""
    energy, sounding = power[:, 8:256].sum(axis=1) + 1e-12, present > activity.BEGINS
    weights = votes**2 * energy[:, None] / energy.max()
    company = sounding.sum(axis=1, keepdims=True) > sounding
    is_alone = (weights * company).sum(axis=0) < 0.1 * weights.sum(axis=0)
    fall = _mean(10 * np.log10(energy / np.roll(energy, -3)), weights)
    return is_alone & (fall < DIES) & (sounding.sum(axis=0) < FEW)


def lasting(
    votes: np.ndarray, weights: np.ndarray, power: np.ndarray, framing: Framing, enough: float
) -> np.ndarray:
    """What `STRUCK` measures, for (frames, sources) votes. Pitch is sought only if it matters."""
    alike = (votes * np.roll(votes, 2, axis=0)).sum(axis=0) / ((votes**2).sum(axis=0) + 1e-9)
    if (alike < enough).any():
        alike += VOICED * _mean(
            timbre.measure(power, framing.rate / framing.frame)[1].sum(axis=1), weights
        )
    return alike


def ripple_of(power: np.ndarray) -> np.ndarray:
    """Each frame's harmonics, without its envelope."""
    heard = power[:, _HARMONICS]
    logs = np.log(heard + (1e-3 * heard.mean(axis=1, keepdims=True) + 1e-20))
    return logs - uniform_filter1d(logs, 15)


def held(ripple: np.ndarray) -> np.ndarray:
    """For each frame, the correlation with the one 160 ms later."""
    units = ripple / (np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-9)
    return (units * np.roll(units, -5, axis=0)).sum(axis=1)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values @ weights / (weights.sum(axis=0) + 1e-9)
