"""Live separation: the steps of a recording, with only the past to listen to."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ssdb import InputError

from .live.blind import Blind
from .live.feed import Feed
from .live.floor import Floor
from .live.guided import Guided
from .live.hearing import takes_turns
from .live.names import Names
from .recording.channels import MOST_CHANNELS, as_samples, candidates
from .separator import Separator
from .settings import checked_rate
from .talkers.turns import Turn

_LOOKAHEAD = 0.23
"""The share of the delay that lets the filters see ahead. The rest is the step."""
_FADE = 0.016
_SCOUTING = 0.75
"""Seconds between the times that a blind stream listens for turns, at the least."""


class Stream:
    """Separates audio as it arrives, and says who speaks. It takes the keywords of `Settings`.

    `process` returns each sample's sources at most `delay` seconds after it was given, and
    `finish` returns the rest. Joined up, they are aligned with the input and as long, however
    the input was cut into chunks.

    There are two sources by default. With `sources=None`, or bounds on their number, talkers are
    found as they first speak, and each adds a column.
    """

    def __init__(self, rate: int, channels: int, *, delay: float = 0.5, **options: Any) -> None:
        self._separator = Separator(**options)
        settings = self._separator.settings
        if settings.images or settings.target is not None or settings.turns is not None:
            raise InputError("a stream takes no images, target or turns: separate a recording")
        if not isinstance(channels, int | np.integer):
            raise InputError(f"channels must be their number: got {channels!r}")
        if not isinstance(delay, int | float | np.floating) or not 0.1 <= delay <= 4:
            raise InputError(f"delay must be 0.1 to 4 seconds: got {delay!r}")
        listens = settings.method == "search"
        counts = listens and ("sources" in options or settings.min_sources or settings.max_sources)
        self._least, self._most = settings.bounds if counts else (settings.sources or 2,) * 2
        needed = 2 if listens else self._most
        self._offered = candidates(channels, needed, settings.channels, settings.reference)
        self._is_blind = (settings.sources or not counts) and 2 <= self._most <= len(self._offered)
        self._rate, self._count = checked_rate(rate), channels
        self._separator.method(rate)
        self._ahead = round(_LOOKAHEAD * delay * rate)
        self._step = int(delay * rate) - self._ahead
        self.delay = (self._step + self._ahead) / rate
        self._restart()

    def _restart(self) -> None:
        separator, rate = self._separator, self._rate
        self._feed = feed = Feed(rate, self._count, self._offered, separator.settings.reference)
        self._floor = Floor(rate, self._least, self._most)
        self._names = Names(separator.voices, rate, self._most)
        self._way: Blind | Guided = (
            Blind(separator, feed, self._most)
            if self._is_blind
            else Guided(separator, feed, self._floor)
        )
        self._given, self._scouted, self._finished = 0, 0, False
        self._overlap = self._owed = np.empty((self._least, 0), np.float32)

    @property
    def problem(self) -> str | None:
        """Why the loudest channel is just being passed to the first output, if it is."""
        return self._way.problem

    @property
    def speaking(self) -> tuple[int, ...]:
        """The columns whose talkers speak at the last sample that was returned."""
        return () if self._finished else self._floor.speaking

    @property
    def turns(self) -> tuple[Turn, ...]:
        """Who spoke when in the samples returned so far. Only a turn that goes on ever changes."""
        return self._floor.turns()

    @property
    def names(self) -> tuple[str, ...]:
        """For each column, its label in the database once recognised, or "source1" and so on."""
        return tuple(each.name for each in self._names.of(self._floor.columns))

    @property
    def confidences(self) -> tuple[float | None, ...]:
        """For each name, the probability that it is right, or None if it is only a number."""
        return tuple(each.confidence for each in self._names.of(self._floor.columns))

    def process(self, chunk: ArrayLike) -> np.ndarray:
        """Take (samples, channels); return the (samples, sources) that are ready, maybe none.

        NaN or infinity raises, but is first taken in as 0, so that the stream stays in step.
        """
        if self._finished:
            self._restart()
        feed = self._feed
        try:
            samples = as_samples(chunk, feed.buffer.stop, max(self._count, MOST_CHANNELS))
        except InputError as error:
            if (given := np.asarray(chunk)).dtype.kind != "f" or (abs(given) < 1e30).all():
                raise
            self._owed = self.process(np.where(abs(given) < 1e30, given, 0)).T
            place = str(error).partition(":")[0]
            raise InputError(f"{place}: it was taken as 0, so go on with the next chunk") from None
        if samples.shape[1] != self._count:
            raise InputError(f"a chunk must be (samples, {self._count}): got {samples.shape}")
        feed.buffer.append(samples.T.astype(np.float32))
        ready, self._owed = [self._owed], self._overlap[:, :0]
        while feed.now + self._step <= feed.buffer.stop:
            ready.append(self._advance(feed.now + self._step, self._ahead))
        return self.joined(each.T for each in [*ready, self._overlap[:, :0]])

    def finish(self) -> np.ndarray:
        """The remaining (samples, sources). Turns and names stay until the next chunk, with which
        the stream begins anew."""
        if self._finished:
            self._restart()
        stop, self._finished = self._feed.buffer.stop, True
        rest = self._advance(stop, 0) if stop else self._overlap
        self._names.flush()
        return self.joined([self._owed.T, rest.T])

    @staticmethod
    def joined(outputs: Iterable[np.ndarray]) -> np.ndarray:
        """Outputs of `process` and `finish` as one array. Talkers are silent until they appear."""
        parts = list(outputs)
        width = max((each.shape[1] for each in parts), default=0)
        whole, start = np.zeros((sum(map(len, parts)), width), np.float32), 0
        for each in parts:
            whole[start : (start := start + len(each)), : each.shape[1]] = each
        return whole

    def _is_conversation(self) -> bool:
        """Whether a blind stream has turned out to have turns, which guide it far better."""
        way, feed = self._way, self._feed
        if not isinstance(way, Blind) or self._separator.settings.method != "search":
            return False
        if feed.now < self._scouted + _SCOUTING * feed.rate or way.problem or not way.channels:
            return False
        self._scouted, read = feed.now, partial(feed.read, way.channels)
        return self._floor.is_orderly() and takes_turns(read, feed.rate, feed.now)

    def _advance(self, now: int, ahead: int) -> np.ndarray:
        """Learn from everything up to `now`, and give the output up to `ahead` before it."""
        feed, floor, start, stop = self._feed, self._floor, self._given, now - ahead
        feed.advance(now)
        floor.advance(now)
        if self._is_conversation():
            self._way = Guided(self._separator, feed, floor)
        faded = min(now, stop + round(_FADE * self._rate))
        found = self._way.outputs(start, stop - start)
        outputs = feed.passed(start, floor.columns) if found is None else found
        if isinstance(self._way, Blind) or self._way.problem:
            floor.hear(outputs, start)
        floor.say(stop)
        earlier = np.pad(self._overlap, [(0, len(outputs) - len(self._overlap)), (0, 0)])
        fade = np.linspace(0, 1, earlier.shape[1] + 2, dtype=np.float32)[1:-1]
        outputs[:, : len(fade)] += (1 - fade) * (earlier - outputs[:, : len(fade)])
        outputs, self._overlap = np.split(outputs[:, : faded - start], [stop - start], axis=1)
        self._given = stop
        self._names.hear(outputs)
        return outputs
