"""Taking the room out of tracks that are separated already, in flat memory.

Separation gives each talker at every microphone, as if they had been alone. So one filter for each
talker serves their solos and their overlaps, and learns from both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdb import Framing
from ssdb.devices import Device, to_device
from ssdb.threads import cores, spread

from ..recording.recording import Recording
from ..search.cleaning import Cleaner
from ..search.ladder import Rung
from .pieces import Job, Piece

BLOCK = 35.0
"""Seconds, at least, that keep one filter. The last block also takes a short remainder."""
CONTEXT = 0.5
"""Seconds to each side that a sample of the output depends on, near enough."""

_MOST_AT_ONCE = 4
"""Talkers. Each core that has one adds to the memory."""


@dataclass(frozen=True)
class _Part:
    """A piece without its tracks' silence, which in a meeting is most of it."""

    bare: Piece
    """With no samples."""
    heard: np.ndarray
    """(tracks, samples), whether there is any sound."""
    images: list[np.ndarray]
    """For each track, (mics, samples that are heard), at about unit level."""

    @classmethod
    def of(cls, piece: Piece, levels: np.ndarray) -> "_Part":
        assert piece.images is not None
        heard = np.asarray(piece.images.any(axis=0))
        images = [piece.images[:, n].compress(own, axis=1) / levels for n, own in enumerate(heard)]
        return cls(replace(piece, sources=piece.sources[:, :0].copy(), images=None), heard, images)

    def spaced(self, tracks: Sequence[np.ndarray]) -> np.ndarray:
        """Each track's (rows, samples that are heard) with the silence put back, by row."""
        whole = np.zeros((len(tracks[0]), *self.heard.shape), np.float32)
        for track, own in enumerate(tracks):
            for row, samples in zip(whole[:, track], own, strict=True):
                row[self.heard[track]] = samples
        return whole


class _Track:
    """One talker's sound, joined up over their silences, from block to block."""

    def __init__(self, rung: Rung, mics: int, linear: bool, device: Device) -> None:
        self._cleaner, self._rung, self._device = Cleaner(rung, mics, linear), rung, device
        self._context = round(CONTEXT * rung.framing.rate)
        self._behind = np.empty((mics, 0), np.float32)
        self._fading = np.empty((0, 0), np.float32)

    def cleaned(
        self, parts: list[np.ndarray], ahead: np.ndarray, reference: int, wanted: list[int]
    ) -> list[np.ndarray]:
        """Each of the parts as (wanted, samples). `ahead` is how they go on."""
        ends = np.cumsum([part.shape[1] for part in [self._behind, *parts]])
        if ends[0] == ends[-1]:
            return [part[wanted] for part in parts]
        new = slice(int(ends[0]), int(ends[-1]))
        signal = np.hstack([self._behind, *parts, ahead[:, : self._context]])
        there, iterations = to_device(signal, self._device), self._rung.step.iterations
        outputs = to_device(self._cleaner.cleaned(there, new, reference, wanted, iterations), "cpu")
        if length := min(self._fading.shape[1], new.stop - new.start):
            join = outputs[:, new.start : new.start + length]
            join += np.linspace(1, 0, length, dtype=np.float32) * (self._fading[:, :length] - join)
        self._behind = signal[:, : new.stop][:, -self._context :].copy()
        self._fading = outputs[:, new.stop : new.stop + self._rung.framing.frame].copy()
        return np.split(outputs, ends, axis=1)[1:-1]


@dataclass(frozen=True)
class Cleaned:
    """A `Job`, around one that gives images."""

    job: Job
    rung: Rung
    images: bool
    linear: bool
    device: Device

    @property
    def recording(self) -> Recording:
        return self.job.recording

    @property
    def framing(self) -> Framing:
        return self.job.framing

    @property
    def tracks(self) -> int:
        return self.job.tracks

    @property
    def labels(self) -> tuple[str, ...]:
        return self.job.labels

    @property
    def music(self) -> tuple[int, ...]:
        return self.job.music

    def pieces(self) -> Iterator[Piece]:
        recording = self.recording
        levels = recording.channels.levels.astype(np.float32)[:, None]
        tracks = [
            _Track(self.rung, recording.mics, self.linear, self.device) for _ in range(self.tracks)
        ]
        block: list[_Part] = []
        given, gathered, least = 0, 0, BLOCK * recording.rate
        for part in (_Part.of(piece, levels) for piece in self.job.pieces()):
            if least <= gathered <= recording.samples - given - least / 2:
                yield from self._block(tracks, block, part, levels)
                block, given, gathered = [], given + gathered, 0
            block.append(part)
            gathered += part.heard.shape[1]
        yield from self._block(tracks, block, None, levels)

    def _block(
        self, tracks: list[_Track], block: list[_Part], following: _Part | None, levels: np.ndarray
    ) -> Iterator[Piece]:
        mics, references = list(range(len(levels))), block[-1].bare.references

        def cleaned(n: int) -> list[np.ndarray]:
            own = [part.images[n] for part in block]
            ahead = following.images[n] if following else own[0][:, :0]
            wanted = mics if self.images else [references[n]]
            outputs = tracks[n].cleaned(own, ahead, references[n], wanted)
            return [each * levels[wanted] for each in outputs]

        step, numbers = min(cores(), _MOST_AT_ONCE), range(self.tracks)
        found = [each for n in numbers[::step] for each in spread(cleaned, numbers[n : n + step])]
        for part, outputs in zip(block, zip(*found, strict=True), strict=True):
            whole = part.spaced(outputs)
            before = [part.images[n][[mic]] * levels[mic] for n, mic in enumerate(references)]
            yield replace(
                part.bare,
                sources=whole[references, numbers] if self.images else whole[0],
                images=whole if self.images else None,
                references=references,
                uncleaned=part.spaced(before)[0],
            )


class Live:
    """The same for a stream. It learns from all that it is first given, then from each step."""

    def __init__(
        self, rung: Rung, sources: int, levels: np.ndarray, linear: bool, device: Device
    ) -> None:
        self._cleaners = [Cleaner(rung, len(levels), linear) for _ in range(sources)]
        self._levels, self._device = levels.astype(np.float32)[:, None], device
        self._iterations, self._begun = rung.step.iterations, False

    def cleaned(self, images: np.ndarray, new: slice, references: Sequence[int]) -> np.ndarray:
        """(mics, sources, samples) at the input's level, to (sources, samples)."""
        outputs = np.zeros(images.shape[1:], np.float32)
        new, iterations = (new, 1) if self._begun else (slice(0, new.stop), self._iterations)
        self._begun = True
        for source, (cleaner, mic) in enumerate(zip(self._cleaners, references, strict=True)):
            heard = np.asarray(images[:, source].any(axis=0))
            if heard[new.start :].any():
                signal = to_device(images[:, source] / self._levels, self._device)
                output = to_device(cleaner.cleaned(signal, new, mic, [mic], iterations)[0], "cpu")
                outputs[source] = output * self._levels[mic] * heard
        return outputs
