"""Recordings that have been checked, and running them one by one or as a batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdb.devices import to_device

from .channels import Channels, instructive
from .tape import Tape
from .tracking import Tracker
from .windows import Piece, Pipeline

_BATCH_SAMPLES = 1 << 25
"""Of all channels of the mixtures that a GPU solves together."""


@dataclass(frozen=True)
class Job:
    """One recording, checked and ready to run."""

    pipeline: Pipeline
    channels: Channels
    samples: int
    blocks: Callable[[], Iterable[np.ndarray]]

    def normalised(self) -> Iterator[np.ndarray]:
        return map(self.channels.normalised, self.blocks())

    def pieces(self) -> Iterator[Piece]:
        """The output in order, each piece at the input's level."""
        return map(self.restored, self.pipeline.run(self.normalised(), self.samples))

    def restored(self, piece: Piece) -> Piece:
        levels = self.channels.levels[: len(piece.outputs), None, None].astype(np.float32)
        return replace(piece, outputs=piece.outputs * levels)

    def images(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs as (samples, sources, wanted channels), the channels in rising order."""
        return outputs[np.argsort(self.channels.used[: len(outputs)])].T


def in_batches(jobs: Sequence[Job]) -> list[list[Piece]]:
    """Each job's pieces, with short recordings of the same shape solved together."""
    pieces: dict[int, list[Piece]] = {}
    groups = defaultdict(list)
    for index, job in enumerate(jobs):
        rate = job.pipeline.method.framing.rate
        if job.pipeline.is_one_window(job.samples):
            signal = np.concatenate(list(job.normalised()), axis=1)
            if instructive(signal, rate).all():
                groups[rate, signal.shape].append((index, signal))
                continue
        pieces[index] = list(job.pieces())
    for (_, shape), members in groups.items():
        size = max(1, _BATCH_SAMPLES // (shape[0] * shape[1]))
        for first in range(0, len(members), size):
            indices, signals = zip(*members[first : first + size], strict=True)
            solved = _together(jobs[indices[0]].pipeline, signals)
            pieces |= {i: [jobs[i].restored(each)] for i, each in zip(indices, solved, strict=True)}
    return [pieces[index] for index in range(len(jobs))]


def _together(pipeline: Pipeline, signals: Sequence[np.ndarray]) -> list[Piece]:
    """Equally shaped signals, each one window with no digital silence."""
    renderer, samples = pipeline.renderer, signals[0].shape[1]
    batch = to_device(np.stack(signals), renderer.device)
    found = [
        pipeline.placed(solutions, np.array([0]), samples, 0, samples)
        for solutions in pipeline.method.solve(batch, renderer.wanted)
    ]
    pieces = {}
    if still := [item for item, stretches in enumerate(found) if len(stretches) == 1]:
        outputs, mended = renderer.whole(batch[still], [found[item][0].solution for item in still])
        for item, each, solution in zip(still, to_device(outputs, "cpu"), mended, strict=True):
            pieces[item] = Piece(each, [replace(found[item][0], solution=solution)])
    for item in set(range(len(found))) - set(still):
        tape, tracker = Tape(), Tracker()
        tape.append(signals[item])
        tracked = [pipeline.tracked(each, tape, tracker) for each in found[item]]
        outputs = renderer.render(tape, 0, samples, [each.solution for each in tracked])
        pieces[item] = Piece(outputs, tracked)
    return [pieces[item] for item in range(len(found))]
