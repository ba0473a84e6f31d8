"""Frames as the voice model hears them: which sound each is, and how it departs from the usual.

A background mixture says what is being said. What is left of the spectrum and the pitch says who
says it. tools/build_voice_model.py fits the table.
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.ndimage import uniform_filter1d
from scipy.special import softmax

TABLE = Path(__file__).parents[1] / "data" / "voice.npz"
EDGES = np.geomspace(8060, 15_600, 74) - 8000
"""Of the triangular bands, in Hz. Nearly even, because high resonances are the most personal."""
REACHES = (20, 37, 72)
"""Bands that each model hears: up to 1.7, 3.4 and 7.6 kHz."""
SPACING = 15.625
"""Hz between the bins of a frame of 64 ms."""
FOCUS = 17.0
"""How sharply a frame goes to the sound whose shape is nearest."""

_PITCHES = np.geomspace(60, 420, 96)
_REGISTERS = np.linspace(np.log(70), np.log(330), 12)
"""Pitch is counted in these, because a mean would be spoilt by each wrong octave."""
_PITCH = 0.3
"""Its weight against the spectrum's."""
_CEPSTRA = 0.61
"""For each band."""
_SLOPE, _FINEST = 0.7, 34
"""Cosine terms are raised by this power of their order, and fade above that order."""
_SMOOTH = 4
"""The order below which they are the kind of colouring that a microphone or a head causes."""
_LARGE = 1.2
"""A lasting colouring of this size, about 5 dB, is as likely the microphone's as the voice's."""
_LASTING = 0.3
"""The share of the mean spectrum that is left out in telling which sound a frame is."""
_CLIFF, _CLIFF_BANDS = np.log(100), 3
"""No voice falls this much, for good, within so many bands: its band was cut."""
_LOWEST_CLIFF = 33
_ENOUGH = 0.85
"""The share of a reach's bands that must hold sound."""


class Model(NamedTuple):
    """What is fitted for one reach. Variances are relative to that of one second of speech."""

    usual: np.ndarray  # (bands,): the mean levels of speech
    shapes: np.ndarray  # (sounds, cepstra): of unit length
    sounds: np.ndarray  # (sounds, bands + registers): the mean levels and pitch of each
    shares: np.ndarray  # (sounds,): how common each is
    # For comparing pieces of one recording:
    kinds: np.ndarray  # (kinds, sounds): the broad kinds of sound
    projection: np.ndarray  # (kinds * (1 + departures), traits)
    mean: np.ndarray  # (traits,)
    recording: np.ndarray  # (traits,): the variance of what all voices in a recording share
    person: np.ndarray  # (traits,)
    place: np.ndarray  # (traits,)
    # For knowing a voice in another:
    centre: np.ndarray  # (sounds * departures,): the mean print
    rooms: np.ndarray  # (directions, sounds * departures): in which rooms move a print
    strangers: np.ndarray  # (people, sounds * departures): their prints


@cache
def models() -> list[Model]:
    """One for each of `REACHES`. Large arrays are stored as bytes, with a step for each row."""
    with np.load(TABLE) as stored:

        def array(name: str) -> np.ndarray:
            return stored[name].astype(np.float32) * stored.get(f"{name}-steps", 1)

        return [Model(*(array(f"{name}{reach}") for name in Model._fields)) for reach in REACHES]


def measure(power: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's log power in the bands, and its pitch by register."""
    bank, comb, registers = _filters(spacing, power.shape[-1])
    bands = power @ bank
    levels = np.log(bands + 1e-9 * bands.max(axis=-1, keepdims=True) + 1e-30)

    # Compressed and with its envelope removed, the spectrum of a voiced frame is a comb.
    ripple = np.sqrt(np.sqrt(power[..., : len(comb)]))
    ripple -= uniform_filter1d(ripple, 21)
    fits = unit(ripple) @ comb
    voiced = np.clip(fits.max(axis=-1, keepdims=True) / 0.3 - 1, 0, 1)
    return levels, voiced * registers[fits.argmax(axis=-1)]


def speaking(levels: np.ndarray) -> np.ndarray:
    """How surely each frame is above the noise. None may be digital silence."""
    # Speech need stand out in only some of eight broad bands, so the noise may have any colour.
    coarse = np.exp(levels[:, :32] - levels.max()).reshape(len(levels), 8, -1).mean(axis=2)
    floor = np.percentile(coarse, 10, axis=0) + 1e-12 * coarse.mean()
    return np.clip(np.log((coarse / floor).mean(axis=1) + 1e-9) - 1, 0, 1).astype(np.float32)


def bands_heard(levels: np.ndarray, weights: np.ndarray) -> int:
    """How many of the bands were not cut off by the sample rate, a resampler or a codec."""
    lasting = weights @ levels / weights.sum()
    loudest_above = np.maximum.accumulate(lasting[::-1])[::-1]
    falls = lasting[:-_CLIFF_BANDS] - loudest_above[_CLIFF_BANDS:]
    # Low down, a loud vowel may fall as steeply, but not to nothing.
    falls[:_LOWEST_CLIFF] /= 2
    return int(min(np.flatnonzero(falls > _CLIFF), default=len(lasting) - 1)) + 1


def reaches(heard: int) -> int:
    """How many of the models so many bands will do for."""
    return max(1, sum(heard >= _ENOUGH * reach for reach in REACHES))


def centred(levels: np.ndarray, weights: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Levels less the usual ones, and less a colouring that is too large for a voice."""
    levels = levels - usual
    colouring = weights @ levels / weights.sum() @ _lifters(len(usual))[1]
    size = np.mean(colouring**2)
    return levels - colouring * size / (size + _LARGE**2)


def shapes_of(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cepstra of `centred` levels, of unit length."""
    cepstra = levels @ _lifters(levels.shape[1])[0]
    return unit(cepstra - _LASTING * (weights @ cepstra) / weights.sum())


def described(
    levels: np.ndarray, pitch: np.ndarray, weights: np.ndarray, trust: np.ndarray, model: Model
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's weight shared out among the sounds, and how it departs from them.

    `trust` is from 0 to 1 for each level, and may leave out the top bands: those were cut off.
    """
    reach = len(model.usual)
    trust = trust[:, :reach]
    missing = [(0, 0), (0, reach - trust.shape[1])]
    levels = centred(levels[:, : trust.shape[1]], weights, model.usual[: trust.shape[1]])
    levels, trust = np.pad(levels, missing, "edge"), np.pad(trust, missing)
    shares = softmax(FOCUS * shapes_of(levels, weights) @ model.shapes.T, axis=1)
    left = np.hstack([levels, pitch]) - shares @ model.sounds
    left[:, :reach] -= np.average(left[:, :reach], 1, trust + 1e-9, keepdims=True)
    cepstra = (trust * left[:, :reach]) @ _lifters(reach)[0]
    # Otherwise a few odd frames would outweigh the rest.
    cepstra /= np.linalg.norm(cepstra, axis=1, keepdims=True) + 0.8
    return shares * weights[:, None], np.hstack([cepstra, _PITCH * left[:, reach:]])


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-12)


@cache
def _lifters(bands: int) -> tuple[np.ndarray, np.ndarray]:
    """From levels to cepstra with sharper peaks, and to smooth levels. Both drop the mean."""
    cosines = dct(np.eye(bands), norm="ortho", axis=0)[1:].T
    order = np.arange(1, bands) * REACHES[-1] / bands
    sharpen = ((order + 2.25) / 12) ** _SLOPE / (1 + (order / _FINEST) ** 4)
    smooth = cosines / (1 + (order / _SMOOTH) ** 4) @ cosines.T
    cepstra = (cosines * sharpen)[:, : round(_CEPSTRA * bands)]
    return cepstra.astype(np.float32), smooth.astype(np.float32)


@lru_cache
def _filters(spacing: float, bins: int) -> tuple[np.ndarray, ...]:
    """The bands of each bin, a comb for each pitch, and each pitch's share of the registers."""
    hertz = spacing * np.arange(bins)[:, None]
    bank = np.maximum(0, 1 - abs(hertz - EDGES[1:-1]) / ((EDGES[2:] - EDGES[:-2]) / 2))
    low = hertz[hertz[:, 0] < 1400]
    harmonic = low / _PITCHES
    comb = np.cos(2 * np.pi * harmonic) * np.interp(harmonic, [0.25, 0.75], [0, 1])
    comb /= np.sqrt(np.maximum(low, 100))
    distances = (np.log(_PITCHES)[:, None] - _REGISTERS) / (_REGISTERS[1] - _REGISTERS[0])
    filters = (
        bank / np.maximum(bank.sum(axis=0), 1),
        comb / np.linalg.norm(comb, axis=0),
        np.exp(-(distances**2) / 2),
    )
    return tuple(each.astype(np.float32) for each in filters)
