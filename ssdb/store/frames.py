"""From a mono waveform to the power spectra of its frames that hold sound.

Frames lie where `Framing.analyse` puts them. NaN stands for the padding beyond a
waveform's ends, so that neither an end nor a DC offset is mistaken for sound.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..framing import Framing, power

QUIET = 1e-5
"""Samples are silent if they move by less than this share of their recording's swing."""


def padding(samples: int) -> np.ndarray:
    return np.full(samples, np.nan, np.float32)


def windows(signal: np.ndarray, framing: Framing) -> np.ndarray:
    """A (frames, samples) view of the whole frames within a signal."""
    if len(signal) < framing.frame:
        return np.empty((0, framing.frame), np.float32)
    return sliding_window_view(signal, framing.frame)[:: framing.hop]


def swings(frames: np.ndarray) -> np.ndarray:
    """The range of each row's samples away from its edges, where the window would erase them."""
    edge = frames.shape[1] // 8
    middle = frames[:, edge : frames.shape[1] - edge]
    return np.fmax.reduce(middle, 1) - np.fmin.reduce(middle, 1)


def sounding(frames: np.ndarray, swing: float) -> np.ndarray:
    """The rows that hold sound."""
    return np.flatnonzero(swings(frames) > QUIET * swing)


def spectra(frames: np.ndarray, rows: np.ndarray, framing: Framing, mean: float) -> np.ndarray:
    """The power of those rows, without the recording's DC offset."""
    centred = frames[rows]
    centred -= np.float32(mean)
    centred[np.isnan(centred)] = 0
    return power(framing.transform(centred)[:, 0])


def stream(
    waveform: Iterable[np.ndarray], framing: Framing, mean: float, swing: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The frame numbers and power of the frames with sound, block by block."""
    held, done = padding(framing.frame - framing.hop), 0
    for block in _then_padding(waveform, framing):
        held = np.concatenate([held, block])
        frames = windows(held, framing)
        rows = sounding(frames, swing)
        if len(rows):
            yield done + rows, spectra(frames, rows, framing, mean)
        held, done = held[len(frames) * framing.hop :], done + len(frames)


def _then_padding(waveform: Iterable[np.ndarray], framing: Framing) -> Iterator[np.ndarray]:
    yield from waveform
    yield padding(framing.frame - 1)
