"""Blind stretches, one after another: solving each, and keeping its talkers in their tracks.

A long recording and a stream both take these steps.
"""

from dataclasses import replace

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, to_device
from ssdb.framing import power

from ..method import Method, Solution
from ..recording.channels import telling_cells
from ..recording.survey import cell_length
from ..spatial.reference import best_microphones, contrasts
from ..talkers.roster import Roster
from .rendering import Renderer

HEARD = 0.01
"""The share of a stretch's power from which a track counts as having somebody in it."""
SETTLED = 1.0
"""Seconds. A shorter stretch is too unsure to choose microphones by."""


def solved(
    method: Method, renderer: Renderer, signal: np.ndarray, start: int, gated: bool
) -> list[Solution]:
    """One window's stretches. Digital silence is cut out, or it would count as sound."""
    rate, stop = method.framing.rate, start + signal.shape[1]
    loud, cell = telling_cells(signal, rate, gated)[1], cell_length(rate)
    if not loud.all():
        signal = signal[:, loud.repeat(cell)[: signal.shape[1]]]
    if signal.shape[1] <= cell:
        return []
    # The window's level may be far from the recording's. A power of two changes no rounding.
    level = 4.0 ** round(np.log2(float(signal.std()) + 1e-6) / 2)
    (solutions,) = method.solve(to_device(signal[None] / level, renderer.device))
    solutions = [each.louder(level**2) for each in solutions]
    return placed(solutions, method.framing, start + np.flatnonzero(loud) * cell, cell, start, stop)


def placed(
    solutions: list[Solution], framing: Framing, cells: np.ndarray, cell: int, start: int, stop: int
) -> list[Solution]:
    """Solutions of the cells at those positions, made to cover `start` to `stop`."""

    def position(offset: Array) -> Array:
        index = np.clip(offset // cell, 0, len(cells) - 1).astype(int)
        return cells[index] + offset - index * cell

    edges, found = [start, *(int(position(np.int64(s.start))) for s in solutions[1:]), stop], []
    for each, first, last in zip(solutions, edges, edges[1:], strict=False):
        centres = framing.centre(np.arange(each.variances.shape[1])) * framing.rate
        seconds = position(each.start + centres) / framing.rate
        found.append(replace(each, start=first, stop=last, seconds=seconds))
    return found


def microphones_of(filters: Array, framing: Framing) -> np.ndarray:
    """The best for each source of (..., microphones, sources, microphones, bins)."""
    top = framing.bins * 4000 // framing.rate + 1  # No more of them is looked at.
    return best_microphones(contrasts(power(filters[..., :top]).sum(axis=-2), framing))


class Follower:
    """Remembers who is in each track, and which microphone hears them best."""

    def __init__(self, renderer: Renderer, sources: int) -> None:
        self._renderer, self._roster = renderer, Roster(renderer.framing.rate, sources)
        self.microphones = np.zeros(sources, int)
        self._settled = np.zeros(sources, bool)

    def follow(self, solution: Solution, signal: np.ndarray) -> tuple[Solution, np.ndarray]:
        """With each voice whole and in its own track; and the tracks' linear outputs."""
        framing = self._renderer.framing
        best = microphones_of(solution.filters, framing)
        linear = self._renderer.linear(signal, [0], [solution.at(best)[None]])
        outputs = to_device(linear[0], "cpu")
        matrix = self._roster.follow(signal, outputs)
        energies = matrix * (outputs**2).sum(axis=1)
        if signal.shape[1] >= SETTLED * framing.rate:
            new = ~self._settled & (energies.sum(axis=1) > HEARD * energies.sum())
            self.microphones = np.where(new, best[energies.argmax(axis=1)], self.microphones)
            self._settled |= new
        return solution.poured(matrix), matrix.astype(np.float32) @ outputs
