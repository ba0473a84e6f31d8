"""What is known of the tracks only at the end: their order, their names and their turns."""

from dataclasses import dataclass, replace

import numpy as np

from ..naming import Listener, Named, Voices
from ..settings import Settings
from ..talkers.audition import Audition
from ..talkers.turns import Meeting, Turn
from .pieces import Job, Piece

EMPTY = 1e-5
"""A track with less than this share of the energy holds only the trace that joining leaves."""


@dataclass(frozen=True)
class Cast:
    """The tracks that are given out, in order of first speech."""

    voices: tuple[Named, ...]
    """Each one's `source` is the track that it had in the pieces."""
    meeting: Meeting
    references: tuple[int, ...]
    """Channels of the recording as it was given."""
    notes: tuple[str, ...]

    @property
    def tracks(self) -> list[int]:
        return [voice.source for voice in self.voices]


class Tracks:
    """Hears the pieces of one job, in bounded memory."""

    def __init__(self, job: Job, settings: Settings, voices: Voices | None) -> None:
        self._job, self._settings = job, settings
        self._listener = Listener(voices, job.tracks, job.recording.rate, settings.target)
        self._energies, self._sounding = np.zeros(job.tracks), np.zeros(job.tracks, bool)
        self._audition = Audition(job.recording.rate, job.tracks)
        self._turns: tuple[Turn, ...] = ()
        self._references: tuple[int, ...] = ()

    def hear(self, piece: Piece) -> None:
        # Cleaning takes every track for a voice, and would make music seem one.
        sources = piece.sources if piece.uncleaned is None else piece.uncleaned
        self._listener.hear(sources)
        self._turns, self._references = piece.turns, piece.references
        self._sounding |= piece.sources[:, ::7].any(axis=1)
        if self._least < self._job.tracks:
            self._audition.hear(sources)
            levels = self._job.recording.channels.levels[list(piece.references)]
            self._energies += np.square(sources[:, ::7] / levels[:, None]).sum(axis=1)

    def cast(self) -> Cast:
        job, speakers = self._job, [turn.source for turn in sorted(self._turns)]
        order = list(dict.fromkeys([*speakers, *range(job.tracks)]))
        for track in order[::-1]:
            is_empty = self._energies[track] < EMPTY * self._energies.sum()
            if is_empty and track not in speakers and len(order) > self._least:
                order.remove(track)
        scores = {track: self._audition.musicality(track, track in job.music) for track in order}
        music = [track for track in order if scores[track] > 0]
        if not music and len(order) > self._most:
            music = [max(scores.keys() & job.music, key=scores.__getitem__)]
        notes: tuple[str, ...] = ()
        if music and len(order) - len(music) >= self._least:
            notes = (f"music or clatter was left out: ask for {len(order)} sources to keep it",)
            order = [track for track in order if track not in music]
        if (found := self._sounding[order].sum()) < len(order):
            notes += (f"speech was found in only {found} of the {len(order)} tracks asked for",)
        voices = self._listener.names(order, job.labels)
        numbers = {voice.source: number for number, voice in enumerate(voices)}
        turns = [replace(t, source=numbers[t.source]) for t in self._turns if t.source in numbers]
        return Cast(
            tuple(voices),
            Meeting(tuple(sorted(turns, key=lambda t: t.start)), tuple(v.name for v in voices)),
            tuple(job.recording.channels.used[self._references[v.source]] for v in voices),
            (*job.recording.notes, *notes),
        )

    @property
    def _most(self) -> int:
        return max(self._least, self._settings.bounds[1])

    @property
    def _least(self) -> int:
        counts = self._settings.method == "search" and self._settings.turns is None
        return self._settings.bounds[0] if counts else self._job.tracks
