"""The variance models of the paper and its slides."""

import numpy as np

from ssdb import Hits, Strategy
from ssdb.devices import Array, device_of, namespace, to_device

from . import kernels
from .loop import VarianceModel


class Flat(VarianceModel):
    """IVA: one variance for all bins of a frame (eq. 7)."""

    flat = True

    def variances(self, power: Array) -> Array:
        return power

    def contrast(self, power: Array, variances: Array) -> Array:
        return (1 + namespace(power).log(variances)).sum(axis=(1, 2))


class Free(VarianceModel):
    """ICA: a variance for each bin of each frame (eq. 12).

    Setting it to the power itself lets single frames decide the filter. A weak inverse-gamma
    prior prevents that, and makes the contrast that of Student's t distribution.
    """

    DEGREES = 4.0

    def variances(self, power: Array) -> Array:
        return (2 * power + self.DEGREES) / (2 + self.DEGREES)

    def contrast(self, power: Array, variances: Array) -> Array:
        return (1 + self.DEGREES / 2) * namespace(power).log(variances).sum(axis=(1, 2))


class LowRank(VarianceModel):
    """ILRMA: a sum of `rank` spectra, each with its own activity (eq. 14)."""

    def __init__(self, power: Array, rank: int) -> None:
        _, sources, frames, bins = power.shape
        random, device = np.random.default_rng(0), device_of(power)

        def drawn(least: float, *shape: int) -> Array:
            values = random.uniform(least, 1, (sources, *shape)).astype(np.float32)
            return to_device(values, device)

        level = power.mean(axis=2, keepdims=True)
        self.activations = drawn(0.1, frames, rank) * (power / level).mean(axis=3, keepdims=True)
        self.bases = drawn(0.9, rank, bins) * level

    def variances(self, power: Array) -> Array:
        return kernels.update_low_rank(power, self.activations, self.bases)


class Nearest(VarianceModel):
    """SSBSS: the most similar database entry, at the gain that fits best (eq. 21).

    Eq. 11 scales each bin to fit the last match, so an output left at that scale takes on the
    colour of its matches, right or wrong. Entries are what a microphone heard.
    """

    calibrated = True

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy

    def variances(self, power: Array) -> Array:
        bins, frames = self._strategy.bins, power.shape[:-1]
        hits = find(self._strategy, power[..., :bins].reshape(-1, bins), 1)
        self.matches = hits.ids.reshape(*frames, 1)
        matched = spectra_of(self._strategy, hits.ids[:, 0]) * hits.gains.astype(np.float32)
        matched = matched.reshape(*frames, bins)
        if bins == power.shape[-1]:
            return matched
        return namespace(power).concatenate([matched, beyond(power, bins)], axis=-1)


def beyond(power: Array, first: int) -> Array:
    """Variances above a database's range, which rise and fall with its top octave."""
    octave = power[..., first // 2 : first]
    level = octave.mean(axis=2, keepdims=True)
    level += 1e-4 * level.mean(axis=-1, keepdims=True)  # So that empty bins have no say.
    activity = (octave / level).mean(axis=-1, keepdims=True)
    return activity * (power[..., first:] / activity).mean(axis=2, keepdims=True)


def find(strategy: Strategy, power: Array, k: int) -> Hits:
    """The hits, on the device of `power`, wherever the strategy runs."""
    hits = strategy.search(to_device(power, getattr(strategy, "device", "cpu")), k)
    fields = hits.ids, hits.divergences, hits.gains
    return Hits(*(to_device(each, device_of(power)) for each in fields))


def spectra_of(strategy: Strategy, ids: Array) -> Array:
    """Entries' spectra, on the device of `ids`."""
    spectra = strategy.spectra(to_device(ids, getattr(strategy, "device", "cpu")))
    return to_device(spectra, device_of(ids)).astype(np.float32, copy=False)
