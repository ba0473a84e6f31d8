"""A voice, and whether two are one person's: within a recording, or from one to another.

A voice is the sum, for each sound, of how its frames depart from the usual (see `timbre`). Within
a recording it is judged by a few traits, which are the sum of offsets for the recording, the person
and the place, and of noise that averages out. Across recordings all of it counts, as a print.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import starmap, zip_longest
from math import log1p
from operator import add

import numpy as np
from scipy.ndimage import convolve1d, grey_closing

from ssdb import Framing

from . import timbre
from .timbre import SPACING, Model, models, unit

TRAITS = 64

_HUM_BINS = 32
_HOLE = 3.5
"""Nepers below its surroundings, 15 dB."""
_FREEDOM = 30
"""Of the Student distribution of the traits: a voice can be unusual in all of them at once."""
_MANNER = 0.1
"""How a person varies, relative to how people do. The short clips fitted cannot show it."""
_TRUST = 0.47
"""The traits are less independent than the model takes them to be."""
_COMMON = 0.4
"""The share of what all sounds have in common that a print leaves out: it may be the room's."""
_RARE = 0.3
"""A sound counts less once it is this much rarer than usual."""
_EVENNESS = 0.75
"""At 1, a print would not depend on how often each sound is made."""


def features(power: np.ndarray, framing: Framing) -> np.ndarray:
    """What each frame of (frames, bins) adds to a voice."""
    added, sounding = np.zeros((len(power), _edges()[-1]), np.float32), power.any(axis=1)
    if sounding.any():
        power = _without_hum(power)[sounding]
        levels, pitch = timbre.measure(power, framing.rate / framing.frame)
        # Codecs zero weak upper bands for moments, and the logarithm makes much of those holes.
        upper = levels[:, timbre.REACHES[0] :]
        np.maximum(upper, grey_closing(upper, size=(9, 5)) - _HOLE, out=upper)
        seconds = timbre.speaking(levels) * np.float32(framing.hop / framing.rate)
        added[sounding] = features_of(levels, pitch, seconds)
    return added


def features_of(
    levels: np.ndarray, pitch: np.ndarray, seconds: np.ndarray, trust: np.ndarray | None = None
) -> np.ndarray:
    """At each reach that was heard, each frame's seconds by sound, and then its departures.

    `trust` says for each level, from 0 to 1, how surely it is this talker's.
    """
    trust = np.ones_like(levels) if trust is None else trust
    added, parts = np.zeros((len(levels), _edges()[-1]), np.float32), list[np.ndarray]()
    if seconds.any():
        heard = timbre.bands_heard(levels, seconds)
        for model in models()[: timbre.reaches(heard)]:
            parts += timbre.described(levels, pitch, seconds, trust[:, :heard], model)
        found = np.hstack(parts)
        added[:, : found.shape[1]] = found
    return added


def measure_centroids(spectra: np.ndarray, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    """As `timbre.measure`, for longer frames: their harmonics are first made as broad."""
    spacing = framing.rate / framing.frame
    step, spectra = max(1, round(SPACING / spacing)), spectra[:, : round(8000 / spacing) + 1]
    blurred = convolve1d(spectra, np.bartlett(2 * step + 1)[1:-1], mode="nearest")
    return timbre.measure(np.ascontiguousarray(blurred[:, ::step]), step * spacing)


@dataclass(frozen=True, eq=False)
class Voice:
    """Sums over frames, so that voices add."""

    sums: np.ndarray
    """(reaches, 1 + TRAITS): seconds and traits."""
    by_sound: tuple[np.ndarray, ...] = ()
    """For each reach that was heard, (sounds, 1 + departures). Only prints need these."""

    @classmethod
    def of(cls, features: np.ndarray, weights: np.ndarray) -> "Voice":
        """`weights`, from 0 to 1, say how much each frame is this talker's alone."""
        edges, sums, by_sound = _edges(), np.zeros((len(models()), 1 + TRAITS)), []
        for reach, model in enumerate(models()):
            start, middle, stop = edges[2 * reach : 2 * reach + 3]
            shares = features[:, start:middle] * weights.astype(np.float32)[:, None]
            if shares.any():
                by_sound.append(own := summed(shares, features[:, middle:stop]))
                seconds = sums[reach, 0] = own[:, 0].sum()
                traits = (model.kinds @ own).ravel() @ model.projection
                sums[reach, 1:] = traits - seconds * model.mean
        return cls(sums, tuple(by_sound))

    def __add__(self, other: "Voice") -> "Voice":
        both = zip_longest(self.by_sound, other.by_sound, fillvalue=0)
        return Voice(self.sums + other.sums, tuple(starmap(add, both)))

    @cached_property
    def seconds(self) -> float:
        """Of speech above the noise: pauses do not count."""
        return float(self.sums[0, 0])

    @property
    def reaches(self) -> int:
        """How many of them were mostly heard. An empty voice has none."""
        return len(self._estimates)

    def print(self, reach: int) -> np.ndarray:
        """Of unit length. One person's are alike, in any room."""
        model = models()[reach]
        return print_of(rough_print(self.by_sound[reach], model), model)

    @cached_property
    def _estimates(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each reach that was mostly heard, the mean traits and their variance."""
        return [
            (sums[1:] / sums[0], lasting + 1 / sums[0])
            for sums, lasting in zip(self.sums, _lasting(), strict=True)
            if sums[0] > max(self.seconds / 2, 1e-6)
        ]


def summed(shares: np.ndarray, departures: np.ndarray) -> np.ndarray:
    """(sounds, 1 + departures) from what `timbre.described` gives."""
    return np.column_stack([shares.sum(axis=0), shares.T @ departures])


def rough_print(sums: np.ndarray, model: Model) -> np.ndarray:
    """Each sound's mean departure, weighted by how well it is known."""
    sums = sums / sums[:, 0].sum()
    shares, departures, usual = sums[:, :1], sums[:, 1:], model.shares[:, None]
    spectrum = slice(model.shapes.shape[1])
    departures[:, spectrum] -= _COMMON * shares * departures[:, spectrum].sum(axis=0)
    return (departures / (shares / usual + _RARE) ** _EVENNESS / np.sqrt(usual)).ravel()


def print_of(rough: np.ndarray, model: Model) -> np.ndarray:
    """Less what all people share, and most of what rooms do."""
    rough = rough - model.centre
    return unit(rough - rough @ model.rooms.T @ model.rooms)


def same_voice(first: Voice, second: Voice) -> float:
    """The log likelihood ratio of one person against two in a recording; 0 if one is empty."""
    reach = min(first.reaches, second.reaches) - 1
    if reach < 0:
        return 0.0
    (x, x_variance), (y, y_variance) = first._estimates[reach], second._estimates[reach]
    model = models()[reach]
    squares, product = x * x * y_variance + y * y * x_variance, 2 * x * y

    def surprise(shared: np.ndarray) -> float:
        """Twice the negative log density of both means, given their covariance."""
        determinant = x_variance * y_variance - shared * shared
        distance = (squares - shared * product) @ (1 / determinant)
        return np.log(determinant).sum() + (_FREEDOM + 2 * TRAITS) * log1p(distance / _FREEDOM)

    two, one = surprise(model.recording), surprise(model.recording + model.person)
    return float(_TRUST * (two - one) / 2)


@cache
def _edges() -> list[int]:
    """Where each part of a frame's features starts."""
    sizes = [(len(m.shares), len(m.centre) // len(m.shares)) for m in models()]
    return [0, *np.cumsum(sizes).tolist()]


@cache
def _lasting() -> list[np.ndarray]:
    """At each reach, the variance of the traits that is left however long a piece is."""
    return [(m.recording + (1 + _MANNER) * m.person + m.place).astype(float) for m in models()]


def _without_hum(power: np.ndarray) -> np.ndarray:
    """A tone that never wavers would make all voices alike. It is turned down to its neighbours."""
    least, usual = np.quantile(power[:, :_HUM_BINS], [0.1, 0.5], axis=0)
    clear = np.flatnonzero(least <= 0.6 * usual)
    if len(clear) in (0, len(usual)):
        return power
    wanted, power = np.interp(np.arange(len(usual)), clear, usual[clear]), power.copy()
    power[:, :_HUM_BINS] *= np.minimum(1, wanted / (usual + 1e-30))
    return power
