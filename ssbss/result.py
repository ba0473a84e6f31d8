"""What a separation returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ssdb import Framing, InputError
from ssdb.devices import to_device

from .pipeline.cleaned import Cleaned
from .pipeline.pieces import Job, Piece, Stretch
from .pipeline.tracks import Cast
from .pipeline.widened import Widened
from .recording.channels import Channels
from .spatial.filters import Filters
from .talkers.turns import Turn


@dataclass(frozen=True)
class Trace:
    """How the method saw the recording, frame by frame, in its last iteration."""

    seconds: np.ndarray
    """The centre of each frame."""
    variances: np.ndarray
    """v, (sources, frames, bins), in no particular unit, and 0 outside a talker's turns. `iva`
    has one bin."""
    matches: np.ndarray | None
    """The best entry, (sources, frames, bands). For `paper`, a database id in one band, negative
    for an entry that a variant added. For `search`, a row of the centroids: the built-in ones,
    then the database's; or -1 where a talker is silent or was passed through. None if nothing
    was searched."""
    objective: np.ndarray
    """Eq. 3 in each iteration, summed over the stretches."""

    @classmethod
    def of(cls, stretches: Sequence[Stretch], tracks: Sequence[int]) -> "Trace":
        seconds = np.concatenate([each.seconds for each in stretches])
        ends = np.cumsum([len(each.seconds) for each in stretches])

        def joined(name: str, missing: int) -> np.ndarray | None:
            whole = None
            for each, end in zip(stretches, ends, strict=True):
                if (part := getattr(each, name)) is not None:
                    if whole is None:
                        shape = len(tracks), len(seconds), part.shape[-1]
                        whole = np.full(shape, missing, part.dtype)
                    rows, sources = _rows(each, tracks)
                    whole[sources, end - len(each.seconds) : end] = to_device(part, "cpu")[rows]
            return whole

        variances = joined("variances", 0)
        assert variances is not None
        objective = np.sum([to_device(each.objective, "cpu") for each in stretches], axis=0)
        return cls(seconds, variances, joined("matches", -1), objective)


@dataclass(frozen=True)
class Result:
    sources: np.ndarray
    """float32 (samples, sources) in order of first speech, with no delay."""
    rate: int
    names: tuple[str, ...]
    """For each source, the label of its turns or its voice, or else "source1" and so on."""
    confidences: tuple[float | None, ...]
    """0 to 1 for a source that was recognised, and otherwise None."""
    turns: tuple[Turn, ...]
    """Who speaks when, in order of their starts."""
    references: tuple[int, ...]
    """For each source, the channel as which it is heard."""
    channels: tuple[int, ...]
    """The channels that were used, in rising order."""
    images: np.ndarray | None
    """If asked for, (samples, sources, channels): each source at each of `channels`."""
    notes: tuple[str, ...]
    """What was unusual about the input, and what was done about it."""
    _filters: Callable[[], Filters] = field(repr=False)
    _trace: Callable[[], Trace] = field(repr=False)

    @classmethod
    def of(cls, job: Job, pieces: Sequence[Piece], cast: Cast) -> "Result":
        recording, tracks = job.recording, cast.tracks
        sources = np.empty((recording.samples, len(tracks)), np.float32)
        parts = np.split(sources, np.cumsum([piece.sources.shape[1] for piece in pieces]))
        for piece, part in zip(pieces, parts, strict=False):
            for source, track in enumerate(tracks):
                part[:, source] = piece.sources[track]
        images = [piece.images[:, tracks] for piece in pieces if piece.images is not None]
        rising = np.argsort(recording.channels.used)
        stretches = [each for piece in pieces for each in piece.stretches]
        solved = job.job if isinstance(job, Widened) else job
        framing = job.framing.times(round(recording.rate / job.framing.rate))
        filters = partial(_filters_of, stretches, framing, solved.recording.channels, cast)
        return cls(
            sources,
            recording.rate,
            cast.meeting.names,
            tuple(voice.confidence for voice in cast.voices),
            cast.meeting.turns,
            cast.references,
            tuple(sorted(recording.channels.used)),
            np.concatenate(images, axis=-1)[rising].T if images else None,
            cast.notes,
            _no_filters if isinstance(solved, Cleaned) else filters,
            partial(Trace.of, stretches, tracks),
        )

    # Both have a row for everybody at all times, which in a long meeting is a lot of zeros.
    @cached_property
    def filters(self) -> Filters:
        return self._filters()

    @cached_property
    def trace(self) -> Trace:
        return self._trace()

    @property
    def objective(self) -> np.ndarray:
        return self.trace.objective

    @property
    def matches(self) -> np.ndarray | None:
        return self.trace.matches


def _rows(stretch: Stretch, tracks: Sequence[int]) -> tuple[list[int], list[int]]:
    """Those of its rows that are among the tracks, and where."""
    rows = [row for row, track in enumerate(stretch.tracks) if track in tracks]
    return rows, [tracks.index(stretch.tracks[row]) for row in rows]


def _no_filters() -> Filters:
    raise InputError(
        "a clean result has no filters, since cleaning is more than a matrix in each bin: "
        "separate without clean to get those that separate"
    )


def _filters_of(
    stretches: Sequence[Stretch], framing: Framing, channels: Channels, cast: Cast
) -> Filters:
    """The filters for the recording as it was given, rather than for its normalised channels."""
    shape = len(stretches), len(cast.tracks), len(channels.offsets), framing.bins
    heard = channels.levels[[channels.used.index(each) for each in cast.references]]
    gains = (heard[:, None] / channels.levels).astype(np.float32)[..., None]
    matrices = np.zeros(shape, np.complex64)
    for matrix, stretch in zip(matrices, stretches, strict=True):
        filters = to_device(stretch.filters, "cpu")
        for row, source in zip(*_rows(stretch, cast.tracks), strict=True):
            matrix[source, channels.used, : filters.shape[-1]] = filters[row] * gains[source]
            # Above the band that was solved, a fixed filter can only share.
            matrix[source, cast.references[source], filters.shape[-1] :] = 1 / len(filters)
    return Filters(framing, matrices, (0, *(each.start for each in stretches[1:])))
