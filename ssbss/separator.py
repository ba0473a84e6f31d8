"""The public way in: arrays and settings in, results out."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

import ssdb
from ssdb import Database, InputError
from ssdb.devices import choose_device
from ssdb.threads import spread

from .method import Method
from .naming import Voices
from .pipeline.batches import in_batches
from .pipeline.driver import Driver
from .pipeline.pieces import Job, Piece
from .pipeline.tracks import Tracks
from .recording.channels import MOST_CHANNELS, as_samples
from .recording.mixes import Opened, opened
from .recording.recording import Recording
from .result import Result
from .settings import Settings
from .talkers.turns import Meeting

_BLOCK = 1 << 18


class Separator:
    """Settings with their database and searches prepared, for any number of recordings.

    It takes the keywords of `Settings`, and can be shared between threads.
    """

    def __init__(self, **options: Any) -> None:
        self.settings = settings = Settings(**options)
        self.device = choose_device(settings.device)
        given = settings.database
        self.database = ssdb.open(given) if isinstance(given, str | os.PathLike) else given
        self.voices = Voices(self.database) if isinstance(self.database, Database) else None
        if settings.target is not None:
            if not isinstance(self.database, Database):
                raise InputError("a target needs a database made with ssdb build")
            self.database.select(settings.target)
        self.driver = Driver(settings, self.database, self.device)

    def separate(self, audio: ArrayLike, rate: int) -> Result:
        """Separate (samples, microphones)."""
        return self._separated(self._checked(audio, rate))

    def separate_many(self, recordings: Iterable[ArrayLike], rate: int) -> list[Result]:
        """Spread over the cores, or on a GPU with equally shaped ones in one batch."""
        checked = [self._checked(audio, rate) for audio in recordings]
        if self.device == "cpu":
            return spread(self._separated, checked)
        return in_batches(spread(self.driver.job, checked), self._result)

    def listen(self, audio: ArrayLike, rate: int) -> Meeting:
        """Who speaks when in (samples, microphones), without separating."""
        return self.driver.listen(self._checked(audio, rate))

    def listen_to_file(self, path: str | os.PathLike[str]) -> Meeting:
        """The same in flat memory."""
        with opened(Path(path)) as source:
            return self.driver.listen(self.driver.checked(source, Path(path).stem))

    def method(self, rate: int) -> Method:
        """The blind method, prepared for that sample rate."""
        return self.driver.method(rate)

    def tracks(self, job: Job) -> Tracks:
        """Something to order and name the tracks of one job."""
        return Tracks(job, self.settings, self.voices)

    def _checked(self, audio: ArrayLike, rate: int) -> Recording:
        samples = as_samples(audio, widest=1024 if self.settings.channels else MOST_CHANNELS)
        starts = range(0, len(samples), _BLOCK)
        return self.driver.checked(
            Opened(rate, samples.shape[1], lambda: (samples[at : at + _BLOCK] for at in starts))
        )

    def _separated(self, recording: Recording) -> Result:
        job = self.driver.job(recording)
        return self._result(job, list(job.pieces()))

    def _result(self, job: Job, pieces: Sequence[Piece]) -> Result:
        tracks = self.tracks(job)
        for piece in pieces:
            tracks.hear(piece)
        return Result.of(job, pieces, tracks.cast())


def separate(audio: ArrayLike, rate: int, **options: Any) -> Result:
    """Separate the talkers in (samples, microphones). `Settings` lists the options."""
    return Separator(**options).separate(audio, rate)


def listen(audio: ArrayLike, rate: int, **options: Any) -> Meeting:
    """Find who speaks when in (samples, microphones), with the options of `separate`."""
    return Separator(**options).listen(audio, rate)
