"""Keeping each talker in the same output from one stretch of a recording to the next."""

import numpy as np

from ssdb import Framing
from ssdb.framing import power

from .permutation import best_order


class Tracker:
    """Remembers where each output's talker was last heard."""

    def __init__(self, rate: int) -> None:
        self._framing = Framing.lasting(128, rate)
        self._places: np.ndarray | None = None

    def order(self, signal: np.ndarray, outputs: np.ndarray) -> list[int]:
        """Which of a stretch's linear outputs, (sources, samples), belongs in each place.

        `signal` is the stretch at the microphones, (mics, samples).
        """
        bins = slice(8, min(self._framing.bins, 1024))
        spectra = self._framing.analyse(signal)[..., bins]
        own = power(self._framing.analyse(outputs)[..., bins]) + 1e-20
        cross = spectra[1:] * spectra[:1].conj()
        cross /= abs(cross) + 1e-20
        places = np.einsum("ntf,mtf->nmf", (own / own.sum(axis=0)) ** 4, cross) / own.shape[1]
        if self._places is None:
            self._places = places
            return list(range(len(outputs)))
        weights = 1 / np.arange(bins.start, bins.stop)
        fits = np.einsum("imf,jmf,f->ij", self._places.conj(), places, weights).real
        order = best_order(fits[None, :, :, None])[0, :, 0].tolist()
        self._places = 0.5 * self._places + places[order]
        return order
