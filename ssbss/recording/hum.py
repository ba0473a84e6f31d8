"""Taking mains hum out before anything else hears it.

Hum comes by the wires, so it is a source that no place explains, and costs a microphone in each of
its bins. But it keeps its phase for seconds, so it can be subtracted with next to none of the
speech. Each harmonic is read in short frames, and smoothed with most say for the quietest ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy.ndimage import grey_opening, uniform_filter1d

from ssdb.framing import power

from .buffer import SampleBuffer
from .microphones import has_words
from .mixes import Opened
from .sharing import Sharing
from .survey import Survey

MAINS = 50, 60
"""Hz."""
SOUGHT = 4
"""Seconds from the first sound in which hum must show, in one of its first three harmonics."""
AUDIBLE = 1e-3
"""The share of a channel's power that it must have."""
STEADY = 0.02
"""How far most frames of that harmonic may be from their mean, as a share of its power."""
HIGHEST = 1800
"""Hz."""

_HOP = 0.05
"""Seconds. A frame of two holds whole cycles of either mains."""
_FEWEST = 12
_SMOOTHING = 14
_CONTEXT = 4 * _SMOOTHING
_AT_ONCE = 100, 300
"""These four are in frames. Wide recordings take the fewest at once."""
_MOST_SAMPLES = 1 << 22
_SILENCE = 33
"""Zeros in a row that are no chance."""


def without_hum(source: Opened) -> Opened:
    """The same, unless it hums."""
    buffer, blocks = SampleBuffer(), iter(source.blocks())
    while buffer.stop < SOUGHT * source.rate and (block := next(blocks, None)) is not None:
        if buffer.stop or block.any():
            buffer.append(block[0 if buffer.stop else block.any(axis=1).argmax() :].T)
    if buffer.stop <= (_FEWEST + 1) * _HOP * source.rate:
        return source
    head = buffer.take(0, SOUGHT * source.rate)
    for mains in MAINS:
        if found := _Hum(source.rate, mains).found_in(head):
            idle = _idle(source)
            if not idle[list(found.channels)].all():
                return replace(source, blocks=partial(found.removed_from, source, idle), hum=mains)
    return source


def _idle(source: Opened) -> np.ndarray:
    """Channels in which nothing happens. Their hum stays, or its traces would pass for sound."""
    survey = Survey(source.blocks(), source.channels, source.rate)
    idle, heard = np.ones(source.channels, bool), np.flatnonzero(survey.levels).tolist()
    if not heard or not (spectra := survey.spectra(heard)).shape[1]:
        return idle
    idle[heard] = ~(Sharing(spectra).lively | [has_words(survey.swings[n]) for n in heard])
    return idle


@dataclass(frozen=True)
class _Hum:
    rate: int
    mains: int
    pilot: int = 0
    """The harmonic, from 0, whose phase shows the mains' drift."""
    channels: tuple[int, ...] = ()
    """Those that show it. Any of them may fall silent."""

    @property
    def _hop(self) -> int:
        return round(_HOP * self.rate)

    def found_in(self, signal: np.ndarray) -> "_Hum | None":
        heard = self._amplitudes(signal, *self._waves(3, signal))
        turn = np.angle((heard[:, 1:] * heard[:, :-1].conj()).sum(axis=1, keepdims=True))
        heard *= np.exp(-1j * turn * np.arange(heard.shape[1])[:, None])
        mean = heard.mean(axis=1, keepdims=True)
        strength, spread = power(mean[:, 0]), np.median(power(heard - mean), axis=1)
        some = signal[:, ::7].astype(np.float64)
        total = (some.var(axis=1) + 1e-4 * some.mean(axis=1) ** 2)[:, None]  # An offset leaks.
        # The grid keeps within 0.5% of its frequency, and the notes nearest to it are 1% off.
        is_tuned = abs(turn[:, 0]) < 2 * np.pi * _HOP * 0.005 * self.mains * np.arange(1, 4)
        is_hum = is_tuned & (spread < STEADY * strength) & (2 * strength > AUDIBLE * total)
        pilot = int((is_hum * strength / (spread + 1e-300)).max(axis=0).argmax())
        channels = tuple(np.flatnonzero(is_hum[:, pilot]).tolist())
        return replace(self, pilot=pilot, channels=channels) if channels else None

    def removed_from(self, source: Opened, idle: np.ndarray) -> Iterator[np.ndarray]:
        buffer, done = SampleBuffer(), 0
        frames = int(np.clip(_MOST_SAMPLES // (source.channels * self._hop), *_AT_ONCE))
        context, length = _CONTEXT * self._hop, frames * self._hop
        for block in chain(source.blocks(), [None]):
            if block is not None:
                buffer.append(block.T)
            while buffer.stop > done + (0 if block is None else length + context):
                signal = buffer.take(first := buffer.start, done + length + context)
                cleared = self._cleared(signal)
                cleared[idle] = signal[idle]
                yield cleared[:, done - first :][:, :length].T
                done = min(done + length, buffer.stop)
                buffer.forget(done - context)

    def _cleared(self, signal: np.ndarray) -> np.ndarray:
        """(channels, samples) without the hum."""
        count, hop = HIGHEST // self.mains, self._hop
        waves, starts = self._waves(count, signal)
        heard = self._amplitudes(signal, waves, starts)
        pilot = heard[[*self.channels], :, self.pilot, None]
        turns = np.angle(
            _steady(pilot[:, 1:] * pilot[:, :-1].conj(), 2 * _SMOOTHING).sum(axis=(0, 2))
        )
        # The frames at the ends are cut off, and so go on as their neighbours were going.
        drift = np.pad(turns, 2, "edge").cumsum() / (self.pilot + 1)
        drifts = np.exp(1j * np.outer(drift, np.arange(1, count + 1)))
        hum = _steady(heard / drifts[1:-2], _SMOOTHING)
        hum = np.pad(hum, [(0, 0), (1, 2), (0, 0)], "edge")
        terms = (2 * hum * drifts * starts).astype(np.complex64).view(np.float32)
        cleared = signal.astype(np.result_type(signal, np.float32))
        for row, own in zip(cleared, terms, strict=True):
            silent = grey_opening(zeros, _SILENCE) if (zeros := row == 0).any() else zeros
            row -= (own[1:] @ waves[:hop].T + own[:-1] @ waves[hop:].T).ravel()[: len(row)]
            row[silent] = 0
        return cleared

    def _waves(self, count: int, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A frame of each harmonic's windowed cosine and negative sine, side by side, and its
        phase as each frame starts. The first frame starts one hop before the signal."""
        hop, steps = self._hop, 2j * np.pi * self.mains * np.arange(1, count + 1) / self.rate
        window = np.sin(np.pi * np.arange(2 * hop) / (2 * hop))[:, None] ** 2
        waves = (window * np.exp(-np.outer(np.arange(2 * hop), steps))).astype(np.complex64)
        starts = np.arange(-1, signal.shape[1] // hop + 1) * hop
        return waves.view(np.float32), np.exp(np.outer(starts, steps))

    def _amplitudes(self, signal: np.ndarray, waves: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(channels, whole frames, harmonics)."""
        hop = self._hop
        hops = signal[:, : signal.shape[1] // hop * hop].astype(np.float32, copy=False)
        hops = hops.reshape(len(signal), -1, hop)
        sums = (hops[:, :-1] @ waves[:hop] + hops[:, 1:] @ waves[hop:]).view(np.complex64)
        return sums / (hop * starts[1 : 1 + sums.shape[1]])


def _steady(heard: np.ndarray, width: float) -> np.ndarray:
    """What stays the same over (channels, frames, harmonics). Digital silence has no say."""
    sounding, frames = heard != 0, np.arange(heard.shape[1])
    weights = sounding.astype(float)
    near = (np.exp(-0.5 * ((frames[:, None] - frames) / width) ** 2) - 0.01).clip(0)
    for _ in range(3):
        mean = (near @ (weights * heard).view(float)).view(complex) / (near @ weights + 1e-300)
        rest = uniform_filter1d(power(heard - mean), 3, axis=1).clip(0)
        weights = sounding / (rest + 0.01 * rest.mean(axis=1, keepdims=True) + 1e-100)
    return mean
