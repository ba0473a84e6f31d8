"""Which channels of a recording are microphones."""

from collections.abc import Callable

import numpy as np

from .sharing import MADE, Sharing
from .survey import CELL, Survey, lasting

BURST = 3.0
"""A word swings this many times as far as the noise around it."""
WORD = 0.2
"""Seconds."""


def impostors(survey: Survey, offered: list[int], kept: int | None) -> dict[int, str]:
    """The offered channels that are no microphone, each with what it is instead.

    Of channels that follow from each other, `kept` is not the one to go.
    """
    found = {channel: "is silent" for channel in offered if not survey.levels[channel]}
    channels = sorted((each for each in offered if each not in found), key=lambda c: c != kept)
    if len(channels) < 2 or not (spectra := survey.spectra(channels)).shape[1]:
        return found
    sharing, rows = Sharing(spectra), list(range(len(channels)))

    def pass_over(row: int, reason: str) -> None:
        found[channels[row]] = reason
        rows.remove(row)

    def mixes() -> list[float]:
        return [sharing.as_mix(row, [n for n in rows if n != row]) for row in rows]

    def made(unexplained: Callable[[], list[float]], reason: str) -> None:
        while len(rows) > 2 and min(shares := unexplained()) < MADE:
            if channels[row := rows[int(np.argmin(shares))]] != kept:
                pass_over(row, reason)
                continue
            # The user wants to hear this one, so a microphone in it gives way.
            others = [n for n in rows if n != row]
            needed = [sharing.as_mix(row, [m for m in others if m != n]) for n in others]
            pass_over(others[int(np.argmax(needed))], f"is in channel {channels[row] + 1}")

    # Somebody who seldom speaks may be missing from the sample, but not from the cells.
    lively = [n for n in rows if sharing.lively[n] or has_words(survey.swings[channels[n]])]
    for row in [n for n in rows if lively and n not in lively]:
        if not any(sharing.hears(row, other) for other in lively):
            pass_over(row, "holds only steady sound that no other hears (hiss, hum or timecode)")
    made(mixes, "is a mix of other channels")  # First: a mix of close microphones is near to each.
    for row in rows[:0:-1]:
        # Both ways, since a gain is misjudged from the one with more hiss.
        earlier = (n for n in rows if n < row)
        copied = (n for n in earlier if sharing.is_copy(row, n) or sharing.is_copy(n, row))
        if (other := next(copied, None)) is not None:
            pass_over(row, f"is a copy of channel {channels[other] + 1}")
    if len(rows) < len(channels):  # A mix that was there twice passed for a copy.
        made(mixes, "is a mix of other channels")
    made(lambda: sharing.as_beams(rows).tolist(), "is processed from other channels")
    return found


def has_words(swings: np.ndarray) -> bool:
    heard = np.sort(swings[swings > 0])
    return bool((lasting(swings) > BURST * heard[len(heard) // 10]).sum() * CELL >= WORD)
