"""The default method from start to finish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ssdb import Framing
from ssdb.devices import Array, namespace

from ..loop import Fit
from ..method import Solution, solutions
from ..mixture import Mixture, filters_for
from ..spatial.mask import leakage
from . import directions, movement
from .bands import Band
from .rungs import lengthened, noise_gains, refine, steady_noise

BROAD = 0, 1000, 3000, 8000
"""Band edges in Hz. Broad bands hold a voice together; narrow ones follow it more closely."""
NARROW = 0, 500, 1000, 2000, 4000, 8000


@dataclass(frozen=True)
class Step:
    """The plan for one rung."""

    milliseconds: int
    edges: tuple[int, ...]
    iterations: int
    shrinkage: float = 0.0
    """How many of this rung's frame lengths it takes to trust it as much as the one before."""


@dataclass(frozen=True)
class Effort:
    steps: tuple[Step, ...]
    realignments: int
    """Among three or more talkers."""
    guided: Step
    """The one rung of a stretch whose talkers are known: their solos allow long frames."""
    cleaning: Step
    """Frames so short that little of the room fits into one."""


EFFORTS = {
    "low": Effort(
        (Step(128, BROAD, 1), Step(256, NARROW, 1, 0.5)),
        1,
        Step(768, NARROW, 1),
        Step(40, BROAD, 2),
    ),
    "normal": Effort(
        (Step(128, BROAD, 3), Step(256, NARROW, 3, 0.5), Step(512, NARROW, 2, 5)),
        4,
        Step(768, NARROW, 3),
        Step(40, BROAD, 3),
    ),
    "high": Effort(
        (Step(128, BROAD, 8), Step(256, NARROW, 8, 0.5), Step(512, NARROW, 5, 5)),
        6,
        Step(768, NARROW, 6),
        Step(40, BROAD, 6),
    ),
}


@dataclass(frozen=True)
class Rung:
    step: Step
    framing: Framing
    bands: Sequence[Band]


class Ladder:
    """Short frames find the talkers; longer ones then cover more of the room's echoes."""

    def __init__(self, rungs: Sequence[Rung], sources: int, realignments: int) -> None:
        self.rungs, self._sources, self._realignments = rungs, sources, realignments
        self.framing = rungs[-1].framing

    def of(self, sources: int) -> "Ladder":
        """The same for another number of sources."""
        return Ladder(self.rungs, sources, self._realignments)

    def short(self) -> "Ladder":
        """Its first two rungs, for so many microphones that longer frames would fill the memory."""
        return Ladder(self.rungs[:2], self._sources, self._realignments)

    def solve(self, signals: Array) -> list[list[Solution]]:
        mixture, fit = self.first_rung(signals)
        cuts = movement.cuts(mixture, fit)
        whole = [] if all(cuts) else self.climb(signals, mixture, fit)
        return [
            self._stretches(signals[item], edges) if edges else [whole[item]]
            for item, edges in enumerate(cuts)
        ]

    def _stretches(self, signal: Array, cuts: list[int]) -> list[Solution]:
        found = []
        for start, stop in pairwise([0, *cuts, signal.shape[-1]]):
            part = signal[None, :, start:stop]
            (solution,) = self.climb(part, *self.first_rung(part))
            found.append(replace(solution, start=start, stop=stop))
        return found

    def first_rung(self, signals: Array) -> tuple[Mixture, Fit]:
        rung = self.rungs[0]
        mixture = Mixture.of(signals, rung.framing, self._sources)
        fit = refine(mixture, directions.beamformers(mixture), rung.bands, rung.step.iterations)
        for _ in range(self._realignments if self._sources > 2 else 0):
            rows = directions.realigned(mixture, fit)
            fit = _after(fit, refine(mixture, rows, rung.bands, rung.step.iterations))
        return mixture, fit

    def climb(self, signals: Array, mixture: Mixture, fit: Fit) -> list[Solution]:
        """The other rungs. Long filters from little signal are held near the shorter ones."""
        samples, filters = signals.shape[-1], filters_for(fit.demixing, self._sources)
        noise = _noise(mixture, filters)
        for rung in self.rungs[1:]:
            mixture = Mixture.of(signals, rung.framing, self._sources)
            filters = lengthened(filters, rung.framing.frame)
            fit = _after(fit, refine(mixture, filters[:, 0], rung.bands, rung.step.iterations))
            trust = samples / (samples + rung.step.shrinkage * rung.framing.frame)
            filters += trust * (filters_for(fit.demixing, self._sources) - filters)
        return solutions(samples, filters, fit, noise, leakage(mixture.power(filters[:, 0])))


def _noise(mixture: Mixture, filters: Array) -> Array:
    """The steady noise in each output."""
    gains = noise_gains(filters)
    return steady_noise(mixture.power(filters[:, 0]) / gains[:, 0])[:, None, None, None] * gains


def _after(earlier: Fit, fit: Fit) -> Fit:
    history = [earlier.objective, fit.objective]
    return replace(fit, objective=namespace(fit.objective).concatenate(history, axis=1))
