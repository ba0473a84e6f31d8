"""Separating a recording of any length, one window at a time, in flat memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdb import Framing, InputError
from ssdb.devices import Array, Device, to_device

from .channels import CELL, dropouts, swings
from .clues import gather
from .filters import filtered
from .mask import masked
from .method import Method, Solution
from .splits import merged, merging, pouring
from .tape import Tape
from .tracking import Tracker

WINDOW = 20
"""Seconds solved together. The last window takes up to half as much again."""

_SILENCE = 1e-9
"""The power of digital silence, at the most, where the recording's is 1."""
_CAUTION = 2.0
"""Most stretches of a conversation hold one voice, but few whole recordings do."""


@dataclass(frozen=True)
class Stretch:
    """A solution, placed in the recording."""

    solution: Solution
    seconds: np.ndarray
    """The centre of each frame of its variances."""


@dataclass(frozen=True)
class Piece:
    """The next part of the output, and the stretches solved since the last."""

    outputs: np.ndarray
    """(wanted microphones, sources, samples), at unit level."""
    stretches: list[Stretch]


@dataclass(frozen=True)
class Pipeline:
    """From normalised (mics, samples) blocks to outputs."""

    method: Method
    sources: int
    wanted: Sequence[int]
    device: Device
    mask: Framing | None

    def run(self, blocks: Iterable[np.ndarray], samples: int) -> Iterator[Piece]:
        framing, tape, blocks = self.method.framing, Tape(), iter(blocks)
        window, tracker = WINDOW * framing.rate, Tracker()
        current: list[Solution] = []
        solved = written = 0
        while solved < samples:
            stop = samples if self.is_one_window(samples - solved) else solved + window
            while tape.stop < stop:
                tape.append(next(blocks))
            found = self.solve(tape.take(solved, stop), solved)
            # A short last stretch has more to learn from the next window.
            if stop < samples and found and found[-1].solution.start > solved + window // 2:
                stop = found.pop().solution.start
            if len(found) == 1 and stop - solved == samples:
                yield self._alone(found[0], tape)
                return
            found = [self.tracked(each, tape, tracker) for each in found]
            current += [each.solution for each in found]
            if stop == samples and not current:
                raise InputError(
                    "the audio is constant but for jumps: there is nothing to separate"
                )
            solved = stop
            ready = stop if stop == samples else stop - self._margin
            yield Piece(self.render(tape, written, ready, current), found)
            written = ready
            tape.forget(self._context(written))
            while len(current) > 1 and current[1].start < tape.start:
                del current[0]

    def run_together(self, signals: Sequence[np.ndarray]) -> list[Piece]:
        """Equally shaped signals, each one window with no digital silence, as one batch."""
        batch, pieces = to_device(np.stack(signals), self.device), []
        for signal, solutions in zip(signals, self.method.solve(batch, self.wanted), strict=True):
            tape, tracker = Tape(), Tracker()
            tape.append(signal)
            found = self._placed(solutions, np.array([0]), signal.shape[1], 0, tape.stop)
            if len(found) == 1:
                pieces.append(self._alone(found[0], tape))
                continue
            found = [self.tracked(each, tape, tracker) for each in found]
            outputs = self.render(tape, 0, tape.stop, [each.solution for each in found])
            pieces.append(Piece(outputs, found))
        return pieces

    def is_one_window(self, samples: int) -> bool:
        return samples <= 1.5 * WINDOW * self.method.framing.rate

    def sounding(self, signal: np.ndarray) -> np.ndarray:
        """For each short cell of the signal, whether it is more than digital silence."""
        return (swings(signal, self._cell) ** 2 > _SILENCE).any(axis=0)

    def instructive(self, signal: np.ndarray) -> np.ndarray:
        """The cells that filters may learn from: with sound, and with no channel dropping out."""
        each = swings(signal, self._cell)
        return (each**2 > _SILENCE).any(axis=0) & ~dropouts(each).any(axis=0)

    @property
    def _cell(self) -> int:
        return round(CELL * self.method.framing.rate)

    @property
    def _margin(self) -> int:
        """How far an output sample depends on the input to each side."""
        return self.method.framing.frame + (self.mask.frame if self.mask else 0)

    def _context(self, start: int) -> int:
        """Where to start reading for output from `start`, with frames on the usual grid."""
        hop = self.method.framing.hop
        return max(0, (start - self._margin) // hop * hop)

    def solve(self, signal: np.ndarray, start: int) -> list[Stretch]:
        """One window's stretches. Digital silence is cut out, or it would count as sound."""
        loud, cell, stop = self.instructive(signal), self._cell, start + signal.shape[1]
        if not loud.all():
            signal = signal[:, loud.repeat(cell)[: signal.shape[1]]]
        if signal.shape[1] <= cell:
            return []
        # The window's level may be far from the recording's. A power of two changes no rounding.
        level = 4.0 ** round(np.log2(float(signal[0].std()) + 1e-6) / 2)
        (solutions,) = self.method.solve(to_device(signal[None] / level, self.device), self.wanted)
        solutions = [each.louder(level**2) for each in solutions]
        return self._placed(solutions, np.flatnonzero(loud) * cell, cell, start, stop)

    def _placed(
        self, solutions: list[Solution], cells: np.ndarray, cell: int, start: int, stop: int
    ) -> list[Stretch]:
        """Solutions of the cells at those offsets from `start`, made to cover start to stop."""
        framing, found = self.method.framing, []

        def position(offset: Array) -> Array:
            index = np.clip(offset // cell, 0, len(cells) - 1).astype(int)
            return start + cells[index] + offset - index * cell

        edges = [start, *(int(position(np.int64(each.start))) for each in solutions[1:]), stop]
        for each, first, last in zip(solutions, edges, edges[1:], strict=False):
            centres = framing.centre(np.arange(each.variances.shape[1])) * framing.rate
            seconds = position(each.start + centres) / framing.rate
            found.append(Stretch(replace(each, start=first, stop=last), seconds))
        return found

    def _alone(self, stretch: Stretch, tape: Tape) -> Piece:
        """A whole recording that is one stretch: it is filtered once, and needs no tracking."""
        signal, solution = tape.take(0, tape.stop), stretch.solution
        linear = self._linear(signal, [0], [solution.filters])
        matrix = merging(signal, to_device(linear[0], "cpu"), self.method.framing.rate, _CAUTION)
        if matrix is not None:
            solution, linear = merged(solution, matrix), to_device(matrix, self.device) @ linear
        outputs = self._finished(signal, linear, [0], [solution])
        return Piece(outputs, [replace(stretch, solution=solution)])

    def tracked(self, stretch: Stretch, tape: Tape, tracker: Tracker) -> Stretch:
        """With each voice whole, and in its own output."""
        solution, rate = stretch.solution, self.method.framing.rate
        signal = tape.take(solution.start, solution.stop)
        outputs = to_device(self._linear(signal, [0], [solution.filters[:1]])[0], "cpu")
        if (matrix := merging(signal, outputs, rate)) is not None:
            solution, outputs = merged(solution, matrix), matrix @ outputs
        if pair := tracker.stepped(heard := gather(signal, outputs, rate)):
            solution, heard[pair[0]] = merged(solution, pouring(self.sources, *pair)), None
        return replace(stretch, solution=solution.reordered(tracker.follow(heard)))

    def render(self, tape: Tape, start: int, stop: int, solutions: list[Solution]) -> np.ndarray:
        """The outputs between two positions."""
        if not solutions:
            return np.zeros((len(self.wanted), self.sources, stop - start), np.float32)
        first = self._context(start)
        signal, starts = tape.take(first, stop + self._margin), [s.start - first for s in solutions]
        linear = self._linear(signal, starts, [each.filters for each in solutions])
        return self._finished(signal, linear, starts, solutions)[..., start - first : stop - first]

    def _linear(self, signal: np.ndarray, starts: list[int], filters: list[Array]) -> Array:
        """(wanted microphones, sources, samples), on the device."""
        rows = [each.reshape(-1, *each.shape[2:]) for each in filters]
        outputs = filtered(to_device(signal, self.device), self.method.framing, starts, rows)
        return outputs.reshape(-1, self.sources, signal.shape[1])

    def _finished(
        self, signal: np.ndarray, linear: Array, starts: list[int], solutions: list[Solution]
    ) -> np.ndarray:
        if not self.mask:
            return to_device(linear, "cpu")
        mics = to_device(signal[list(self.wanted)], self.device)
        outputs = to_device(masked(linear, mics, self.mask, starts, solutions), "cpu")
        if not (loud := self.sounding(signal)).all():
            outputs *= loud.repeat(self._cell)[: signal.shape[1]]
        return outputs
