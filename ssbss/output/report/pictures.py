"""Spectrograms of a fixed size, for audio of any length."""

import io
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from PIL import Image

from ssdb import Framing
from ssdb.framing import power

COLUMNS, ROWS = 1600, 224
RANGE_DB = 70

_KNEE = 700
"""The frequency axis is linear below about this many Hz, and logarithmic above."""
_COLOURS = np.frombuffer(
    bytes.fromhex("080816 22144c 601e7c ae3474 ee6454 fcb46e fff8d0"), np.uint8
).reshape(-1, 3)


class Picture:
    """Mean power in each cell of a grid that covers a whole recording."""

    def __init__(self, seconds: float, rate: int) -> None:
        self._seconds, self._rate = seconds, rate
        self._sums, self._counts = np.zeros((COLUMNS, ROWS)), np.zeros(COLUMNS)

    def add(self, centres: np.ndarray, framing: Framing, spectra: np.ndarray) -> None:
        """Take in (frames, bins) power. Each frame lasts for a hop around its centre."""
        bins, hop = spectra.shape[1], framing.hop / framing.rate
        edges = np.round(
            _hertz(np.linspace(0, 1, ROWS + 1), self._rate) * 2 / framing.rate * (bins - 1)
        )
        first = np.minimum(edges[:-1].astype(int), bins - 1)
        rows = np.add.reduceat(spectra, first, axis=1, dtype=np.float64)
        rows /= np.maximum(np.diff(first, append=bins), 1)
        parts = int(hop * COLUMNS / self._seconds) + 1
        times = centres[:, None] + hop * ((np.arange(parts) + 0.5) / parts - 0.5)
        for columns in self.column(times).T:
            np.add.at(self._sums, columns, rows)
            np.add.at(self._counts, columns, 1)

    def column(self, seconds: np.ndarray) -> np.ndarray:
        return np.clip(seconds * COLUMNS / self._seconds, 0, COLUMNS - 1).astype(int)

    @property
    def means(self) -> np.ndarray:
        """(COLUMNS, ROWS), with the lowest frequency first."""
        return self._sums / np.maximum(self._counts, 1)[:, None]

    def scaled_like(self, other: "Picture", starts: list[float]) -> np.ndarray:
        """The means, brought to the other's level in each row and between each two starts."""
        own, wanted = self.means, other.means
        for first, last in pairwise(np.unique([0, *self.column(np.array(starts)), COLUMNS])):
            span = slice(first, last)
            own[span] *= wanted[span].sum(axis=0) / (own[span].sum(axis=0) + 1e-300)
        return own


class Spectrogram(Picture):
    """The picture of a signal that arrives in blocks."""

    def __init__(self, seconds: float, rate: int) -> None:
        super().__init__(seconds, rate)
        frame = Framing.lasting(48, rate).frame
        hop = int(np.clip(seconds * rate / COLUMNS, frame // 32, frame // 2))
        self._framing, self._frames = Framing(rate, frame, hop), 0
        self._tail = np.zeros(frame // 2, np.float32)

    def drawn(self, blocks: Iterable[np.ndarray]) -> "Spectrogram":
        """Take in the whole signal."""
        for block in blocks:
            self._extend(block)
        self._extend(np.zeros(self._framing.frame // 2, np.float32))
        return self

    def _extend(self, block: np.ndarray) -> None:
        signal, hop = np.concatenate([self._tail, block], dtype=np.float32), self._framing.hop
        spectra = power(self._framing.transform(signal))
        centres = (self._frames + np.arange(len(spectra))) * hop / self._rate
        self.add(centres, self._framing, spectra)
        self._tail, self._frames = signal[len(spectra) * hop :], self._frames + len(spectra)


def jpeg(means: np.ndarray, brightest: float) -> bytes:
    """The top `RANGE_DB` below `brightest`, in colours that rise steadily in lightness."""
    shade = 1 + 10 * np.log10(means.T[::-1] / brightest + 1e-30) / RANGE_DB
    stops = np.linspace(0, 1, len(_COLOURS))
    pixels = np.stack([np.interp(shade, stops, channel) for channel in _COLOURS.T], axis=-1)
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG", quality=85)
    return file.getvalue()


def frequency_ticks(rate: int) -> list[tuple[float, str]]:
    """Heights from 0 to 1, and their labels."""
    heights = {
        hz: np.log1p(hz / _KNEE) / np.log1p(rate / 2 / _KNEE) for hz in (250, 1000, 4000, 16000)
    }
    return [
        (float(height), f"{hz // 1000} kHz" if hz >= 1000 else f"{hz} Hz")
        for hz, height in heights.items()
        if height < 0.95
    ]


def _hertz(height: np.ndarray, rate: int) -> np.ndarray:
    return _KNEE * np.expm1(height * np.log1p(rate / 2 / _KNEE))
