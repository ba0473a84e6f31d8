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

    DEGREES = 1.0

    def variances(self, power: Array) -> Array:
        return (2 * power + self.DEGREES) / (2 + self.DEGREES)

    def contrast(self, power: Array, variances: Array) -> Array:
        return (1 + self.DEGREES / 2) * namespace(power).log(variances).sum(axis=(1, 2))


class LowRank(VarianceModel):
    """ILRMA: a sum of `rank` spectra, each with its own activity (eq. 14)."""

    def __init__(self, power: Array, rank: int) -> None:
        batch, sources, frames, bins = power.shape
        random, device = np.random.default_rng(0), device_of(power)

        def drawn(*shape: int) -> Array:
            values = random.uniform(0.1, 1, (1, sources, *shape)).astype(np.float32)
            return to_device(values.repeat(batch, axis=0), device)

        self.activations = drawn(frames, rank)
        self.bases = drawn(rank, bins) * power.mean(axis=2, keepdims=True)

    def variances(self, power: Array) -> Array:
        return kernels.update_low_rank(power, self.activations, self.bases)


class Nearest(VarianceModel):
    """SSBSS: the most similar database entry, at the gain that fits best (eq. 21).

    Bins above the database's range share one variance, as in IVA. Where the input's range is
    the smaller, the missing bins of a query are filled in from its last match.
    """

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._last: Array | None = None

    def variances(self, power: Array) -> Array:
        xp, bins = namespace(power), self._strategy.bins
        rows = power.reshape(-1, power.shape[-1])
        queries = rows[:, :bins]
        if bins > rows.shape[1]:
            if self._last is None:
                top = rows[:, -rows.shape[1] // 4 :].mean(axis=1, keepdims=True)
                self._last = xp.broadcast_to(top, (len(rows), bins))
            queries = xp.concatenate([rows, self._last[:, rows.shape[1] :]], axis=1)
        hits = find(self._strategy, queries, 1)
        self.matches = hits.ids.reshape(*power.shape[:-1], 1)
        variances = spectra_of(self._strategy, hits.ids[:, 0]) * hits.gains.astype(np.float32)
        self._last = variances
        if bins < rows.shape[1]:
            upper = rows[:, bins:].mean(axis=1, keepdims=True)
            variances = xp.concatenate([variances, upper.repeat(rows.shape[1] - bins, 1)], axis=1)
        return xp.ascontiguousarray(variances[:, : rows.shape[1]]).reshape(power.shape)


def find(strategy: Strategy, power: Array, k: int) -> Hits:
    """The hits, on the device of `power`, wherever the strategy runs."""
    hits = strategy.search(to_device(power, getattr(strategy, "device", "cpu")), k)
    fields = hits.ids, hits.divergences, hits.gains
    return Hits(*(to_device(each, device_of(power)) for each in fields))


def spectra_of(strategy: Strategy, ids: Array) -> Array:
    """Entries' spectra, on the device of `ids`."""
    spectra = strategy.spectra(to_device(ids, getattr(strategy, "device", "cpu")))
    return to_device(spectra, device_of(ids)).astype(np.float32, copy=False)
