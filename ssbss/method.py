"""What a separation method is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, device_of, namespace, to_device

from .loop import Fit

_TRACE = 1e-3
"""What an emptied output keeps, so that the filters stay invertible."""


@dataclass(frozen=True)
class Solution:
    """How to separate one stretch of a signal, during which nobody moves."""

    start: int
    stop: int
    filters: Array
    """For each source as each microphone hears it, (mics, sources, mics, bins), at the method's
    `framing`."""
    objective: Array
    """(iterations,)."""
    variances: Array
    """(sources, frames, bins), at the method's `framing`."""
    matches: Array | None
    """(sources, frames, bands)."""
    noise: Array = None
    """For the mask, if any: the steady noise in those, (mics, sources, 1, bins), at its framing."""
    leakage: Array = None
    """For the mask: the share of the others' power that is left in an output."""
    seconds: Array = None
    """The centre of each frame of the variances, once it has its place in a recording."""

    def louder(self, gain: float) -> "Solution":
        """For the same signal at that many times the power."""
        noise = None if self.noise is None else gain * self.noise
        return replace(self, variances=gain * self.variances, noise=noise)

    def at(self, mics: Sequence[int] | np.ndarray) -> Array:
        """The filters that give each source as its own microphone hears it."""
        rows = [self.filters[int(mic), source] for source, mic in enumerate(mics)]
        return namespace(self.filters).stack(rows)

    def poured(self, matrix: np.ndarray) -> "Solution":
        """The solution whose outputs are that matrix of zeros and ones times this one's."""
        matrix, owners = matrix.astype(np.float32), matrix.argmax(axis=1)
        empty = np.flatnonzero(~matrix.any(axis=1))
        owners[empty] = np.setdiff1d(np.arange(len(matrix)), np.delete(owners, empty))
        matrix[:, owners[empty]] *= 1 - _TRACE
        matrix[empty, owners[empty]] = _TRACE
        gains = to_device(matrix, device_of(self.filters))
        return replace(
            self,
            filters=_mixed(gains, self.filters),
            variances=_mixed(gains**2, self.variances),
            matches=None if self.matches is None else self.matches[owners.tolist()],
            noise=None if self.noise is None else _mixed(gains**2, self.noise),
        )


def _mixed(matrix: Array, values: Array) -> Array:
    """The matrix times (..., sources, rows, bins), over the sources."""
    return (matrix @ values.reshape(*values.shape[:-2], -1)).reshape(values.shape)


class Method(Protocol):
    """A method with its settings, for one sample rate."""

    @property
    def framing(self) -> Framing:
        """That of its filters."""

    def solve(self, signals: Array) -> list[list[Solution]]:
        """For each of (batch, mics, samples), the stretches that cover it, in order.

        Signals have about unit level and no digital silence.
        """


def solutions(samples: int, filters: Array, fit: Fit, *for_mask: Array) -> list[Solution]:
    """A batch, as one whole-length solution for each of its signals."""
    parts = filters, fit.objective, fit.variances, fit.matches, *for_mask
    return [
        Solution(0, samples, *(None if part is None else part[item] for part in parts))
        for item in range(len(filters))
    ]
