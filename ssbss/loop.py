"""The one loop behind every method: Algorithm 1, with the variance model left open."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from ssdb.devices import Array, Device, device_of, namespace, to_device

from . import kernels
from .mixture import Mixture, project_back


class VarianceModel:
    """Turns the power of the current outputs into the variances v that they should have."""

    flat = False
    """Whether the model needs only each frame's mean power."""
    calibrated = False
    """Whether it needs the outputs at the first microphone's scale, as every search does."""
    matches: Array | None = None
    """The ids that its last search found, (batch, sources, frames, bands)."""

    def variances(self, power: Array) -> Array:
        """Shaped like `power`; further rows, if any, are for the background outputs."""
        raise NotImplementedError

    def contrast(self, power: Array, variances: Array) -> Array:
        """G of eq. 17, summed over sources and frames, (batch, bins)."""
        return kernels.contrast(power, namespace(power).ascontiguousarray(variances))


@dataclass(frozen=True)
class Update:
    """How demixing matrices follow the variances."""

    pairwise: bool
    """Two outputs at a time (IP2), rather than one (eq. 10 and 11)."""
    sweeps: int = 1

    def __call__(self, covariances: Array, demixing: Array, sources: int) -> Array:
        steps = self._steps(sources, demixing.shape[1], device_of(demixing))
        updated = kernels.solve_head(covariances, demixing, steps)
        if demixing.shape[1] == 2:  # The closed form holds up in float32.
            return updated
        # In a bin with fewer frames of sound than microphones, rounding can take over.
        xp = namespace(demixing)
        sane = abs(updated.sum(axis=(1, 2), keepdims=True)) < 1e15
        return xp.where(sane, updated, demixing)

    @cache  # noqa: B019 (a handful of small frozen instances)
    def _steps(self, sources: int, mics: int, device: Device) -> Array:
        pairs = [pair for pair in combinations(range(mics), 2) if pair[0] < sources]
        singles = [(n, n) for n in range(sources if self.pairwise else 0, mics)]
        sweep = pairs + singles if self.pairwise else singles
        return to_device(np.array(sweep * self.sweeps, np.int64), device)


@dataclass(frozen=True)
class Fit:
    """Where the loop ended."""

    demixing: Array
    variances: Array
    matches: Array | None
    objective: Array
    """Eq. 3 in each iteration, once its variances are found, (batch, iterations)."""


def iterate(
    mixture: Mixture, demixing: Array, model: VarianceModel, update: Update, iterations: int
) -> Fit:
    """Lines 4 to 9 of Algorithm 1."""
    sources, history = mixture.sources, []
    for _ in range(iterations):
        power = mixture.power(demixing, flat=model.flat)
        variances = model.variances(power)
        covariances = mixture.covariances(demixing, variances)
        contrast = model.contrast(power, variances[:, :sources])
        history.append(_objective(mixture, demixing, contrast, covariances))
        demixing = update(covariances, demixing, sources)
        if model.calibrated:
            demixing = project_back(demixing, sources)
    objective = namespace(demixing).stack(history, axis=1)
    return Fit(demixing, variances[:, :sources], model.matches, objective)


def _objective(mixture: Mixture, demixing: Array, contrast: Array, covariances: Array) -> Array:
    """Eq. 3. A background output adds its power over its variance."""
    per_bin = contrast - 2 * mixture.frames * kernels.invert(demixing)[1]
    for n in range(mixture.sources, mixture.mics):
        per_bin += mixture.frames * covariances[:, -1, n, n].real
    return per_bin.sum(axis=1, dtype=np.float64)
