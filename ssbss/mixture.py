"""The spectra of a mixture, and what every method does with a demixing matrix."""

from dataclasses import dataclass

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, namespace
from ssdb.framing import power

from . import kernels

_BIN_NOISE = 1e-7
_OVERALL_NOISE = 1e-11


@dataclass(frozen=True)
class Mixture:
    """A batch of equally long mixtures. `ssbss.kernels` states the axis order.

    Demixing matrices are square. Their first `sources` rows give the sources, and any others
    a background, so that every microphone is used.
    """

    spectra: Array
    """x."""
    noise: Array
    framing: Framing
    sources: int

    @classmethod
    def of(cls, signal: Array, framing: Framing, sources: int) -> "Mixture":
        """From (batch, mics, samples) of about unit level."""
        spectra = framing.analyse(signal)
        level = power(spectra[:, 0]).mean(axis=1)
        noise = _BIN_NOISE * level + _OVERALL_NOISE * (level.mean(axis=1, keepdims=True) + 1)
        return cls(spectra, noise, framing, sources)

    @property
    def mics(self) -> int:
        return self.spectra.shape[1]

    @property
    def frames(self) -> int:
        return self.spectra.shape[2]

    def identity(self) -> Array:
        """Demixing matrices that pass each microphone through."""
        xp, (batch, mics, _, bins) = namespace(self.spectra), self.spectra.shape
        return xp.tile(xp.eye(mics, dtype=np.complex64)[:, :, None], (batch, 1, 1, bins))

    def power(self, demixing: Array, *, flat: bool = False) -> Array:
        """The sources' power spectra (eq. 19), or with `flat` their means over the bins."""
        return kernels.demix_power(self.spectra, demixing[:, : self.sources], self.noise, flat=flat)

    def covariances(self, demixing: Array, variances: Array) -> Array:
        """Eq. 8, between the outputs."""
        return kernels.covariances(self.spectra, demixing, variances, self.noise)


def project_back(demixing: Array, sources: int, mic: int = 0) -> Array:
    """Scale each source's row so that it gives the source as that microphone hears it."""
    scales = kernels.invert(demixing)[0][:, mic, :sources, None]
    result = demixing.copy()
    # A source that the microphone does not hear at all must not make the matrix singular.
    result[:, :sources] *= scales + 1e-9 * (scales == 0)
    return result
