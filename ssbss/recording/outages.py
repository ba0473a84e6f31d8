"""The moments at which a microphone is dead, or only a copy of another."""

from dataclasses import dataclass

import numpy as np

from ..runs import runs_of
from .survey import CELL, Survey, cell_length, lasting

FAINT = 0.02
"""At unit level, the swing of an input with nothing on it, at the most."""
BELOW = 0.01
"""No microphone that works swings less than this share of what another in the room does."""
FOLLOWING = 0.5
"""The least correlation between the levels of two microphones in one room."""
LONG = 1.0
"""Seconds. A copy must last this long, and so must outages that cost a channel its place."""


@dataclass(frozen=True)
class Outage:
    channel: int
    start: int
    stop: int
    """In samples."""
    is_copy: bool


def outages_of(survey: Survey, used: list[int]) -> tuple[tuple[Outage, ...], bool]:
    """Those of the used channels; and whether any is gated, which is no outage."""
    swings = np.where(survey.clicks, 0, survey.swings)[used] / survey.levels[used, None]
    loudest, cell, found, gated = swings.max(axis=0), cell_length(survey.rate), [], False
    missing = (swings < BELOW * loudest) & (loudest > FAINT) & ~survey.clicks[used]
    for row, channel in enumerate(used):
        dead = []
        if missing[row].any():
            runs = runs_of(swings[row] < FAINT).tolist()
            dead = [(a, b) for a, b in runs if b - a > 2 and lasting(missing[row, a:b]).any()]
            if _is_gated(swings, row, dead):
                dead, gated = [], True
        for runs, is_copy in (dead, False), (_copied(survey, channel, used), True):
            # It began within the cell before, and ended within the one after.
            spans = [(max(a - 1, 0) * cell, (b + 1) * cell) for a, b in runs]
            found += [Outage(channel, a, min(b, survey.samples), is_copy) for a, b in spans]
    return tuple(found), gated


def _is_gated(swings: np.ndarray, row: int, dead: list[tuple[int, int]]) -> bool:
    """While a microphone works, its level follows another's, and it fails at any moment.

    A track of its own does not follow, or else falls silent only when its sound has faded.
    """
    heard = swings[row] >= FAINT
    logs = np.log(swings[:, heard] + 0.01)
    logs -= logs.mean(axis=1, keepdims=True)
    logs /= np.linalg.norm(logs, axis=1, keepdims=True) + 1e-3
    last = [swings[row, start - 2] for start, _ in dead if start > 1]
    fades = len(last) > 2 and np.quantile(last, 0.75) < np.median(swings[row, heard]) / 2
    return bool(fades or np.delete(logs @ logs[row], row).max() < FOLLOWING)


def _copied(survey: Survey, channel: int, used: list[int]) -> list[tuple[int, int]]:
    """With one gain throughout. Talkers who are panned apart each have their own."""
    twins = survey.twins[channel]
    if not (same := twins != channel).any():
        return []
    same &= np.isin(twins, used)
    # In a pause, rounding hides that it is a copy.
    for start, stop in runs_of(~same):
        same[start:stop] = start > 0 and stop < len(same) and (stop - start) * CELL < LONG
    cells = np.flatnonzero(same & (twins != channel))
    gains = survey.swings[channel, cells] / survey.swings[twins[cells], cells]
    if not len(cells) or np.ptp(np.log(np.quantile(gains, [0.05, 0.95]))) > 0.05:
        return []
    return [
        (start, stop) for start, stop in runs_of(same).tolist() if (stop - start) * CELL >= LONG
    ]


def notes_on(outages: tuple[Outage, ...], rate: int) -> list[str]:
    notes = []
    for channel, is_copy in sorted({(each.channel, each.is_copy) for each in outages}):
        own = [each for each in outages if (each.channel, each.is_copy) == (channel, is_copy)]
        times = ", ".join(
            f"{each.start / rate:.1f} to {each.stop / rate:.1f} s" for each in own[:5]
        )
        more = f" and {len(own) - 5} more times" * (len(own) > 5)
        fault = "only copies another" if is_copy else "is dead"
        notes.append(f"channel {channel + 1} {fault} from {times}{more}")
    return notes
