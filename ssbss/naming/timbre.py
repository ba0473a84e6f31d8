"""Spectra reduced to what tells voices apart and survives a room.

Levels are log powers, (..., views, BANDS). The first view is linear in frequency, because high
resonances are the most personal ones. The second is nearly logarithmic, and resolves the pitch.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from ssdb import Database, Framing

VIEWS = 2
BANDS = 96
REACHES = (1800, 3500, 5200, 6700, 7600)
"""The bandwidths, in Hz, at which voices are compared."""

_EDGES = np.stack([np.linspace(40, 7600, BANDS + 2), np.geomspace(1040, 8600, BANDS + 2) - 1000])
_CENTRES = _EDGES[:, 1:-1]
_NARROWEST = 40.0
"""Hz from a band's centre to its edge, at the least."""
_SLOPES = (0.7, 0.5)
"""In each view, the power of its order by which a cosine term of the levels is raised."""
_FINEST = (50, 70)
"""In each view, the order above which the terms fade."""
_SMOOTH = 4
"""The order below which they are the kind of colouring that a microphone or a head causes."""
_LARGE = 2.2
"""A lasting difference in level, about 10 dB, that is seldom due to the voice."""
_PERSONAL = 0.72
"""How much a small one counts."""
_PASSBAND = 0.955
"""The share of the band below half the sample rate that a resampler leaves alone."""
_CLIFF = np.log(100)
"""No voice falls this much, for good, within `_CLIFF_BANDS`: its band was cut."""
_CLIFF_BANDS = 4
_LOWEST_CLIFF = 3000
_TELEPHONE = REACHES[1]
_FLOOR = 1e-9
_CENTROID_MILLISECONDS = 128
_LABELS_AT_ONCE = 32


def pooled(power: np.ndarray, framing: Framing) -> np.ndarray:
    """The levels of (..., bins), which average out most of a room's fine ripple."""
    bank = _bank(framing)
    bands = power[..., : len(bank)] @ bank
    bands += _FLOOR * bands.max(axis=-1, keepdims=True) + 1e-35
    return np.log(bands).reshape(*bands.shape[:-1], VIEWS, BANDS)


def pooled_centroids(database: Database) -> Iterator[tuple[str, np.ndarray]]:
    """Each label with the levels of its centroids."""
    length = min(database.centroid_lengths, key=lambda each: abs(each - _CENTROID_MILLISECONDS))
    for first in range(0, len(database.labels), _LABELS_AT_ONCE):
        some = database.select(database.labels[first : first + _LABELS_AT_ONCE]).centroids(length)
        sizes = Counter(some.labels)
        ends = np.cumsum(list(sizes.values()))
        yield from zip(sizes, np.split(pooled(some.spectra, some.framing), ends[:-1]), strict=True)


def reach_of(levels: np.ndarray, rate: int) -> int:
    """The widest of `REACHES` that some frames fill with sound."""
    lasting, top = levels[:, 0].mean(axis=0), _PASSBAND * rate / 2
    loudest_above = np.maximum.accumulate(lasting[::-1])[::-1]
    falls = lasting[:-_CLIFF_BANDS] - loudest_above[_CLIFF_BANDS:]
    feet = _CENTRES[0, _CLIFF_BANDS:][falls > _CLIFF]
    if (feet := feet[feet > _LOWEST_CLIFF]).size:
        top = min(top, max(feet[0], _TELEPHONE))
    return max((each for each in REACHES if each <= top), default=REACHES[0])


def timbres(levels: np.ndarray, reach: int) -> np.ndarray:
    """One voice's levels, less the usual ones, as (views, frames, BANDS) with sharper peaks.

    Their mean is personal, but also holds the microphone. So it counts in full only if it is small.
    """
    sharpen, smooth = _lifters(reach)
    frames = levels.transpose(1, 0, 2)
    mean = frames.mean(axis=1, keepdims=True)
    colouring = mean @ smooth
    size = np.mean(colouring**2, axis=-1, keepdims=True)
    personal = (mean - colouring * size / (size + _LARGE**2)) @ sharpen
    return (frames - mean) @ sharpen + _LARGE * np.tanh(_PERSONAL * personal / _LARGE)


@lru_cache(maxsize=16)
def _bank(framing: Framing) -> np.ndarray:
    spacing = framing.rate / framing.frame
    hertz = np.arange(framing.bins) * spacing
    hertz = hertz[hertz < REACHES[-1]]
    widths = np.maximum(np.diff(_EDGES)[:, 1:], max(_NARROWEST, spacing))
    weights = np.maximum(0, 1 - abs(hertz[:, None] - _CENTRES.ravel()) / widths.ravel())
    return (weights / np.maximum(weights.sum(axis=0), 1e-6)).astype(np.float32)


@cache
def _lifters(reach: int) -> np.ndarray:
    """For each view, matrices that weigh the cosine terms of the bands within reach."""
    from scipy.fft import dct

    lifters = np.zeros((2, VIEWS, BANDS, BANDS), np.float32)
    for view, count in enumerate((reach > _CENTRES).sum(axis=1)):
        cosines = dct(np.eye(count), norm="ortho", axis=0)[1:]
        order = np.arange(1, count) * BANDS / count
        sharpen = ((order + 3) / 16) ** _SLOPES[view] / (1 + (order / _FINEST[view]) ** 4)
        smooth = 1 / (1 + (order / _SMOOTH) ** 4)
        lifters[:, view, :count, :count] = [cosines.T * g @ cosines for g in (sharpen, smooth)]
    return lifters
