"""How well each enrolled voice explains some speech, against speech in general."""

import threading
from collections import Counter
from collections.abc import Iterator

import numpy as np

import ssdb
from ssdb import Database, Strategy
from ssdb.centroids import evenly

from ..assembly import BUILT_IN
from .sample import Speech
from .timbre import MILLISECONDS, colouring, filled, pooled, timbres

SHORTLIST = 16
"""The most voices that are tried in full on one output."""
COLOURING_COST = 0.1
"""The divergence charged for each squared neper of colouring that a voice needs to fit."""
CENTRALITY = 0.1
"""How much of a voice's likeness to speech in general is taken off its scores."""
RICHNESS = 0.068
"""How scores grow with the log of a voice's number of centroids, whoever speaks."""
STEADY = 2.0
"""A sound is steady, not speech, if its own mean fits it this many times better than a voice."""
NOT_SPEECH = 0.8
"""A divergence per band that is too large for speech, however well other voices would do."""

_TYPICAL_LIKENESS = 2.1
_TYPICAL_CENTROIDS = 128
_LABELS_AT_ONCE = 32
_VOTING_FRAMES = 64
_VOTES = 32


class Voices:
    """A database's voices, prepared when they are first needed. Threads can share it."""

    def __init__(self, database: Database) -> None:
        self.labels = database.labels
        self._database = database
        self._lock = threading.RLock()
        self._centroids: dict[str | None, np.ndarray] = {}
        """(centroids, bands that hold sound) for each label, and under None the built-in ones."""
        self._models: dict[tuple[str | None, int], tuple[Strategy, float]] = {}
        self._crowds: dict[tuple[tuple[str, ...], int], tuple[Strategy, np.ndarray]] = {}

    def __reduce__(self) -> tuple[type["Voices"], tuple[Database]]:
        return Voices, (self._database,)

    def scores(self, speech: Speech, expected: str | None = None) -> dict[str, float]:
        """The log of the background's divergence over a label's, for the likeliest labels."""
        self._load()
        background: dict[int, tuple[np.ndarray, float]] = {}
        scores = {}
        for label in dict.fromkeys([*self._shortlist(speech), *filter(None, [expected])]):
            count = min(speech.bands.shape[1], self._centroids[label].shape[1])
            if count not in background:
                frames = timbres(speech.bands[:, :count])
                background[count] = frames, self._stranger(frames, speech)
            (frames, usual), (strategy, handicap) = background[count], self._model(label, count)
            scores[label] = usual - _misfit(strategy, frames, speech) - handicap
        return scores

    def _stranger(self, frames: np.ndarray, speech: Speech) -> float:
        """The misfit to beat: that of speech in general, a steady noise or any other sound."""
        anyone = _misfit(self._model(None, frames.shape[1])[0], frames, speech)
        steady = ssdb.searcher(frames.mean(axis=0, keepdims=True), device="cpu")
        return min(anyone, _misfit(steady, frames, speech) + np.log(STEADY), np.log(NOT_SPEECH))

    def _load(self) -> None:
        with self._lock:
            if not self._centroids:
                ((_, everyone),) = _pooled_centroids(ssdb.open(BUILT_IN))
                self._centroids = {None: everyone, **dict(_pooled_centroids(self._database))}

    def _model(self, label: str | None, count: int) -> tuple[Strategy, float]:
        """A search of a voice's first bands, and how far that voice flatters just anyone."""
        with self._lock:
            if (label, count) not in self._models:
                table = timbres(self._centroids[label][:, :count])
                strategy = ssdb.searcher(table, device="cpu")
                anyone = strategy.search(timbres(self._centroids[None][:, :count]))
                likeness = -np.log(np.quantile(anyone.divergences, 0.2) / count + 1e-6)
                handicap = CENTRALITY * (likeness - _TYPICAL_LIKENESS)
                handicap += RICHNESS * np.log(len(table) / _TYPICAL_CENTROIDS)
                self._models[label, count] = strategy, float(handicap)
            return self._models[label, count]

    def _shortlist(self, speech: Speech) -> list[str]:
        """Among many voices, those whose centroids are most often near the frames."""
        if len(self.labels) <= SHORTLIST:
            return list(self.labels)
        bands, chosen = speech.bands[evenly(len(speech.bands), _VOTING_FRAMES)], []
        # Divergences over different bands cannot be compared, so each width has its own vote.
        widths: dict[int, list[str]] = {}
        for label in self.labels:
            widths.setdefault(self._centroids[label].shape[1], []).append(label)
        for width, labels in widths.items():
            strategy, owners = self._crowd(tuple(labels), min(width, bands.shape[1]))
            hits = strategy.search(timbres(bands[:, : strategy.bins]), min(_VOTES, len(owners)))
            worth = np.broadcast_to(1 / (1 + np.arange(hits.ids.shape[1])), hits.ids.shape)
            votes = np.bincount(owners[hits.ids].ravel(), worth.ravel(), len(labels))
            chosen += [labels[index] for index in np.argsort(-votes, kind="stable")[:SHORTLIST]]
        return chosen

    def _crowd(self, labels: tuple[str, ...], count: int) -> tuple[Strategy, np.ndarray]:
        """One search of all these voices, and for each entry the index of its label."""
        with self._lock:
            if (labels, count) not in self._crowds:
                tables = [timbres(self._centroids[label][:, :count]) for label in labels]
                owners = np.repeat(np.arange(len(labels)), [len(table) for table in tables])
                strategy = ssdb.searcher(np.concatenate(tables), device="cpu")
                self._crowds[labels, count] = strategy, owners
            return self._crowds[labels, count]


def _misfit(strategy: Strategy, frames: np.ndarray, speech: Speech) -> float:
    """The mean log divergence, after undoing the colouring that would suit this voice best."""
    weights, hits = speech.weights / speech.weights.sum(), strategy.search(frames)
    matched = hits.gains * strategy.spectra(hits.ids[:, 0])
    colour = colouring(np.log(weights @ (frames / matched)))
    divergences = strategy.search(frames * np.exp(-colour)).divergences[:, 0] / strategy.bins
    return float(weights @ np.log(divergences + COLOURING_COST * np.mean(colour**2) + 1e-6))


def _pooled_centroids(database: Database) -> Iterator[tuple[str, np.ndarray]]:
    length = min(database.centroid_lengths, key=lambda each: abs(each - MILLISECONDS))
    for first in range(0, len(database.labels), _LABELS_AT_ONCE):
        some = database.select(database.labels[first : first + _LABELS_AT_ONCE]).centroids(length)
        bands, start = pooled(some.spectra, some.framing), 0
        for label, size in Counter(some.labels).items():
            own, start = bands[start : start + size], start + size
            yield label, own[:, : filled(own, some.framing.rate)]
