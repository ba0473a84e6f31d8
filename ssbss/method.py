"""What a separation method is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, namespace

from .loop import Fit
from .mixture import Mixture, project_back


@dataclass(frozen=True)
class Solution:
    """How to separate one stretch of a signal, during which nobody moves."""

    start: int
    stop: int
    filters: Array
    """(wanted microphones, sources, microphones, bins), at the method's `framing`."""
    objective: Array
    """(iterations,)."""
    variances: Array
    """(sources, frames, bins), at the method's `framing`."""
    matches: Array | None
    """(sources, frames, bands)."""
    noise: Array = None
    """For the mask, if any: steady noise in each output, (sources, 1, bins), at its framing."""
    leakage: Array = None
    """For the mask: the share of the others' power that is left in an output."""
    present: np.ndarray | None = None
    """Whether each source speaks in each frame of the variances, if the method knows."""

    def louder(self, gain: float) -> "Solution":
        """For the same signal at that many times the power."""
        noise = None if self.noise is None else gain * self.noise
        return replace(self, variances=gain * self.variances, noise=noise)

    def reordered(self, order: list[int]) -> "Solution":
        """With its sources in another order."""
        return replace(
            self,
            filters=self.filters[:, order],
            variances=self.variances[order],
            matches=None if self.matches is None else self.matches[order],
            noise=None if self.noise is None else self.noise[order],
            present=None if self.present is None else self.present[order],
        )


class Method(Protocol):
    """A method with its settings, for one sample rate."""

    @property
    def framing(self) -> Framing:
        """That of its filters."""

    def solve(self, signals: Array, wanted: Sequence[int]) -> list[list[Solution]]:
        """For each of (batch, mics, samples), the stretches that cover it, in order.

        Signals have about unit level and no digital silence. The filters give each source as
        the `wanted` microphones hear it, of which the first is microphone 0.
        """


def filters_for(mixture: Mixture, demixing: Array, wanted: Sequence[int]) -> Array:
    """(batch, wanted, sources, mics, bins)."""
    scaled = [project_back(demixing, mixture.sources, mic)[:, : mixture.sources] for mic in wanted]
    return namespace(demixing).stack(scaled, axis=1)


def solutions(samples: int, filters: Array, fit: Fit, *for_mask: Array) -> list[Solution]:
    """A batch, as one whole-length solution for each of its signals."""
    parts = filters, fit.objective, fit.variances, fit.matches, *for_mask
    return [
        Solution(0, samples, *(None if part is None else part[item] for part in parts))
        for item in range(len(filters))
    ]
