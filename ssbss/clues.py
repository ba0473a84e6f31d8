"""What a stretch of a recording tells of who is in each output: a place and a voice."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, namespace
from ssdb.framing import fft, power

CEPSTRA = 24

_BAND = slice(4, 480)
"""60 to 7,500 Hz."""
_MEL_BANDS = 40
_ABOVE_NOISE = 30
_SHARE = 0.15
_BELOW_LOUD = 0.003
_SMOOTHING = 32
"""In bins: enough to take most of the room's echoes out of a place."""


@dataclass(frozen=True)
class Clues:
    """Averages over the frames in which one talker is heard."""

    seconds: float
    span: np.ndarray
    """The frames between which nearly all of them lie."""
    place: np.ndarray
    """(2, microphones - 1, bins): cross-spectra with the first, and differences in power."""
    mean: np.ndarray
    """Of the mel cepstra."""
    covariance: np.ndarray

    @cached_property
    def delays(self) -> np.ndarray:
        """Milliseconds at each microphone, plus a constant."""
        cross = np.pad(self.place[0], [(0, 0), (_BAND.start, 0)])
        correlations = fft("cpu").irfft(cross / (abs(cross) ** 0.5 + 1e-9), 128 * 64)
        return (abs(correlations).argmax(axis=-1) / 128 + 32) % 64

    @cached_property
    def response(self) -> np.ndarray:
        """The place, with each bin of unit length."""
        return self.place / (np.sqrt(power(self.place).sum(axis=(0, 1))) + 1e-9)

    def joined(self, later: "Clues", place_seconds: float, voice_seconds: float) -> "Clues":
        """Both together, remembering about that much of the place and of the voice."""
        moved = 1 - np.exp(-later.seconds / place_seconds) * min(1, self.seconds / later.seconds)
        share, shift = later.seconds / (self.seconds + later.seconds), later.mean - self.mean
        spread = share * later.covariance + (1 - share) * self.covariance
        return Clues(
            min(self.seconds + later.seconds, voice_seconds),
            later.span,
            self.place + moved * (later.place - self.place),
            self.mean + share * shift,
            spread + share * (1 - share) * np.outer(shift, shift),
        )


def listening(rate: int) -> Framing:
    """Frames of 64 ms, which resolve a voice's harmonics, every 32 ms."""
    frame = Framing.lasting(64, rate).frame
    return Framing(rate, frame, frame // 2)


def lingering(power: Array, decay: float = 0.5) -> Array:
    """(..., frames, bins), with each peak dying away as slowly as in an echoing room."""
    xp, held = namespace(power), power.copy()
    for lag in 1, 2, 4:
        xp.maximum(held[..., lag:, :], held[..., :-lag, :] * decay**lag, out=held[..., lag:, :])
    return held


def gather(signal: np.ndarray, outputs: np.ndarray, rate: int) -> list[Clues | None]:
    """For each linear output, or None if it holds only noise, echoes or leakage."""
    framing = listening(rate)
    spectra = framing.analyse(signal)[..., _BAND]
    own = power(framing.analyse(outputs)[..., _BAND]) + 1e-20
    total = own.sum(axis=0)
    if not (sounding := total.sum(axis=1) > 1e-9).any():
        return [None] * len(outputs)
    noise = np.quantile(total[sounding], 0.1, axis=0).sum()
    least = max(_ABOVE_NOISE * noise, _BELOW_LOUD * np.quantile(total.sum(axis=1), 0.95))
    shares = own / (own + lingering(np.maximum(total - own, 0)))
    levels, onsets = (own * shares**2).sum(axis=-1), own / lingering(own)
    heard = levels > np.maximum(least, _SHARE * total.sum(axis=1))
    return [
        Clues(
            frames.sum() * framing.hop / rate,
            np.quantile(np.flatnonzero(frames), [0.05, 0.95]),
            _place(spectra[:, frames], shares[n, frames] ** 2 * onsets[n, frames]),
            *_voice(own[n, frames] * shares[n, frames]),
        )
        if frames.sum() > 2
        else None
        for n, frames in enumerate(heard)
    ]


def _place(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy.ndimage import uniform_filter1d

    each = power(spectra)
    energy = each.sum(axis=0) + 1e-20
    weights = weights * (energy / energy.mean(axis=0)) ** 0.3
    weights /= (weights.sum(axis=0) + 1e-3 * weights.sum(axis=0).mean()) * energy
    parts = 2 * spectra[1:] * spectra[0].conj(), each[1:] - each[0]
    return uniform_filter1d(np.stack([(p * weights).sum(axis=1) for p in parts]), _SMOOTHING)


def _voice(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bands = (spectra + 1e-5 * spectra.mean()) @ _mel_bands(spectra.shape[1])
    cepstra = fft("cpu").dct(np.log(bands + 1e-30), norm="ortho")[:, 1 : CEPSTRA + 1]
    return cepstra.mean(axis=0), np.cov(cepstra.T, bias=True)


@cache
def _mel_bands(bins: int) -> np.ndarray:
    """Triangles, (bins, bands)."""
    mels = np.log1p((_BAND.start + np.arange(bins)) * 15.625 / 700)
    centres, width = np.linspace(mels[0], mels[-1], _MEL_BANDS + 2, retstep=True)
    return np.maximum(0, 1 - abs(mels[:, None] - centres[1:-1]) / width).astype(np.float32)


def delay_distance(first: Clues, second: Clues) -> float:
    """In milliseconds."""
    return float(abs(first.delays - second.delays).mean())


def response_distance(first: Clues, second: Clues) -> float:
    """From 0 to 2. Low frequencies tell near from far where high ones have turned full circle."""
    apart = power(first.response - second.response).sum(axis=(0, 1))
    return float(np.average(apart, weights=1 / (np.arange(len(apart)) + 10)) / 2)


def voice_distance(first: Clues, second: Clues) -> float:
    """The squared Mahalanobis distance, discounted for how few sounds either may have made."""
    pooled = first.seconds * first.covariance + second.seconds * second.covariance
    pooled /= first.seconds + second.seconds
    pooled += np.diag(0.05 * np.diag(pooled) + 1e-3)
    shift = first.mean - second.mean
    distance = shift @ np.linalg.solve(pooled, shift)
    return float(distance / (1 + 1 / first.seconds + 1 / second.seconds))
