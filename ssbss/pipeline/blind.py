"""Separating a recording with nothing known but the number of sources, one window at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdb import Framing, InputError
from ssdb.devices import Array, namespace, to_device
from ssdb.threads import spread

from ..method import Method, Solution
from ..recording.buffer import SampleBuffer
from ..recording.recording import Recording
from ..talkers.activity import TrackTurns
from ..talkers.roster import joining
from .following import Follower, microphones_of, solved
from .pieces import Piece, Stretch
from .rendering import Renderer, Wishes, own

WINDOW = 20
"""Seconds solved together. The last window takes up to half as much again."""


def is_one_window(samples: int, rate: int) -> bool:
    return samples <= 1.5 * WINDOW * rate


@dataclass(frozen=True)
class Blind:
    """A `Job`."""

    recording: Recording
    tracks: int
    method: Method
    renderer: Renderer
    wishes: Wishes
    labels: tuple[str, ...] = ()
    music: tuple[int, ...] = ()
    found: tuple[Solution, ...] | None = None
    """The stretches of the first window, if they are solved already."""

    @property
    def framing(self) -> Framing:
        return self.method.framing

    def pieces(self) -> Iterator[Piece]:
        recording, renderer, rate = self.recording, self.renderer, self.recording.rate
        buffer, blocks, samples = SampleBuffer(), recording.normalised(), recording.samples
        follower, turns = Follower(renderer, self.tracks), TrackTurns(rate, self.tracks)
        current: list[Solution] = []
        start = written = 0
        while start < samples:
            stop = samples if is_one_window(samples - start, rate) else start + WINDOW * rate
            while buffer.stop < stop:
                buffer.append(next(blocks))
            found = list(self.found or ())
            if start or self.found is None:
                signal = buffer.take(start, stop)
                found = solved(self.method, renderer, signal, start, recording.channels.gated)
            if len(found) == 1 and stop - start == samples:
                yield from clips(
                    [self], to_device(buffer.take(0, stop)[None], renderer.device), found
                )
                return
            # A short last stretch has more to learn from the next window.
            if stop < samples and found and found[-1].start > start + WINDOW * rate // 2:
                stop = found.pop().start
            for index, each in enumerate(found):
                found[index], outputs = follower.follow(each, buffer.take(each.start, each.stop))
                turns.hear(outputs)
            if not found:
                turns.hear(np.zeros((self.tracks, stop - start), np.float32))
            current += found
            if stop == samples and not current:
                raise InputError(
                    "the audio is constant but for jumps: there is nothing to separate"
                )
            ready = stop if stop == samples else stop - renderer.margin
            references = self.wishes.references(follower.microphones.tolist(), recording.channels)
            wanted, first = self._wanted(references), renderer.context(written)
            if current:
                outputs = renderer.render(buffer.take(first, stop), first, current, wanted)
            else:
                outputs = np.zeros((len(wanted), self.tracks, stop - first), np.float32)
            piece = self._piece(
                outputs[..., written - first : ready - first], wanted, references, found
            )
            yield replace(piece, turns=turns.turns()) if stop == samples else piece
            start, written = stop, ready
            buffer.forget(renderer.context(written))
            while len(current) > 1 and current[1].start < buffer.start:
                del current[0]

    def _wanted(self, references: Sequence[int]) -> list[int]:
        return list(range(self.recording.mics)) if self.wishes.images else sorted(set(references))

    def _piece(
        self,
        outputs: np.ndarray,
        wanted: list[int],
        references: tuple[int, ...],
        solutions: list[Solution],
    ) -> Piece:
        """From outputs at unit level, (wanted, tracks, samples)."""
        tracks = tuple(range(self.tracks))
        images = outputs * self.recording.channels.levels[wanted, None, None].astype(np.float32)
        sources = own(images, wanted, references)
        stretches = [
            Stretch(
                s.start, tracks, s.at(references), s.seconds, s.variances, s.matches, s.objective
            )
            for s in solutions
        ]
        return Piece(sources, images if self.wishes.images else None, references, stretches)


def clips(jobs: Sequence[Blind], signals: Array, solutions: Sequence[Solution]) -> list[Piece]:
    """Like jobs that are each one stretch, as a batch: filtered once, with nobody to follow."""
    xp, renderer, rate = namespace(signals), jobs[0].renderer, jobs[0].recording.rate
    filters = xp.stack([each.filters for each in solutions])
    best = microphones_of(filters, renderer.framing)
    references = [
        job.wishes.references(b, job.recording.channels) for job, b in zip(jobs, best, strict=True)
    ]
    wanted = jobs[0]._wanted(np.append(best, references).tolist())
    linear = renderer.linear(signals, [0], [filters[:, wanted]])
    heard = to_device(linear, "cpu")

    def examined(item: int) -> tuple[np.ndarray | None, TrackTurns]:
        outputs = own(heard[item], wanted, best[item])
        matrix, turns = joining(outputs, rate), TrackTurns(rate, len(outputs))
        turns.hear(outputs if matrix is None else matrix.astype(np.float32) @ outputs)
        return matrix, turns

    examinations, solutions = spread(examined, range(len(jobs))), list(solutions)
    for item, (matrix, _) in enumerate(examinations):
        if matrix is not None:
            solutions[item] = solutions[item].poured(matrix)
            linear[item] = renderer.linear(signals[item], [0], [solutions[item].filters[wanted]])
    fields = ["noise", "leakage"] if renderer.mask else []
    stacks = {name: xp.stack([getattr(each, name) for each in solutions]) for name in fields}
    outputs = renderer.finished(signals, linear, [0], [replace(solutions[0], **stacks)], wanted)
    outputs = to_device(outputs, "cpu")

    def finished(item: int) -> Piece:
        piece = jobs[item]._piece(outputs[item], wanted, references[item], [solutions[item]])
        return replace(piece, turns=examinations[item][1].turns())

    return spread(finished, range(len(jobs)))
