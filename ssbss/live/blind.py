"""A stream of so many sources: the blind method, solved again and again on the last seconds."""

from dataclasses import replace

import numpy as np

from ssdb import InputError
from ssdb.devices import Array, to_device

from ..method import Solution
from ..mixture import Mixture, filters_for
from ..pipeline.cleaned import Live
from ..pipeline.following import Follower, solved
from ..pipeline.rendering import own
from ..recording.channels import Channels, telling_cells
from ..search import movement
from ..search.ladder import Ladder
from ..search.rungs import refine
from ..separator import Separator
from .feed import Feed

_AFRESH = 0.4
"""Filters are solved from scratch once this share of their history is new, or else refined."""
_JUMP = 100
"""A sample this far above the level so far calls for a fresh look at the channels."""
_CAUTION = 0.5
"""A hint of movement is enough to solve from scratch, which then decides."""
_NEWS = 1.6
"""Seconds. An older hint has been looked into already, and would be again at every step."""


class _Latest:
    """A `Method` that solves only the last stretch, and lets that stand in for the past."""

    def __init__(self, ladder: Ladder) -> None:
        self._ladder, self.framing = ladder, ladder.framing

    def solve(self, signals: Array) -> list[list[Solution]]:
        ladder = self._ladder
        mixture, fit = ladder.first_rung(signals)
        if not (cuts := movement.cuts(mixture, fit)[0]):
            return [ladder.climb(signals, mixture, fit)]
        part = signals[..., cuts[-1] :]
        (last,) = ladder.climb(part, *ladder.first_rung(part))
        return [[last, replace(last, start=cuts[-1])]]


class Blind:
    """Filters are learned from all that the feed holds, unless somebody has moved since."""

    def __init__(self, separator: Separator, feed: Feed, sources: int) -> None:
        self._separator, self._feed, self._sources = separator, feed, sources
        self._method = separator.method(feed.rate)
        self._renderer = separator.driver.renderer(feed.rate)
        self.follower = Follower(self._renderer, sources)
        self.channels: Channels | None = None
        self.problem: str | None = "nothing has been heard yet"
        self._solution: Solution | None = None
        self._live: Live | None = None
        self._heard = self._solved = self._still_since = 0

    def outputs(self, start: int, used: int) -> np.ndarray | None:
        """(sources, samples) from `start` to now, of which so many are used."""
        now = self._feed.now
        self._still_since = max(self._still_since, self._feed.oldest)
        fresh = now - self._solved >= _AFRESH * (now - self._still_since)
        if fresh or not self._refined(now):
            self._solve(now)
        self._heard = now
        if not (self.channels and self._solution):
            return None
        return self._render(self.channels, self._solution, start, start + used)

    def _solve(self, now: int) -> None:
        """From scratch, as for a file; only the stretch since anybody last moved is kept."""
        try:
            channels = self._feed.checked(self._still_since, self._sources)
        except InputError as error:
            self._solution, self.problem = None, str(error)
            return
        signal = self._feed.read(channels, self._still_since, now)
        method = _Latest(self._method) if isinstance(self._method, Ladder) else self._method
        if not (found := solved(method, self._renderer, signal, 0, channels.gated)):
            return
        if self.channels and self.channels.used != channels.used:
            self.follower, self._live = Follower(self._renderer, self._sources), None
        self._solution, _ = self.follower.follow(found[-1], signal[:, found[-1].start :])
        self.channels, self._solved, self.problem = channels, now, None
        self._still_since += self._solution.start
        if not self._feed.oldest:  # All that it has learned can be learned better now.
            self._live = None

    def _refined(self, now: int) -> bool:
        """One more iteration on the top rung; False if that will not do."""
        method, solution = self._method, self._solution
        if not (isinstance(method, Ladder) and solution and self.channels):
            return False
        signal = self._feed.read(self.channels, self._still_since, now)
        newest = signal[:, min(self._heard - now, -1) :]
        instructive = telling_cells(newest, self._feed.rate, self.channels.gated)[1]
        if abs(newest).max() > _JUMP or not instructive.all():
            return False
        signal = to_device(signal[None], self._separator.device)
        mixture = Mixture.of(signal, method.framing, self._sources)
        fit = refine(mixture, solution.filters[:1], method.rungs[-1].bands, 1)
        hints = movement.cuts(mixture, fit, _CAUTION)[0]
        if hints and signal.shape[-1] - hints[-1] < _NEWS * self._feed.rate:
            return False
        self._solution = replace(solution, filters=filters_for(fit.demixing, self._sources)[0])
        return True

    def _render(self, channels: Channels, solution: Solution, start: int, stop: int) -> np.ndarray:
        feed, driver, clean = self._feed, self._separator.driver, self._separator.settings.clean
        first = max(feed.oldest, start - 2 * self._method.framing.frame)
        first += self._renderer.context(start - first)
        if clean and not self._live:
            first = min(first, self._still_since)
        signal, wishes = feed.read(channels, first, feed.now), driver.wishes
        references = wishes.references(self.follower.microphones.tolist(), channels)
        wanted = list(range(len(signal))) if wishes.images else sorted(set(references))
        images = self._renderer.render(signal, first, [solution], wanted)
        levels, new = channels.levels, slice(start - first, stop - first)
        images = images * levels[wanted, None, None].astype(np.float32)
        if not clean:
            return own(images, wanted, references)[:, new.start :]
        rung, device = driver.cleaning(feed.rate), self._separator.device
        self._live = self._live or Live(rung, self._sources, levels, wishes.linear, device)
        return self._live.cleaned(images, new, references)[:, new.start :]
