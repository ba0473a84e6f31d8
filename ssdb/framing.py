"""The short-time Fourier transform. Spectra are always (..., frames, bins)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

import numpy as np

from .devices import Array, Device, device_of, namespace, to_device
from .errors import InputError
from .threads import spread

_WORTH_SPREADING = 100_000


@dataclass(frozen=True)
class Framing:
    """Hann-windowed frames of `frame` samples, one every `hop`, at `rate` Hz.

    Frame t ends at sample (t + 1) * hop, with zeros outside the signal, so every sample
    lies in the same number of frames and `synthesise` undoes `analyse` exactly.
    """

    rate: int = 16_000
    frame: int = 2048
    hop: int = 512

    def __post_init__(self) -> None:
        if self.rate < 1 or self.frame % 2 or not 0 < self.hop <= self.frame // 2:
            raise InputError(
                f"cannot use frames of {self.frame} samples every {self.hop} at {self.rate} Hz: "
                "a frame must be even and at least twice the hop"
            )

    @classmethod
    @lru_cache
    def lasting(cls, milliseconds: float, rate: int) -> "Framing":
        """Frames of about that length that overlap by 75% and transform quickly."""
        from scipy.fft import next_fast_len, prev_fast_len

        wanted = max(1, round(milliseconds * rate / 4000))
        hop = min(prev_fast_len(wanted), next_fast_len(wanted), key=lambda n: abs(n - wanted))
        return cls(rate, 4 * hop, hop)

    def times(self, factor: int) -> "Framing":
        """The same frames at that many times the rate, whose first bins are these."""
        return Framing(factor * self.rate, factor * self.frame, factor * self.hop)

    @property
    def bins(self) -> int:
        return self.frame // 2 + 1

    @property
    def milliseconds(self) -> float:
        return 1000 * self.frame / self.rate

    def count(self, samples: int) -> int:
        """How many frames cover that many samples."""
        return (samples + self.frame - 1) // self.hop

    def centre(self, index: Array) -> Array:
        """Seconds from the signal's start to the middle of a frame."""
        return ((index + 1) * self.hop - self.frame / 2) / self.rate

    def analyse(self, signal: Array) -> Array:
        """(..., samples) to complex64 (..., frames, bins)."""
        samples, lead = signal.shape[-1], self.frame - self.hop
        length = lead + self.count(samples) * self.hop
        padded = namespace(signal).zeros((*signal.shape[:-1], length), np.float32)
        padded[..., lead : lead + samples] = signal
        return self.transform(padded)

    def transform(self, signal: Array) -> Array:
        """Spectra of the whole frames within a float32 signal, with no padding."""
        device, step = device_of(signal), signal.strides[-1]
        count = max(0, (signal.shape[-1] - self.frame) // self.hop + 1)
        frames = namespace(signal).lib.stride_tricks.as_strided(
            signal,
            (*signal.shape[:-1], count, self.frame),
            (*signal.strides[:-1], self.hop * step, step),
        )
        window = _windows(self.frame, self.hop, device)[0]
        return _by_channel(
            lambda each: fft(device).rfft(each * window), frames, np.complex64, self.bins
        )

    def synthesise(self, spectra: Array, samples: int) -> Array:
        """(..., frames, bins) to float32 (..., samples)."""
        lead = self.frame - self.hop
        return self.overlap_add(spectra)[..., lead : lead + samples]

    def overlap_add(self, spectra: Array) -> Array:
        """The signal under these frames; its first and last `frame - hop` samples are partial."""
        device = device_of(spectra)
        window = _windows(self.frame, self.hop, device)[1]
        frames = _by_channel(
            lambda each: fft(device).irfft(each, self.frame) * window,
            spectra,
            np.float32,
            self.frame,
        )
        *batch, count, _ = frames.shape
        parts = -(-self.frame // self.hop)
        hops = namespace(spectra).zeros((*batch, count + parts - 1, self.hop), frames.dtype)
        for part in range(parts):
            piece = frames[..., part * self.hop : (part + 1) * self.hop]
            hops[..., part : part + count, : piece.shape[-1]] += piece
        return hops.reshape(*batch, -1)[..., : (count - 1) * self.hop + self.frame]


def power(spectra: Array) -> Array:
    """Squared magnitudes (eq. 15 and 19)."""
    return spectra.real**2 + spectra.imag**2


def _by_channel(work: Callable[[Array], Array], frames: Array, dtype: type, width: int) -> Array:
    """`work(frames)`. On the CPU, each channel is done apart, within the cache and on any core."""
    if device_of(frames) == "cuda" or frames.ndim < 3 or frames.size < _WORTH_SPREADING:
        return work(frames)
    result = np.empty((*frames.shape[:-1], width), dtype)
    spread(lambda at: np.copyto(result[at], work(frames[at])), np.ndindex(frames.shape[:-2]))
    return result


def fft(device: Device) -> ModuleType:
    """The module with `rfft` and `irfft` for a device."""
    return import_module("ssdb.cuda.fft" if device == "cuda" else "scipy.fft")


@cache
def _windows(frame: int, hop: int, device: Device) -> tuple[Array, Array]:
    """The analysis window and its least-squares dual."""
    position = np.arange(frame)
    window = np.sin(np.pi * position / frame) ** 2
    dual = window / np.bincount(position % hop, window**2)[position % hop]
    return to_device(window.astype(np.float32), device), to_device(dual.astype(np.float32), device)
