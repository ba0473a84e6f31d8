"""The methods of the paper: IVA, ICA, ILRMA and SSBSS, each the one loop with its own model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import ssdb
from ssdb import Framing, Strategy
from ssdb.devices import Array, device_of, namespace, to_device

from .extended import Extended
from .loop import Fit, Update, iterate
from .method import Solution, solutions
from .mixture import Mixture, filters_for, project_back
from .models import Flat, Free, LowRank, Nearest
from .spatial.permutation import by_activity, reordered

_IVA_START_ITERATIONS = 4
_ILRMA_START_ITERATIONS = 30


def iva(mixture: Mixture, update: Update, iterations: int) -> Fit:
    return iterate(mixture, mixture.initial(), Flat(), update, iterations)


def ica(mixture: Mixture, update: Update, iterations: int) -> Fit:
    """Each bin on its own, and then the bins' orders aligned."""
    initial = mixture.initial()
    level = mixture.power(initial).mean(axis=(1, 2), keepdims=True)
    fit = iterate(mixture, initial / level**0.5, Free(), update, iterations)
    order = by_activity(mixture.power(project_back(fit.demixing, mixture.sources)))
    demixing, variances = reordered(fit.demixing, order), reordered(fit.variances, order)
    return replace(fit, demixing=demixing, variances=variances)


def ilrma(mixture: Mixture, update: Update, iterations: int, *, rank: int) -> Fit:
    return _low_rank(mixture, update, iterations, rank)[0]


def _low_rank(mixture: Mixture, update: Update, iterations: int, rank: int) -> tuple[Fit, LowRank]:
    """A few iterations of IVA come first; without them, ILRMA often ends with bands swapped."""
    demixing = iva(mixture, update, _IVA_START_ITERATIONS).demixing
    model = LowRank(mixture.power(demixing), rank)
    return iterate(mixture, demixing, model, update, iterations), model


def ssbss(mixture: Mixture, update: Update, iterations: int, *, strategy: Strategy) -> Fit:
    """Algorithm 1."""
    return iterate(mixture, mixture.initial(), Nearest(strategy), update, iterations)


def ilrma_then_ssbss(
    mixture: Mixture, update: Update, iterations: int, *, strategy: Strategy
) -> Fit:
    """ILRMA(1), whose filters SSBSS inherits and whose bases join its database."""
    fit, model = _low_rank(mixture, update, _ILRMA_START_ITERATIONS, rank=1)
    demixing = fit.demixing
    # Entries are spectra at a microphone, so filters and bases are both brought to that scale.
    projected = project_back(demixing, mixture.sources)
    rescaling = (mixture.power(projected) / mixture.power(demixing)).mean(axis=2, keepdims=True)
    bases = to_device((model.bases * rescaling)[..., : strategy.bins], "cpu")
    fits = []
    for item, own in enumerate(bases):  # No mixture of a batch may search another's bases.
        one, extra = slice(item, item + 1), ssdb.searcher(own[:, 0], device=device_of(demixing))
        parts = {name: getattr(mixture, name)[one] for name in ("spectra", "level", "noise")}
        alone = replace(mixture, **parts)
        nearest = Nearest(Extended(strategy, extra))
        fits.append(vars(iterate(alone, projected[one], nearest, update, iterations)).values())
    return Fit(*map(namespace(demixing).concatenate, zip(*fits, strict=True)))


@dataclass(frozen=True)
class Published:
    """One algorithm at one framing."""

    framing: Framing
    sources: int
    algorithm: Callable[[Mixture], Fit]
    least_bins: int = 16
    """How much of the spectrum the algorithm must be given, even if it is empty."""

    def solve(self, signals: Array) -> list[list[Solution]]:
        whole = Mixture.of(signals, self.framing, self.sources)
        mixture = whole.without_empty_top(self.least_bins)
        fit = self.algorithm(mixture)
        filters = filters_for(fit.demixing, self.sources)
        if mixture is not whole:
            # The sources share the next to nothing that is up there.
            xp, bins = namespace(filters), filters.shape[-1]
            shared = whole.identity()[:, :, None, :, bins:]
            filters = xp.concatenate([filters, shared.repeat(self.sources, 2) / self.sources], -1)
            if fit.variances.shape[-1] > 1:
                rest = fit.variances.min(axis=-1, keepdims=True).repeat(shared.shape[-1], -1)
                fit = replace(fit, variances=xp.concatenate([fit.variances, rest], axis=-1))
        return [[each] for each in solutions(signals.shape[-1], filters, fit)]
