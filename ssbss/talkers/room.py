"""Directions, measured against the way in which the room's echoes reach the microphones."""

from collections.abc import Iterable, Mapping
from itertools import compress

import numpy as np
from scipy.ndimage import uniform_filter1d

from ssdb.framing import power

from .. import kernels
from ..spatial import angular
from .cells import PLACE_BINS, Cells, Votes

SPACED = 0.55
"""How much a difference of place counts between microphones that are far apart: there, a sway
changes every delay."""
NOISE_RANGE = 8.0
"""How far noise lies above its quietest moments. Steady sound that is louder is a talker's own."""
BRIDGED = 5.0
"""Where frames have fewer cells of noise than this, the gain is mostly that of pauses around."""

_SMOOTHING = 17
"""In place bins, 500 Hz: enough to take any one talker's echo pattern out."""
_GAIN_FRAMES = 47
_BRIDGE_FRAMES = 100
_LEAST_POWER = 1e-4
_MOST_PLACES = 64


class Room:
    """Whitens cells by all the echoes heard so far, so that every array looks much the same.

    It remembers places by number, as they are before whitening, which goes on changing.
    """

    def __init__(self) -> None:
        self._echoes: np.ndarray | float = 0.0
        self._places: list[np.ndarray] = []
        self._numbered = 0
        self._rows: dict[int, int] = {}
        """For each number, the place that stands for it."""
        self._likeness: list[list[float]] = []

    def directions(self, cells: Cells, votes: Votes) -> np.ndarray:
        """Learn from the cells, and return them as whitened unit vectors."""
        units, everywhere = _levelled(cells, votes), np.zeros(len(cells.power), int)
        self._echoes = echoes = (
            self._echoes + angular.scatter(units, votes.echoes, everywhere, 1)[0]
        )
        echoes = uniform_filter1d(echoes / (angular.trace(echoes) + 1e-20), _SMOOTHING)
        self._leeway = np.interp(_coherence(echoes), (0.1, 0.3), (SPACED, 1))
        values, vectors = np.linalg.eigh(angular.unpack(echoes).transpose(2, 0, 1))
        # The symmetric roots, unlike others, change smoothly from bin to bin.
        roots, adjoint = np.sqrt(values.clip(0) + _LEAST_POWER)[:, None], vectors.conj().mT
        self._colouring, self._whitening = vectors * roots @ adjoint, vectors / roots @ adjoint
        return self._whitened(units)

    def whitened(self, cells: Cells, votes: Votes) -> np.ndarray:
        """The same without learning, once there has been something to learn from."""
        return self._whitened(_levelled(cells, votes))

    def _whitened(self, units: np.ndarray) -> np.ndarray:
        return _unit(kernels.demix(units[None], self._whitening.transpose(1, 2, 0)[None])[0])

    def remember(self, shapes: np.ndarray) -> list[int]:
        """Number the places of packed shapes that were fitted to the latest directions."""
        if not len(shapes):
            return []
        numbers = list(range(self._numbered, self._numbered + len(shapes)))
        rows = np.array([*self._rows.values(), *(len(self._places) + np.arange(len(shapes)))])
        places = [*self._places, *_transformed(angular.unpack(shapes), self._colouring)]
        likeness, kept = self._compared(np.array(places)), np.ones(len(places), bool)
        later = np.where(np.tri(len(places), dtype=bool), -np.inf, likeness)
        for _ in range(len(places) - _MOST_PLACES):
            old, new = divmod(int(later.argmax()), len(places))
            rows[rows == old], kept[old], later[old], later[:, old] = new, False, -np.inf, -np.inf
        self._places = [place.copy() for place in compress(places, kept)]
        rows, self._numbered = (kept.cumsum() - 1)[rows], numbers[-1] + 1
        self._rows = dict(zip([*self._rows, *numbers], rows.tolist(), strict=True))
        self._likeness = likeness[np.ix_(kept, kept)].tolist()
        return numbers

    def keep_only(self, numbers: Iterable[int]) -> None:
        """Forget the other places."""
        rows = {number: self._rows[number] for number in numbers}
        kept = sorted(set(rows.values()))
        self._rows = {number: kept.index(row) for number, row in rows.items()}
        self._places = [self._places[row] for row in kept]
        self._likeness = [[self._likeness[i][j] for j in kept] for i in kept]

    def shape(self, weights: Mapping[int, float]) -> np.ndarray:
        """The packed shape of some numbered places together, whitened as directions now are."""
        parts = (np.float32(w) * self._places[self._rows[n]] for n, w in weights.items())
        shape = angular.pack(_transformed(np.asarray(sum(parts))[None], self._whitening))[0]
        return shape / angular.trace(shape)

    def likeness(self, first: int, second: int) -> float:
        """Of two numbered places: 1 if they are one, and near or below 0 if far apart."""
        return self._likeness[self._rows[first]][self._rows[second]]

    def _compared(self, places: np.ndarray) -> np.ndarray:
        """The mean of two cosines, which both survive a sway.

        The broad pattern is that of the direct sound. The fine one is that of the first echoes,
        and counts most at low frequencies, where a few centimetres change little. It is compared
        band by band, because in noise a talker's hisses and vowels show in different bands.
        """
        shapes = angular.pack(_transformed(places, self._whitening))
        fine = angular.contrast(shapes / angular.trace(shapes))
        broad = uniform_filter1d(fine, _SMOOTHING)
        broad /= np.linalg.norm(broad, axis=1, keepdims=True) + 0.05
        fine /= np.sqrt(np.arange(shapes.shape[-1], dtype=np.float32) + PLACE_BINS.start)
        bands = np.sqrt(uniform_filter1d((fine**2).sum(axis=1), _SMOOTHING).clip(1e-20))
        by_band = _cosines(fine) / _cosines(bands)
        return 1 - self._leeway * (1 - (by_band + _cosines(broad)) / 2)


def _levelled(cells: Cells, votes: Votes) -> np.ndarray:
    return _unit(cells.spectra / _gains(cells, votes))


def _gains(cells: Cells, votes: Votes) -> np.ndarray:
    """Each microphone's gain against the others', (mics, frames, 1).

    A recorder may ride it, which would pass for movement. The noise shows it whoever speaks.
    """
    logs = np.log(power(cells.spectra) + (1e-4 * cells.power[:, PLACE_BINS] + 1e-30))
    logs -= logs.mean(axis=0)
    level = uniform_filter1d(cells.power[:, PLACE_BINS], 9).clip(0) + np.float32(1e-30)
    floor = (NOISE_RANGE * np.quantile(level[::2], 0.02, axis=0)).astype(np.float32)
    weights = votes.noise * (np.minimum(floor, level) / level) ** 2 + np.float32(1e-9)
    usual = np.einsum("mtf,tf->mf", logs, weights) / weights.sum(axis=0)
    sums, mass = np.einsum("mtf,tf->mt", logs, weights) - usual @ weights.T, weights.sum(axis=1)
    sums, mass = _smoothed(sums, _GAIN_FRAMES), _smoothed(mass, _GAIN_FRAMES)
    around = _smoothed(sums, _BRIDGE_FRAMES) / (_smoothed(mass, _BRIDGE_FRAMES) + 1)
    changes = (sums + BRIDGED * around) / (mass + BRIDGED)
    return np.exp((changes + usual.mean(axis=1, keepdims=True)) / 2)[..., None]


def _smoothed(values: np.ndarray, frames: int) -> np.ndarray:
    return uniform_filter1d(uniform_filter1d(values, frames), frames)


def _coherence(echoes: np.ndarray) -> float:
    """Between microphones, at the lowest frequencies. It falls to 0 as they are set apart."""
    low = abs(angular.unpack(echoes[:, :8]).mean(axis=-1)) + 1e-20
    pairs = low / np.sqrt(np.outer(low.diagonal(), low.diagonal()))
    return float((pairs.sum() - len(low)) / max(pairs.size - len(low), 1))


def _cosines(patterns: np.ndarray) -> np.ndarray:
    rows = patterns.reshape(len(patterns), -1)
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20)
    return rows @ rows.T


def _unit(spectra: np.ndarray) -> np.ndarray:
    return spectra * (1 / np.sqrt(power(spectra).sum(axis=0) + np.float32(1e-30)))


def _transformed(matrices: np.ndarray, by: np.ndarray) -> np.ndarray:
    """H B H for (n, mics, mics, bins) and Hermitian (bins, mics, mics)."""
    rows = np.broadcast_to(by.transpose(1, 2, 0), matrices.shape)
    half = kernels.demix(np.ascontiguousarray(matrices), rows)
    return kernels.demix(np.ascontiguousarray(half.conj().swapaxes(1, 2)), rows)
