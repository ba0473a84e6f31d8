"""Who is in each output of a stretch that was separated without knowing who speaks."""

from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..spatial import angular
from . import activity, pieces, voice
from .cells import Cells, Votes, cells_of, framing_at, narrowed
from .linking import Judge, Piece, Talker
from .room import Room

TWO_VOICES = 0.065
"""The contest between two outputs that shows each to hold a voice of its own, in one second."""
NEARNESS = 3.0
"""Log odds for each unit of likeness to a talker's last place: most moves are short."""

_SYLLABLE = 5
_SECOND = 31
_CAUTION = 0.6
"""When the number of sources was given, it takes more to overrule it."""


def holds_surplus(outputs: np.ndarray, rate: int, margin: float = 1) -> bool:
    """Whether (sources, samples) holds fewer talkers than outputs. Steady sound is no talker."""
    cells = cells_of(outputs, framing := framing_at(rate))
    claimed, votes = activity.claims(cells), Votes.of(cells.power, framing).direct
    return any(_contest(a, b, votes) < margin * TWO_VOICES for a, b in combinations(claimed, 2))


def joining(outputs: np.ndarray, rate: int) -> np.ndarray | None:
    """The 0/1 matrix that leaves each source of (sources, samples) in one output, if any is split.

    Asked for too many sources, a method divides a voice, by frequency or into direct sound and
    echoes. Outputs are at one microphone's scale, so their sum is the voice again.
    """
    cells = cells_of(outputs, framing := framing_at(rate))
    if not len(cells.power):
        return None
    votes = Votes.of(cells.power, framing, steady=True).direct
    matrix, left = np.eye(len(outputs), dtype=np.float32), list(range(len(outputs)))
    while len(left) > 1:
        claimed = activity.claims(Cells(np.tensordot(matrix, cells.spectra, 1), cells.power))
        least, *pair = min(
            (_contest(claimed[i], claimed[j], votes), i, j) for i, j in combinations(left, 2)
        )
        if least >= _CAUTION * TWO_VOICES:
            break
        weaker, stronger = sorted(pair, key=lambda n: np.vdot(claimed[n], votes))
        matrix[stronger] += matrix[weaker]
        matrix[weaker] = 0
        left.remove(weaker)
    return matrix if len(left) < len(outputs) else None


def _contest(first: np.ndarray, second: np.ndarray, votes: np.ndarray) -> float:
    """How many onsets go to each bin's weaker output: overall, and in its best syllable.

    Two talkers each begin sounds in every bin. Of a divided one, a bin's onsets all go one way.
    """
    first, second = first * votes, second * votes
    weaker = np.where(first.sum(axis=0) < second.sum(axis=0), first, second).mean(axis=1)
    won, cast = (uniform_filter1d(each, _SYLLABLE) for each in (weaker, votes.mean(axis=1)))
    overall = weaker.sum() / ((first + second).mean(axis=1).sum() + 1e-9)
    best = (won / (cast + activity.QUIET)).max(initial=0)
    # The longer one talker speaks, the more of a contest they give by chance.
    return float(np.sqrt(overall * best) / np.clip(len(votes) / _SECOND, 1, 8) ** (1 / 3))


class Roster:
    """Keeps each talker in one track, from stretch to stretch, as listening would link them."""

    def __init__(self, rate: int, sources: int) -> None:
        self._framing, self._room, self._stretches = framing_at(rate), Room(), 0
        self._talkers: list[Talker | None] = [None] * sources

    def follow(self, signal: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The 0/1 matrix from a stretch's outputs to the tracks. `signal` is its microphones."""
        from scipy.optimize import linear_sum_assignment

        matrix = joining(outputs, self._framing.rate)
        matrix = np.eye(len(outputs), dtype=np.float32) if matrix is None else matrix
        heard = self._heard(signal, matrix @ outputs)
        odds = np.array([[self._odds(known, each) for each in heard] for known in self._talkers])
        order = linear_sum_assignment(odds + 1e-6 * np.eye(len(odds)), maximize=True)[1]
        for track, output in enumerate(order):
            if parts := [each for each in (self._talkers[track], heard[output]) if each]:
                whole = Talker.of(parts)
                self._talkers[track] = Talker(whole.voice, whole.pieces[-1:], ())
        self._room.keep_only(each.pieces[0].place for each in self._talkers if each)
        return matrix[order]

    def _odds(self, known: Talker | None, heard: Talker | None) -> float:
        if not (known and heard):
            return 0.0
        (last,), (piece,) = known.pieces, heard.pieces
        near = self._room.likeness(last.place, piece.place) * min(last.weight, piece.weight)
        return Judge(self._room.likeness).odds(known, heard) + NEARNESS * near

    def _heard(self, signal: np.ndarray, outputs: np.ndarray) -> list[Talker | None]:
        """None for an output that holds only noise, echoes or leakage."""
        framing, self._stretches = self._framing, self._stretches + 1
        mics = cells_of(narrowed(signal), framing)
        if not mics.power.any():
            return [None] * len(outputs)
        votes, own = Votes.of(mics.power, framing), [cells_of(y[None], framing) for y in outputs]
        claimed = activity.claims(Cells(np.concatenate([c.spectra for c in own]), mics.power))
        directions, frames = self._room.directions(mics, votes), np.zeros(len(mics.power), int)
        sums = [angular.scatter(directions, each * votes.direct, frames, 1) for each in claimed]
        places = self._room.remember(angular.shapes_of(np.concatenate(sums)))
        shares, mass = activity.shares_of(claimed, votes.direct), votes.direct.mean(axis=1)
        speaks = activity.presence(shares, mass) > activity.BEGINS
        return [
            Talker(
                voice.Voice.of(voice.features(cells.power, framing), speaks[:, n]),
                [Piece(self._stretches, places[n], pieces.sureness(shares[:, n], mass))],
                (),
            )
            if speaks[:, n].any()
            else None
            for n, cells in enumerate(own)
        ]
