"""A bounded sample of the frames in which each output speaks."""

import numpy as np

from ssdb.framing import power

from ..talkers import timbre
from ..talkers.cells import VOICE_BINS, framing_at
from ..talkers.voice import Voice, features_of

MOST_FRAMES = 1536
LEAST_SECONDS = 0.2

_LEAK = 1 / 3
"""A frame with less than this share of the other outputs' amplitude is mostly theirs."""
_QUIET = 10 ** (-30 / 20)
"""Pauses lie below this share of the amplitude of an output's loud frames."""
_EMPTY = 10 ** (-30 / 20)
"""An output this much weaker than the strongest holds only what the filters left over."""
_CROSSTALK = 0.3
"""The share of the other outputs' power that casts doubt on a band."""
_LOUDNESS = 0.2
"""A frame's weight grows with this power of its amplitude."""
_GOLDEN = (5**0.5 - 1) / 2
_BLOCK = 1 << 18


class Sample:
    """Priority sampling: a frame's chance of being kept grows with its amplitude.

    So a few words in an hour of hiss are found, and the way the audio is cut up has no effect.
    """

    def __init__(self, sources: int, rate: int) -> None:
        self._framing = framing_at(rate)
        self._tail = np.zeros((sources, self._framing.hop), np.float32)
        self._kept: list[list[np.ndarray]] = [[] for _ in range(sources)]
        """For each output, its frames' priorities, amplitudes, levels, trust and pitch."""
        self._seen = 0

    def add(self, outputs: np.ndarray) -> None:
        """Take in the next (sources, samples)."""
        for start in range(0, outputs.shape[1], _BLOCK):
            block = outputs[:, start : start + _BLOCK]
            signal = np.concatenate([self._tail, block], axis=1, dtype=np.float32)
            scale = float(abs(signal).max()) or 1.0  # Powers at any level must fit float32.
            spectra = self._framing.transform(signal / scale)[..., :VOICE_BINS]
            self._tail = signal[:, spectra.shape[1] * self._framing.hop :].copy()
            self._keep(power(spectra), scale)

    def _keep(self, power: np.ndarray, scale: float) -> None:
        sounding = power.max(axis=-1) > 1e-18
        levels, pitch = timbre.measure(power[sounding], self._framing.rate / self._framing.frame)
        (outputs, frames), bands = np.nonzero(sounding), np.exp(levels)
        amplitudes = scale * np.sqrt(bands).sum(axis=-1, dtype=np.float64)
        totals = np.zeros((power.shape[1], bands.shape[1]), np.float32)
        for output in range(len(power)):
            totals[frames[outputs == output]] += bands[outputs == output]
        trust = (1 + _CROSSTALK * (totals[frames] / bands - 1)) ** -0.5
        is_own = amplitudes >= _LEAK * (np.bincount(frames, amplitudes)[frames] - amplitudes)
        draws = (self._seen + 1 + frames) * _GOLDEN % 1
        self._seen += power.shape[1]
        # Frames that are mostly another's fill any room that is left: they show the noise.
        priorities = amplitudes / draws * np.where(is_own, 1, _QUIET**2)
        new = priorities, amplitudes * is_own, levels + np.float32(2 * np.log(scale)), trust, pitch
        for output, kept in enumerate(self._kept):
            parts = [each[outputs == output] for each in new]
            if kept:
                parts = [np.concatenate(pair) for pair in zip(kept, parts, strict=True)]
            best = np.argsort(-parts[0], kind="stable")[:MOST_FRAMES]
            kept[:] = [each[best] for each in parts]

    def voices(self) -> list[Voice | None]:
        """Each output's, or None if it has too little speech to judge by."""
        amplitudes = [kept[1][kept[1] > 0] if kept else np.empty(0) for kept in self._kept]
        peaks = [float(np.quantile(each, 0.9)) if len(each) else 0.0 for each in amplitudes]
        return [
            self._voice(kept, peak) if peak > _EMPTY * max(peaks) else None
            for kept, peak in zip(self._kept, peaks, strict=True)
        ]

    def _voice(self, kept: list[np.ndarray], peak: float) -> Voice | None:
        _, amplitudes, levels, trust, pitch = kept
        seconds = timbre.speaking(levels) * np.float32(self._framing.hop / self._framing.rate)
        loud = (amplitudes > _QUIET * peak) & (seconds > 0)
        if seconds[loud].sum() < LEAST_SECONDS:
            return None
        features = features_of(levels[loud], pitch[loud], seconds[loud], trust[loud])
        return Voice.of(features, np.minimum(amplitudes[loud] / peak, 1) ** _LOUDNESS)
