"""Speech that has no place, as while only one microphone works. It goes by its voice."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ssdb.threads import shares

from . import activity
from .grouping import Grouping
from .linking import Judge, Piece, Talker
from .voice import Voice, same_voice

CLEAR = 0.25
"""The mean vote over half a second that speech reaches, and babble does not."""
PHRASE = 40
"""Frames, 1.3 s: enough to know a voice by, and seldom two people's."""
UNLIKE = -4.0
"""Speech with lower odds than this against every talker may be somebody else's."""
ENOUGH = 6.0
"""Seconds of such speech that make a talker."""


def strays_in(
    taken: np.ndarray, mass: np.ndarray, features: np.ndarray, offset: int
) -> list[Talker]:
    """The phrases of clear speech outside the frames that are taken."""
    free = ~maximum_filter1d(taken, activity.PAUSE)
    clearness = uniform_filter1d(mass, activity.PAUSE) * free * (activity.BEGINS / CLEAR)
    phrases = [
        (start + a, start + b)
        for start, stop in activity.spans_of(clearness).tolist()
        for a, b in shares(stop - start, (stop - start) // PHRASE)
    ]
    return [
        Talker(
            # Strays are kept to the end, so only their traits are.
            Voice(Voice.of(features[start:stop], np.ones(stop - start)).sums),
            [Piece(offset + (start + stop) / 2, -1, 0)],
            ((offset + start, offset + stop),),
        )
        for start, stop in phrases
    ]


def adopted(talkers: list[Talker], strays: list[Talker], judge: Judge, most: int) -> list[Talker]:
    """The talkers, each with the strays that sound most like them."""

    def odds(stray: Talker) -> list[float]:
        return [same_voice(stray.voice, each.voice) for each in talkers]

    if len(talkers) < most and strays:
        unlike = [each for each in strays if max(odds(each), default=-np.inf) < UNLIKE]
        unlike = unlike[:: 1 + len(unlike) // 128]
        groups = Grouping.of(unlike, np.zeros((len(unlike),) * 2))
        found = groups.merged(judge, 0, 1, most - len(talkers)).talkers
        least = min(ENOUGH, max((t.voice.seconds for t in [*talkers, *found]), default=0))
        talkers = talkers + [Talker(t.voice, [], ()) for t in found if t.voice.seconds >= least]
    homes = [int(np.argmax(odds(each))) for each in strays]
    spans = [list(each.spans) for each in talkers]
    for stray, home in zip(strays, homes, strict=True):
        spans[home] += stray.spans
    return [Talker(t.voice, t.pieces, (*s,)) for t, s in zip(talkers, spans, strict=True) if s]
