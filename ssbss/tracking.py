"""Keeping each talker in the same output from one stretch of a recording to the next.

A wrong link would teach the wrong voice and place, and so confirm itself. Several accounts of
who spoke when are therefore kept, and each stretch is ordered by the one that leads by then.
"""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from .clues import Clues, delay_distance, response_distance, voice_distance

ACCOUNTS = 6
PLACE_SECONDS = 1.5
"""Of speech: a place is soon forgotten, since people move."""
VOICE_SECONDS = 120.0
LEAST_SECONDS = 0.15
"""Less speech than this teaches nothing."""
KNOWN_SECONDS = 3.0
"""A talker heard for this long is half known."""
SURE = 2.0
"""The lead in log odds that it takes to give one talker two outputs."""
DISSENT = 3.0
"""What an account loses by differing from the order that was given out."""

_DISTANCES = delay_distance, response_distance, voice_distance
# For each: the distance that is mere noise, that at which it is as likely to be somebody else,
# and the weight of its logarithm.
_FLOORS = np.array([0.02, 0.01, 0.01])
_EVEN = np.array([0.16, 0.37, 3.7])
_WEIGHTS = np.array([2.0, 0.7, 3.5])

Heard = list[Clues | None]


@dataclass(frozen=True)
class _Account:
    odds: float
    talkers: Heard


class Tracker:
    """Remembers the voice of each output's talker, and where they were last heard."""

    def __init__(self) -> None:
        self._accounts: list[_Account] = []

    def stepped(self, heard: Heard) -> tuple[int, int] | None:
        """Two outputs, if they hold one known talker before and after a step."""
        for account in self._accounts[:1]:
            odds = _table(account.talkers, heard)
            ranked = np.sort(odds, axis=0)
            sure = np.flatnonzero(ranked[-1] - ranked[-2:][0] > SURE)
            for i, j in permutations(sure.tolist(), 2):
                before, after = heard[i], heard[j]
                alike = odds[:, i].argmax() == odds[:, j].argmax()
                if alike and before and after and before.span[1] < after.span[0]:
                    return i, j
        return None

    def follow(self, heard: Heard) -> list[int]:
        """Which of a stretch's outputs belongs in each place.

        Somebody who is unlike every known talker takes an unused place.
        """
        if not self._accounts:
            order = list(range(len(heard)))
            if any(talkers := _taught([None] * len(heard), heard, order)):
                self._accounts = [_Account(0, talkers)]
            return order
        options = [
            (account.odds + odds, account, order)
            for account in self._accounts
            for odds, order in _orders(account.talkers, heard)
        ]
        given = max(options, key=lambda option: option[0])[2]
        seconds = np.array([clues.seconds if clues else 0 for clues in heard])
        if seconds.max() > LEAST_SECONDS:
            options = [
                (
                    odds - DISSENT * _say(seconds[order][np.not_equal(order, given)].sum()),
                    account,
                    order,
                )
                for odds, account, order in options
            ]
            options.sort(key=lambda option: -option[0])
            self._accounts = [
                _Account(odds, _taught(account.talkers, heard, order))
                for odds, account, order in options[:ACCOUNTS]
            ]
        return given


def _orders(talkers: Heard, heard: Heard) -> list[tuple[float, list[int]]]:
    """The best order and those one swap away, each with its log odds."""
    from scipy.optimize import linear_sum_assignment

    odds = _table(talkers, heard)
    places, best = linear_sum_assignment(odds + 1e-6 * np.eye(len(heard)), maximize=True)
    orders = [best.tolist()]
    for i, j in combinations(places, 2):
        # Swaps among the silent, or among unused places, would only repeat an account.
        if (heard[best[i]] or heard[best[j]]) and (talkers[i] or talkers[j]):
            orders.append(best.tolist())
            orders[-1][i], orders[-1][j] = orders[0][j], orders[0][i]
    return [(odds[places, order].sum(), order) for order in orders]


def _table(talkers: Heard, heard: Heard) -> np.ndarray:
    return np.array([[_odds(a, b) if a and b else 0 for b in heard] for a in talkers])


def _odds(talker: Clues, clues: Clues) -> float:
    """Roughly the log odds that they are one person."""
    distances = np.array([distance(talker, clues) for distance in _DISTANCES])
    # A place shows in one syllable, but a voice takes many.
    weights = _WEIGHTS * [1, 1, _say(2 * clues.seconds)]
    odds = weights @ np.log(_EVEN / (distances + _FLOORS))
    return odds * _say(clues.seconds) * _say(talker.seconds / KNOWN_SECONDS)


def _say(seconds: float) -> float:
    return seconds / (seconds + 1)


def _taught(talkers: Heard, heard: Heard, order: list[int]) -> Heard:
    taught = list(talkers)
    for place, output in enumerate(order):
        if (clues := heard[output]) and clues.seconds > LEAST_SECONDS:
            known = talkers[place]
            taught[place] = known.joined(clues, PLACE_SECONDS, VOICE_SECONDS) if known else clues
    return taught
