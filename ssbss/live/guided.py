"""A stream that is listened to, and then separated given who talks."""

from dataclasses import replace
from functools import partial

import numpy as np

from ssdb import InputError

from ..pipeline.cleaned import CONTEXT, Live
from ..recording.channels import Channels, swings
from ..search.ladder import Ladder
from ..separator import Separator
from .feed import Feed
from .floor import Floor
from .hearing import Hearing
from .solos import Solos

CHECK = 4.0
"""Seconds between looks at the channels, while all is well."""

_QUIET = 0.1
_DIGITAL = 1e-4
"""At unit level, a smaller swing is no noise, but a gate."""


class Guided:
    """If the floor has shares already, talkers keep the columns that those give them."""

    def __init__(self, separator: Separator, feed: Feed, floor: Floor) -> None:
        self._separator, self._feed, self._floor = separator, feed, floor
        self._hearing = Hearing(floor)
        self.problem: str | None = "nothing has been heard yet"
        self._channels: Channels | None = None
        self._solos: Solos | None = None
        self._cleaning: dict[int, tuple[Live, np.ndarray]] = {}
        """For each talker, their filter and what it was last given."""
        self._checked, self._gated = 0, False

    def outputs(self, start: int, stop: int) -> np.ndarray | None:
        """(columns, samples) from `start` to now, of which those before `stop` are used."""
        feed, floor, separator = self._feed, self._floor, self._separator
        if self.problem or not self._solos or feed.now - self._checked >= CHECK * feed.rate:
            self._check()
        if self.problem or not (channels := self._channels):
            return None
        read, wishes = partial(feed.read, channels), separator.driver.wishes
        self._hearing.hear(read)
        if not self._hearing.talkers:
            return None
        ladder = separator.method(feed.rate)
        assert isinstance(ladder, Ladder)
        self._solos = self._solos or Solos(ladder, wishes.linear, separator.device)
        everywhere = np.arange(len(channels.used))
        mics = everywhere if wishes.images else None
        if wishes.reference is not None and not wishes.images:
            mics = np.array(wishes.references([0], channels))
        outputs = np.zeros((floor.columns, feed.now - start), np.float32)
        levels = channels.levels.astype(np.float32)
        for talker, images in self._solos.images(read, floor, start, feed.now, mics).items():
            (mic,) = wishes.references([self._solos.microphones[talker]], channels)
            if wishes.images:
                outputs[talker] = self._cleaned(talker, images * levels[:, None], stop - start, mic)
            else:
                outputs[talker] = images[0] * levels[mic]
        return outputs

    def _cleaned(self, talker: int, images: np.ndarray, used: int, mic: int) -> np.ndarray:
        """Each talker's sound is joined up over their silences, as in a recording."""
        separator, rate = self._separator, self._feed.rate
        if talker not in self._cleaning and self._channels:
            rung, linear = separator.driver.cleaning(rate), separator.settings.linear
            live = Live(rung, 1, self._channels.levels, linear, separator.device)
            self._cleaning[talker] = live, images[:, :0]
        live, behind = self._cleaning[talker]
        signal, new = np.hstack([behind, images]), slice(behind.shape[1], behind.shape[1] + used)
        self._cleaning[talker] = live, signal[:, : new.stop][:, -round(CONTEXT * rate) :]
        return live.cleaned(signal[:, None], new, [mic])[0, new.start :]

    def _check(self) -> None:
        """What is learned holds for the same microphones at the same levels, so those are kept."""
        feed, before = self._feed, self._channels
        self._checked = feed.now
        try:
            channels = feed.checked(feed.oldest, 2)
        except InputError as error:
            # In a call, a channel is silent for as long as its party is.
            self.problem = None if self._gated else str(error)
            return
        self.problem, self._gated = None, self._gated or channels.gated
        if before and self._gated and {*channels.used} < {*before.used}:
            return
        if before and before.used != channels.used:
            self._hearing.forget_places()
            self._solos, self._cleaning = None, {}
        levels = before.levels if before and self._solos else self._levels(channels)
        self._channels = replace(channels, levels=levels, ceilings=None)

    def _levels(self, channels: Channels) -> np.ndarray:
        """Those that even out the quiet moments: the first talker may sit at one microphone."""
        feed = self._feed
        heard = swings(feed.read(channels, feed.oldest, feed.now), feed.rate)
        heard = heard[:, heard.any(axis=0)]
        quiet = np.quantile(heard, _QUIET, axis=1) if heard.size else np.zeros(1)
        if quiet.min() < _DIGITAL:
            return np.full_like(channels.levels, channels.levels.max())
        return channels.levels * quiet / quiet.min()
