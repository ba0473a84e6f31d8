"""Spectra reduced to what tells voices apart and survives a room."""

from functools import cache, lru_cache

import numpy as np

from ssdb import Framing

MILLISECONDS = 128
BANDS = 96
SPACING = 78.0
"""Hz between bands. The scale is linear because high resonances are the most personal ones."""

_CENTRES = 40 + SPACING * np.arange(1, BANDS + 1)
_PASSBAND = 0.955
"""The share of the band below half the sample rate that a resampler leaves alone."""
_TELEPHONE = int(np.searchsorted(_CENTRES, 3500))
_CLIFF = 10**3.5
"""No voice falls this much from below 3.5 kHz to above 5 kHz: its band was cut."""
_FLOOR = 1e-10


def pooled(power: np.ndarray, framing: Framing) -> np.ndarray:
    """(..., bins) to (..., BANDS), which averages out most of a room's fine ripple."""
    bank = _bank(framing)
    bands = power[..., : len(bank)] @ bank
    return bands + (_FLOOR * bands.max(axis=-1, keepdims=True) + 1e-35)


def filled(bands: np.ndarray, rate: int) -> int:
    """How many of the bands of some frames hold sound."""
    count = int(np.searchsorted(_CENTRES + SPACING, _PASSBAND * rate / 2, "right"))
    levels = np.log(bands[:, :count]).mean(axis=0)
    upper = levels[_CENTRES[:count] > 5000]
    if upper.size and levels[_TELEPHONE // 2 : _TELEPHONE].mean() - upper.mean() > np.log(_CLIFF):
        return _TELEPHONE
    return count if upper.size else min(count, _TELEPHONE)


def timbres(bands: np.ndarray) -> np.ndarray:
    """Bands with their resonances brought out, and their level, tilt and harmonics played down."""
    return np.exp(np.log(bands) @ _lifters(bands.shape[-1])[0])


def colouring(misfit: np.ndarray) -> np.ndarray:
    """The smooth part of a lasting log misfit, which a microphone or a head may have caused."""
    return misfit @ _lifters(misfit.shape[-1])[1]


@lru_cache(maxsize=16)
def _bank(framing: Framing) -> np.ndarray:
    spacing = framing.rate / framing.frame
    hertz = np.arange(framing.bins) * spacing
    hertz = hertz[hertz < _CENTRES[-1] + SPACING]
    weights = np.maximum(0, 1 - abs(hertz[:, None] - _CENTRES) / max(SPACING, spacing))
    return (weights / np.maximum(weights.sum(axis=0), 1e-6)).astype(np.float32)


@cache
def _lifters(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of `timbres` and `colouring`, which weigh a log spectrum's cosine terms."""
    from scipy.fft import dct

    cosines = dct(np.eye(count), norm="ortho", axis=0)[1:]
    order = np.arange(1, count) * BANDS / count
    sharpen = 0.7 * ((order + 4) / 16) ** 0.4 / (1 + (order / 60) ** 8)
    smooth = 0.85 / (1 + (order / 3.5) ** 4)
    first, second = ((cosines.T * gain @ cosines).astype(np.float32) for gain in (sharpen, smooth))
    return first, second
