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
LESSON = 1.5
"""Seconds of a talker from which their cleaning filter learns at once. Fewer would cancel them."""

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
        self._cleaning: dict[int, _Cleaning] = {}
        self._checked, self._gated = 0, False

    def outputs(self, start: int, used: int) -> np.ndarray | None:
        """(columns, samples) from `start` to now, of which so many are used."""
        feed, floor, separator = self._feed, self._floor, self._separator
        if self._is_doubtful(start):
            self._check(start)
        if self.problem and self._hearing.talkers:
            self._hearing.skip()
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
                if talker not in self._cleaning:
                    self._cleaning[talker] = _Cleaning(separator, feed.rate, levels)
                images = images * levels[:, None]
                outputs[talker] = self._cleaning[talker].cleaned(images, used, mic)
            else:
                outputs[talker] = images[0] * levels[mic]
        return outputs

    def _is_doubtful(self, start: int) -> bool:
        feed, channels = self._feed, self._channels
        is_due = feed.now - self._checked >= CHECK * feed.rate
        if is_due or self.problem or not (channels and self._solos):
            return True
        newest = swings(feed.read(channels, start, feed.now), feed.rate)
        return not self._gated and bool((newest < _DIGITAL * newest.max(axis=0)).any())

    def _check(self, start: int) -> None:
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
        ongoing = tuple(each for each in channels.outages if each.stop > start - feed.oldest)
        if ongoing and not self._gated:
            fault = "only copies another" if ongoing[0].is_copy else "is dead"
            self.problem = f"channel {ongoing[0].channel + 1} {fault}"
            return
        is_excused = self._gated or not self._floor.spans()  # A pause shows no microphone's worth.
        if before and is_excused and {*channels.used} < {*before.used}:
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


class _Cleaning:
    """One talker's sound, joined up over their silences as in a recording."""

    def __init__(self, separator: Separator, rate: int, levels: np.ndarray) -> None:
        rung, linear = separator.driver.cleaning(rate), separator.settings.linear
        self._live, self._rate = Live(rung, 1, levels, linear, separator.device), rate
        self._behind = np.empty((len(levels), 0), np.float32)
        self._unlearned, self._begun = 0, False

    def cleaned(self, images: np.ndarray, used: int, mic: int) -> np.ndarray:
        """(mics, samples) to (samples,). The next call goes on after those that are `used`."""
        signal, context = np.hstack([self._behind, images]), round(CONTEXT * self._rate)
        stop, self._unlearned = self._behind.shape[1] + used, self._unlearned + used
        if self._unlearned >= LESSON * self._rate:
            first, new = 0, slice(stop - self._unlearned, stop)
            self._unlearned = 0
        else:
            first, new = max(stop - used - context, 0), slice(0, 0)
        self._behind = signal[:, :stop][:, -context - self._unlearned :]
        self._begun |= not self._unlearned
        if not self._begun:
            return images[mic]
        return self._live.cleaned(signal[:, None, first:], new, [mic])[0, -images.shape[1] :]
