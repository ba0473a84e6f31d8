"""Which enrolled voice some speech is, if any."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

import ssdb
from ssdb import Database, Factory, Strategy

from ..talkers.timbre import models, unit
from ..talkers.voice import Voice
from .prints import Prints, prints_of

SHORTLIST = 16
"""How many of the search's hits are judged in full."""
RIVALS = 5
"""A print's nearest strangers, whose likeness a match has to beat."""
NARROWER = 0.23
"""The say of the next narrower reach, which is finer and which hiss does not drown."""
SHARPNESS = 83.0
"""Log odds per unit of that lead."""
EVEN = -0.107
"""The lead at which a lone enrolled voice and a stranger are equally likely, for a second."""
LENGTH = 0.01
"""How that grows with the log of the seconds: they also show a like stranger's likeness better."""
LEAST_CONFIDENCE = 0.55
MOST_CONFIDENCE = 0.99
"""Some strangers sound just like an enrolled voice, so no match is certain."""
KIN = 1000.0
"""The most that enrolled voices can say for or against one person, as odds."""
KNOWABLE = 2.0
"""Seconds of speech from which they say anything."""

_APPEAL = 0.5
"""How much of an enrolled voice's own likeness to strangers is taken off too."""
_ONESELF = 0.6
"""A stranger who is this alike is the very person."""
_SEARCHED = 1120
"""The length of a print as it is searched."""
_CONTRAST = 3
"""Nepers per unit of a print, as a spectrum. Small divergences are then squared distances."""


@dataclass(frozen=True)
class Named:
    """Who speaks in one output."""

    source: int
    """The output's index."""
    name: str
    """A label, or "source1", "source2" and so on."""
    confidence: float | None
    """The probability that the label is right, or None if nobody was recognised."""


class Voices:
    """A database's voices, prepared when they are first needed. Threads can share it.

    `search` finds labels: it is given a table with each one's print in the form of a spectrum.
    """

    def __init__(self, database: Database, search: str | Factory = "exact") -> None:
        self.labels = database.labels
        self._database, self._search = database, search
        self._lock = threading.Lock()
        self._prints: Prints = []
        self._chances = WeakKeyDictionary[Voice, dict[str, float]]()
        self._reaches = np.empty(0, int)
        self._tables: dict[tuple[int, bool], tuple[np.ndarray, Strategy | None]] = {}

    def __reduce__(self) -> tuple[type["Voices"], tuple[Database, str | Factory]]:
        return Voices, (self._database, self._search)

    def load(self) -> None:
        """Read them now, after which the database may change."""
        with self._lock:
            if not self._prints:
                self._prints = prints_of(self._database)
                self._reaches = np.sum([rows.any(axis=1) for rows in self._prints], axis=0)

    def recognised(
        self, voices: Sequence[Voice | None], expected: str | None = None
    ) -> list[Named]:
        """Surest first. A label that several voices claim goes to the surest of them."""
        claims = [
            (-chance, source, label)
            for source, voice in enumerate(voices)
            if voice
            for label, chance in self.chances(voice, expected).items()
            if chance >= LEAST_CONFIDENCE
        ]
        found: dict[str, Named] = {}
        for against, source, label in sorted(claims):
            found.setdefault(label, Named(source, label, min(-against, MOST_CONFIDENCE)))
        return list(found.values())

    def chances(self, voice: Voice, expected: str | None = None) -> dict[str, float]:
        """For the closest labels, the probability that each speaks. The rest is a stranger's.

        The labels together are as likely as a stranger, and so is the `expected` one alone.
        """
        leads = self.leads(voice, expected)
        even = EVEN + LENGTH * math.log(max(voice.seconds, 1))
        logits = {
            label: SHARPNESS * (lead - even) - math.log(len(self.labels)) * (label != expected)
            for label, lead in leads.items()
        }
        total = np.logaddexp.reduce([0, *logits.values()])
        return {label: math.exp(logit - total) for label, logit in logits.items()}

    def kinship(self, first: Voice, second: Voice) -> float:
        """The log likelihood ratio of one person against two, from whom each sounds like."""
        if min(first.seconds, second.seconds) < KNOWABLE or not self.labels:
            return 0.0
        for voice in first, second:
            if voice not in self._chances:
                self._chances[voice] = self.chances(voice)
        one, other = self._chances[first], self._chances[second]
        both = sum(chance * other.get(label, 0) for label, chance in one.items())
        neither = (1 - sum(one.values())) * (1 - sum(other.values()))
        # Two strangers say nothing, and neither do more labels make a match surer than its voices.
        return math.log(max(both * KIN + neither, 1 / KIN))

    def leads(self, voice: Voice, expected: str | None = None) -> dict[str, float]:
        """For the closest labels and the expected one, the likeness above that of strangers."""
        self.load()
        leads: dict[str, float] = {}
        for reach in range(reaches := min(voice.reaches, len(voice.by_sound))):
            rows, strategy = self._table(reach, is_widest=reach + 1 == reaches)
            if strategy:
                query = _as_spectra(voice.print(reach)[None])
                hits = strategy.search(query, min(SHORTLIST, len(rows)))
                close = sorted(set(rows[np.asarray(hits.ids[0])].tolist()))
                if expected is not None and (row := self.labels.index(expected)) in rows:
                    close.append(row)
                lead = (1 - NARROWER) * self._leads(voice, close, reach)
                lead += NARROWER * self._leads(voice, close, max(reach - 1, 0))
                leads |= zip((self.labels[n] for n in close), lead.tolist(), strict=True)
        return leads

    def _leads(self, voice: Voice, rows: list[int], reach: int) -> np.ndarray:
        heard, prints = voice.print(reach), unit(self._prints[reach][rows].astype(np.float32))
        return prints @ heard - _bar(heard[None], reach) - _APPEAL * _bar(prints, reach)

    def _table(self, reach: int, is_widest: bool) -> tuple[np.ndarray, Strategy | None]:
        """The labels that a voice is compared with at that reach: the widest that both have."""
        with self._lock:
            if (reach, is_widest) not in self._tables:
                wanted = self._reaches > reach if is_widest else self._reaches == reach + 1
                rows, strategy = np.flatnonzero(wanted), None
                if len(rows):
                    table = _as_spectra(self._prints[reach][rows])
                    strategy = ssdb.searcher(table, self._search, device="cpu")
                self._tables[reach, is_widest] = rows, strategy
            return self._tables[reach, is_widest]


def _as_spectra(prints: np.ndarray) -> np.ndarray:
    """Folded under random signs, which keeps their distances well enough for a shortlist."""
    folds = prints.reshape(len(prints), max(1, prints.shape[1] // _SEARCHED), -1)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), folds.shape[1:])
    return np.exp(_CONTRAST * unit(np.einsum("pfb,fb->pb", folds, signs)))


def _bar(prints: np.ndarray, reach: int) -> np.ndarray:
    """Each one's likeness to the nearest strangers: some voices resemble just anyone."""
    likeness = prints @ models()[reach].strangers.T
    return np.sort(likeness * (likeness < _ONESELF))[:, -RIVALS:].mean(axis=1)
