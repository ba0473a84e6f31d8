"""The spectra of a mixture, and what every method does with a demixing matrix."""

from dataclasses import dataclass

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, namespace, to_device
from ssdb.framing import power

from . import kernels
from .spatial.covariance import identity

_BIN_NOISE = 1e-7
_OVERALL_NOISE = 1e-11
_LEAST_GAIN = 1e-6
_EMPTY = 3e-6
"""A bin this far below the mean power holds only what a codec or resampler left."""
_VOICE_HERTZ = 60, 6000


@dataclass(frozen=True)
class Mixture:
    """A batch of equally long mixtures. `ssbss.kernels` states the axis order.

    Demixing matrices are square. Their first `sources` rows give the sources, and any others
    a background, so that every microphone is used.
    """

    spectra: Array
    """x."""
    level: Array
    """The first microphone's mean power, (batch, bins)."""
    noise: Array
    framing: Framing
    sources: int

    @classmethod
    def of(cls, signal: Array, framing: Framing, sources: int) -> "Mixture":
        """From (batch, mics, samples) of about unit level."""
        spectra = framing.analyse(signal)
        # The frames that reach past the ends are left out: a cut there fills every band.
        edge = min(framing.frame // framing.hop, (spectra.shape[2] - 1) // 4)
        level = power(spectra[:, 0, edge : spectra.shape[2] - edge]).mean(axis=1)
        noise = _BIN_NOISE * level + _OVERALL_NOISE * (level.mean(axis=1, keepdims=True) + 1)
        return cls(spectra, level, noise, framing, sources)

    def without_empty_top(self, least: int) -> "Mixture":
        """The same, or cut off where the spectrum ends early, but not below `least` bins.

        A model that is blind to scale would weigh the empty bins as much as the others.
        """
        level = to_device(self.level, "cpu")
        occupied = (level >= _EMPTY * level.mean(axis=1, keepdims=True)).any(axis=0)
        bins = max(int(np.flatnonzero(occupied)[-1]) + 1, least)
        if bins > 0.9 * len(occupied):
            return self
        spectra, level, noise = (
            each[..., :bins].copy() for each in (self.spectra, self.level, self.noise)
        )
        return Mixture(spectra, level, noise, self.framing, self.sources)

    @property
    def mics(self) -> int:
        return self.spectra.shape[1]

    @property
    def frames(self) -> int:
        return self.spectra.shape[2]

    @property
    def voice_bins(self) -> tuple[int, int]:
        """Where the bins that tell most of a talker's place start and stop."""
        framing = self.framing
        low, high = (hertz * framing.frame // framing.rate for hertz in _VOICE_HERTZ)
        return min(low, framing.bins - 1), min(high, framing.bins - 1)

    def outputs(self, demixing: Array, bins: slice) -> Array:
        """The sources' spectra in those bins (eq. 1)."""
        spectra = namespace(demixing).ascontiguousarray(self.spectra[..., bins])
        return kernels.demix(spectra, demixing[:, : self.sources, :, bins])

    def identity(self) -> Array:
        """Demixing matrices that pass each microphone through."""
        batch, mics, _, bins = self.spectra.shape
        return identity(mics, bins, namespace(self.spectra), batch)

    def initial(self) -> Array:
        """Line 3 of Algorithm 1. With spare microphones, the sources start as the strongest
        components instead, or one might settle on a faint one."""
        if self.mics == self.sources:
            return self.identity()
        xp, by_bin = namespace(self.spectra), self.spectra.transpose(0, 3, 1, 2)
        vectors = xp.linalg.eigh(by_bin @ by_bin.conj().swapaxes(-1, -2))[1][..., ::-1]
        return xp.ascontiguousarray(vectors.conj().transpose(0, 3, 2, 1))

    def power(self, demixing: Array, *, flat: bool = False) -> Array:
        """The sources' power spectra (eq. 19), or with `flat` their means over the bins."""
        return kernels.demix_power(self.spectra, demixing[:, : self.sources], self.noise, flat=flat)

    def covariances(self, demixing: Array, variances: Array) -> Array:
        """Eq. 8, between the outputs."""
        return kernels.covariances(self.spectra, demixing, variances, self.noise)


def project_back(demixing: Array, sources: int) -> Array:
    """Scale each source's row so that it gives the source as the first microphone hears it."""
    result = demixing.copy()
    result[:, :sources] *= _scales(demixing, sources, 1)[:, 0]
    return result


def filters_for(demixing: Array, sources: int) -> Array:
    """The sources' rows, scaled so for every microphone, (batch, mics, sources, mics, bins)."""
    return demixing[:, None, :sources] * _scales(demixing, sources, demixing.shape[1])


def _scales(demixing: Array, sources: int, mics: int) -> Array:
    scales = kernels.invert(demixing)[0][:, :mics, :sources, None]
    # A source that the microphone does not hear at all must not make the matrix singular.
    least = _LEAST_GAIN / abs(demixing[:, None, :sources]).sum(axis=3, keepdims=True)
    return scales + 2 * least * (abs(scales) < least)
