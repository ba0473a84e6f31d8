"""The methods of the paper: IVA, ICA, ILRMA and SSBSS, each the one loop with its own model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import ssdb
from ssdb import Framing, Strategy
from ssdb.devices import Array, device_of, namespace, to_device

from .extended import Extended
from .loop import Fit, Update, iterate
from .method import Solution, filters_for, solutions
from .mixture import Mixture, project_back
from .models import Flat, Free, LowRank, Nearest
from .permutation import by_activity, reordered

_ILRMA_START_ITERATIONS = 30


def iva(mixture: Mixture, update: Update, iterations: int) -> Fit:
    return iterate(mixture, mixture.identity(), Flat(), update, iterations)


def ica(mixture: Mixture, update: Update, iterations: int) -> Fit:
    """Each bin on its own, and then the bins' orders aligned."""
    level = mixture.power(mixture.identity()).mean(axis=(1, 2), keepdims=True)
    fit = iterate(mixture, mixture.identity() / level**0.5, Free(), update, iterations)
    order = by_activity(mixture.power(project_back(fit.demixing, mixture.sources)))
    demixing, variances = reordered(fit.demixing, order), reordered(fit.variances, order)
    return replace(fit, demixing=demixing, variances=variances)


def ilrma(mixture: Mixture, update: Update, iterations: int, *, rank: int) -> Fit:
    model = LowRank(mixture.power(mixture.identity()), rank)
    return iterate(mixture, mixture.identity(), model, update, iterations)


def ssbss(mixture: Mixture, update: Update, iterations: int, *, strategy: Strategy) -> Fit:
    """Algorithm 1 as printed."""
    return iterate(mixture, mixture.identity(), Nearest(strategy), update, iterations)


def ilrma_then_ssbss(
    mixture: Mixture, update: Update, iterations: int, *, strategy: Strategy
) -> Fit:
    """ILRMA(1), whose filters SSBSS inherits and whose bases join its database."""
    model = LowRank(mixture.power(mixture.identity()), rank=1)
    demixing = iterate(mixture, mixture.identity(), model, update, _ILRMA_START_ITERATIONS).demixing
    # Entries are spectra at a microphone, so filters and bases are both brought to that scale.
    projected = project_back(demixing, mixture.sources)
    rescaling = (mixture.power(projected) / mixture.power(demixing)).mean(axis=2, keepdims=True)
    bases = to_device((model.bases * rescaling)[..., : strategy.bins], "cpu")
    fits = []
    for item, own in enumerate(bases):  # No mixture of a batch may search another's bases.
        one, extra = slice(item, item + 1), ssdb.searcher(own[:, 0], device=device_of(demixing))
        alone = replace(mixture, spectra=mixture.spectra[one], noise=mixture.noise[one])
        nearest = Nearest(Extended(strategy, extra))
        fits.append(vars(iterate(alone, projected[one], nearest, update, iterations)).values())
    return Fit(*map(namespace(demixing).concatenate, zip(*fits, strict=True)))


@dataclass(frozen=True)
class Published:
    """One algorithm at one framing."""

    framing: Framing
    sources: int
    algorithm: Callable[[Mixture], Fit]

    def solve(self, signals: Array, wanted: Sequence[int]) -> list[list[Solution]]:
        mixture = Mixture.of(signals, self.framing, self.sources)
        fit = self.algorithm(mixture)
        filters = filters_for(mixture, fit.demixing, wanted)
        return [[each] for each in solutions(signals.shape[-1], filters, fit)]
