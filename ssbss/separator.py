"""The public way in: arrays and settings in, results out."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

import ssdb
from ssdb import Database, InputError
from ssdb.devices import choose_device
from ssdb.threads import spread

from .assembly import is_strategy
from .method import Method
from .naming import Voices, named
from .pipeline.batches import in_batches
from .pipeline.driver import CLIP, Driver, Watch
from .pipeline.pieces import Job, Piece
from .pipeline.tracks import Tracks
from .recording.channels import MOST_CHANNELS, as_samples
from .recording.mixes import Opened, opened
from .recording.recording import Recording
from .result import Result
from .settings import Settings
from .talkers.turns import Meeting

GPU_BATCH = 64
"""The fewest clips for which "auto" takes the GPU."""

_BLOCK = 1 << 18


class Separator:
    """Settings with their database and searches prepared, for any number of recordings.

    It takes the keywords of `Settings`, and can be shared between threads.
    """

    def __init__(self, **options: Any) -> None:
        self.settings = settings = Settings(**options)
        # Launching its kernels takes a GPU longer than the CPU needs for one recording, unless
        # every iteration searches a whole database.
        waits = settings.device == "auto" and settings.method != "paper"
        self.device = choose_device("cpu" if waits else settings.device)
        """Where one recording is separated. See `for_batch`."""
        given = settings.database
        self.database = ssdb.open(given) if isinstance(given, str | os.PathLike) else given
        # A strategy that is ready to search has a table of its own, with no voices in it.
        search: Any = "exact" if is_strategy(settings.search) else settings.search
        self.voices = Voices(self.database, search) if isinstance(self.database, Database) else None
        if settings.target is not None:
            if not isinstance(self.database, Database):
                raise InputError("a target needs a database made with ssdb build")
            self.database.select(settings.target)
        self.driver = Driver(settings, self.database, self.device)
        self.driver.kinship = self.voices.kinship if self.voices else None

    def separate(self, audio: ArrayLike, rate: int) -> Result:
        """Separate (samples, microphones)."""
        return self._separated(self._checked(audio, rate))

    def separate_many(self, recordings: Iterable[ArrayLike], rate: int) -> list[Result]:
        """Spread over the cores, or on a GPU with equally shaped ones in one batch."""
        checked = [self._checked(audio, rate) for audio in recordings]
        best = self.for_batch(len(checked), (each.seconds for each in checked))
        if best.device == "cpu":
            return spread(self._separated, checked)
        return in_batches(spread(best.driver.job, checked), best._result)

    def for_batch(self, count: int, seconds: Iterable[float]) -> "Separator":
        """Itself, or its twin on the GPU if "auto" should take that for recordings so long."""
        settings = self.settings
        is_counted = settings.method != "search" or (settings.sources or 0) > 1
        if (settings.device, self.device) != ("auto", "cpu") or count < GPU_BATCH or not is_counted:
            return self
        has_gpu = choose_device("auto") == "cuda"
        return self._on_gpu if has_gpu and all(each <= CLIP for each in seconds) else self

    @cached_property
    def _on_gpu(self) -> "Separator":
        return Separator(**vars(self.settings) | {"device": "cuda", "database": self.database})

    def listen(self, audio: ArrayLike, rate: int) -> Meeting:
        """Who speaks when in (samples, microphones), without separating."""
        return self.meeting(self._checked(audio, rate))

    def listen_to_file(self, path: str | os.PathLike[str]) -> Meeting:
        """The same in flat memory."""
        with opened(Path(path)) as source:
            return self.meeting(self.driver.checked(source, Path(path).stem))

    def meeting(self, recording: Recording, watch: Watch = lambda _: None) -> Meeting:
        """Who speaks when, by name where the database knows them."""
        meeting = self.driver.listen(recording, watch)
        if self.voices:
            return named(meeting, recording.normalised(), recording.rate, self.voices)
        return meeting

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
