"""Whether pieces of speech are one person's: by voice, by place, and by when they are spoken.

All evidence is in log odds of one person against two.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import NamedTuple

from .voice import Voice, same_voice

SAME_SEAT = 0.63
"""The likeness at which two places are as likely one person's as not."""
SHARPNESS = 40.0
"""The evidence in each unit of likeness."""
STAYING = 6.0
"""Against a seat changing hands, each time."""
MOVING = 8.0, 4.0
"""Against a person changing seats, each time: with a voice that is unknown, and a known one."""
AT_ONCE = 2.4, 6.0
"""The most that speaking at once can show: of a sound that is never heard alone, and of a voice
that is half known. In noise, a talker's hisses may seem to sound along with their vowels."""
NEWCOMER = 5.5
"""Against there being one more person."""
FAMILIAR = 0.7
"""How much more a voice counts once both are well known. Its model is as wary of ten seconds as
of two, since it was fitted to no longer speech."""

_KNOWN = 10.0
_REMEMBERED = 64

Kinship = Callable[[Voice, Voice], float]
"""The evidence from voices that were enrolled: two that match the same one are one person."""


class Piece(NamedTuple):
    """Speech from one place without a pause."""

    middle: float
    place: int
    weight: float
    """From 0 to 1: how surely it comes from there. At 0 it has no place."""


@dataclass(frozen=True)
class Talker:
    """Speech that is taken to be one person's."""

    voice: Voice
    pieces: list[Piece]
    """In order. Of very many, a sample."""
    spans: tuple[tuple[int, int], ...]
    """The frames at which each piece starts and stops."""

    @classmethod
    def of(cls, parts: Sequence["Talker"]) -> "Talker":
        pieces = sorted(chain.from_iterable(each.pieces for each in parts))
        if len(pieces) > _REMEMBERED:
            pieces = [*pieces[:-1:2], pieces[-1]]
        voice = sum((each.voice for each in parts[1:]), parts[0].voice)
        return cls(voice, pieces, sum((each.spans for each in parts), ()))


class Judge:
    """Weighs talkers, given the likeness of any two places. If `seated`, nobody moves."""

    def __init__(
        self,
        likeness: Callable[[int, int], float],
        *,
        seated: bool = False,
        kinship: Kinship | None = None,
    ) -> None:
        self._likeness, self._seated, self._kinship = likeness, seated, kinship

    def _tie(self, first: Piece, second: Piece) -> float:
        return SHARPNESS * (self._likeness(first.place, second.place) - SAME_SEAT)

    def odds(self, first: Talker, second: Talker, clash: float = 0) -> float:
        """`clash` is the evidence from their speaking at once."""
        known = min(first.voice.seconds, second.voice.seconds, _KNOWN) / _KNOWN
        voice = same_voice(first.voice, second.voice) * (1 + FAMILIAR * known)
        if self._kinship:
            voice += self._kinship(first.voice, second.voice)
        moving = inf if self._seated else MOVING[0] + known * (MOVING[1] - MOVING[0])
        moving += max(clash - AT_ONCE[1], 0)  # Nobody has moved between places that sound at once.
        clash = min(clash, AT_ONCE[0] + min(2 * known, 1) * (AT_ONCE[1] - AT_ONCE[0]))
        return voice + self._seating(first, second, moving) + NEWCOMER - clash

    def _seating(self, first: Talker, second: Talker, moving: float) -> float:
        """Two who take turns from far apart are two; one who stops as the other starts may have
        moved. However often they alternate, the places say no more than their likeness does."""
        total = most = least = 0.0
        latest: list[Piece | None] = [None, None]
        side = 0
        for piece, own in sorted(
            (p, n) for n, each in enumerate((first, second)) for p in each.pieces if p.weight
        ):
            if own != side and (other := latest[side]):
                tie, weight = self._tie(piece, other), min(piece.weight, other.weight)
                total += weight * min(max(tie, -moving), STAYING)
                most, least = max(most, tie), min(least, weight * tie)
                if (before := latest[own]) and (tie := self._tie(piece, before)) < 0:
                    total -= min(piece.weight, before.weight) * max(tie, -moving)
            latest[own], side = piece, own
        return min(max(total, least), most)
