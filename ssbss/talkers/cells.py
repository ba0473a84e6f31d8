"""What listening hears: short frames, and how much each of their cells says about a talker."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from ssdb import Framing
from ssdb.framing import power

PLACE_BINS = slice(8, 392, 2)
"""125 Hz to 6 kHz. Neighbouring bins say much the same."""
VOICE_BINS = 513
"""Up to 8 kHz."""
STEADY = 2.0
"""Seconds. What lasts this long in a bin is noise."""
ECHO = 0.55
"""The share of its power that a room may keep from one frame to the next."""
MOST_MICS = 8
"""More would tell places apart no better, at a cost that grows as their square."""

_FLOOR_OVER_LEAST = 4.5
_RANGE = 1e-4
"""Sound this far below the mean of its bin is only an echo."""
_STEADY_RANGE = 0.05
_STEP = 64
_AT_ONCE = 1 << 18


def framing_at(rate: int) -> Framing:
    """Frames of 64 ms, which resolve a voice's harmonics, every 32 ms."""
    frame = Framing.lasting(64, rate).frame
    return Framing(rate, frame, frame // 2)


@dataclass(frozen=True)
class Cells:
    """Consecutive frames. Frame t is centred on sample t * hop."""

    spectra: np.ndarray
    """(mics, frames, place bins)."""
    power: np.ndarray
    """The mean over the microphones, (frames, voice bins)."""

    @classmethod
    def of(cls, spectra: np.ndarray) -> "Cells":
        return cls(spectra[..., PLACE_BINS].copy(), power(spectra[..., :VOICE_BINS]).mean(axis=0))


class Chunker:
    """Turns (channels, samples) blocks into cells, that many frames at a time."""

    def __init__(self, framing: Framing, frames: int) -> None:
        self._framing, self._frames = framing, frames
        self._tail: np.ndarray | None = None
        self._held: list[Cells] = []

    def add(self, block: np.ndarray) -> Iterator[Cells]:
        hop, frames = self._framing.hop, self._frames
        for start in range(0, block.shape[1], _AT_ONCE):
            before = np.zeros((len(block), hop)) if self._tail is None else self._tail
            part = block[:, start : start + _AT_ONCE]
            signal = np.concatenate([before, part], axis=1, dtype=np.float32)
            self._held.append(Cells.of(self._framing.transform(signal)))
            self._tail = signal[:, len(self._held[-1].power) * hop :]
            while sum(len(each.power) for each in self._held) >= frames:
                whole = _joined(self._held)
                self._held = [Cells(whole.spectra[:, frames:].copy(), whole.power[frames:].copy())]
                yield Cells(whole.spectra[:, :frames], whole.power[:frames])

    def rest(self) -> Iterator[Cells]:
        """The frames that are left, if any. The last one ends within the signal."""
        if any(len(each.power) for each in self._held):
            whole, self._held = _joined(self._held), []
            yield whole


def cells_of(signal: np.ndarray, framing: Framing) -> Cells:
    """A whole (channels, samples) signal."""
    padded = np.pad(signal.astype(np.float32, copy=False), [(0, 0), (framing.hop, 0)])
    return Cells.of(framing.transform(padded))


def narrowed(signal: np.ndarray) -> np.ndarray:
    """(mics, samples), mixed down if there are many. Each still has a pattern of its own."""
    if len(signal) <= MOST_MICS:
        return signal
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(len(signal), MOST_MICS)))[0]
    return mixing.T.astype(np.float32) @ signal


def _joined(parts: list[Cells]) -> Cells:
    spectra = np.concatenate([each.spectra for each in parts], axis=1)
    return Cells(spectra, np.concatenate([each.power for each in parts]))


@dataclass(frozen=True)
class Votes:
    """Each from 0 to 1, (frames, place bins)."""

    direct: np.ndarray
    """Where a sound begins, above the noise: it has not yet been round the room."""
    echoes: np.ndarray
    """Where one dies away, and so comes from everywhere."""
    noise: np.ndarray
    """Where there is little but steady sound."""

    @classmethod
    def of(cls, heard: np.ndarray, framing: Framing, *, steady: bool = False) -> "Votes":
        """From power, (frames, voice bins). With `steady`, a fan counts as a voice does."""
        level = heard[:, PLACE_BINS] + np.float32(1e-20)
        near = uniform_filter1d(heard[:, : PLACE_BINS.stop + 2], 5)[:, PLACE_BINS].clip(0)
        near = (near + np.roll(near, 1, axis=0) + np.roll(near, -1, axis=0)) / 3
        mean = near.mean(axis=0) if steady else _around(near)
        mean = mean + 1e-3 * np.median(mean, axis=-1, keepdims=True)
        floor = _STEADY_RANGE * mean if steady else noise_floor(near, framing) + _RANGE * mean
        steadiness = (floor / (near + 1e-20)).clip(0, 1)
        clear = (heard[:, PLACE_BINS] / (level + floor)) ** 2 * (1 - steadiness)
        held = level.copy()
        for lag in 1, 2, 4:
            np.maximum(held[lag:], held[:-lag] * ECHO**lag, out=held[lag:])
        onsets = (level / held) ** 2
        direct = onsets * clear
        direct[0] = 0  # A frame that is cut off seems to come from somewhere else.
        return cls(
            direct, ((1 - onsets) ** 2) ** 2 * clear + np.float32(1e-3), ((steadiness**2) ** 2) ** 2
        )


def _around(level: np.ndarray) -> np.ndarray:
    """The mean over some seconds, in steps: a recording's level may drop for good."""
    starts = np.arange(0, len(level), _STEP)
    means = np.pad(np.add.reduceat(level, starts) / _STEP, [(1, 1), (0, 0)], "edge")
    return ((means[:-2] + means[1:-1] + means[2:]) / 3).repeat(_STEP, axis=0)[: len(level)]


def noise_floor(level: np.ndarray, framing: Framing) -> np.ndarray:
    """What steady sound seldom exceeds, for smoothed power (frames, bins).

    It follows a fan that starts, a gain that drifts and digital silence that ends.
    """
    width = round(STEADY * framing.rate / framing.hop) | 1
    least = minimum_filter1d(level, width, axis=0)
    return _FLOOR_OVER_LEAST * maximum_filter1d(least, width, axis=0)
