"""A first pass over a recording, for how each talker sounds from their place.

That settles their microphone before anything is written, and stands in wherever they have no
solo nearby. Somebody who is never alone is learned from where they have the least company.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdb.devices import Array, Device, namespace, to_device
from ssdb.framing import power

from ..recording.channels import sounding
from ..recording.recording import Recording
from ..search import crowd
from ..search.ladder import Ladder, Rung
from ..search.model import Matched
from ..spatial.background import Lull, background
from ..spatial.covariance import LOADING, Evidence, levels, mean_power, root
from ..spatial.filters import filtered
from ..spatial.full_rank import FullRank, Prior
from ..spatial.reference import best_microphones, contrasts
from .spans import Span, samples_under

SECONDS = 8.0
"""Of each talker, about."""
ENOUGH = 0.9
"""Seconds. A talker who is alone for less is learned in company."""
SCARCITY = 5e-4
"""More loading for a covariance from as few frames as microphones, which would fit those only."""
TRUST = 1.0
"""Seconds of a stretch that what is known of a talker weighs as much as, at the most."""
ITERATIONS = 3
"""For somebody in company."""

_LEAKAGE = 0.03


@dataclass(frozen=True)
class Portraits:
    evidence: dict[int, Evidence]
    """By talker, for those who have a turn."""
    references: dict[int, int]


def prior_of(evidence: Evidence, frames: float, rung: Rung) -> Prior:
    """For evidence that was gathered from that many frames."""
    trusted = min(frames, TRUST * rung.framing.rate / rung.framing.hop)
    loading = LOADING + SCARCITY * (len(evidence.products) / frames) ** 2
    return Prior(evidence.covariance, trusted, loading)


def portraits_of(
    recording: Recording, spans: Sequence[Span], rung: Rung, ladder: Ladder, device: Device
) -> Portraits:
    framing = rung.framing
    per_second, talkers = framing.rate / framing.hop, sorted({k for s in spans for k in s.talkers})
    alone = {k: _longest([s for s in spans if s.talkers == (k,)], per_second) for k in talkers}
    company = {
        k: _least_company(spans, k, per_second)
        for k in talkers
        if sum(span.spoken for span in alone[k]) < ENOUGH * per_second
    }
    wanted = {span for each in (*alone.values(), *company.values()) for span in each}
    ordered = sorted(wanted, key=lambda span: span.first)
    excerpts = recording.excerpts(samples_under(s.first, s.last, framing) for s in ordered)
    signals = dict(zip(ordered, excerpts, strict=True))

    def sample(spans: list[Span]) -> _Sample:
        return _Sample([to_device(signals[s], device) for s in spans], spans, rung)

    found = {k: sample(own).evidence for k, own in alone.items() if own}
    unknown = {k: own for k, own in company.items() if own}
    while unknown:
        talker = min(unknown, key=lambda k: len(unknown.keys() & unknown[k][0].talkers))
        strangers = sorted(unknown.keys() & unknown[talker][0].talkers)
        found |= sample(unknown[talker]).learned(strangers, found, ladder)
        unknown = {k: own for k, own in unknown.items() if k not in strangers}
    covariances = [found[k].covariance for k in talkers]
    if len(talkers) == 1:  # Only the noise can tell a microphone's gain from its nearness.
        covariances.append(sample(alone[talkers[0]]).noise())
    each = namespace(covariances[0]).stack([levels(c) for c in covariances], axis=1)
    chosen = best_microphones(contrasts(each, framing)).tolist()
    return Portraits(found, dict(zip(talkers, chosen, strict=False)))


def in_company(
    signal: Array,
    span: Span,
    strangers: list[int],
    known: dict[int, Evidence],
    rung: Rung,
    ladder: Ladder,
) -> dict[int, Evidence]:
    """Those of a span's talkers who have no solos, from the samples under it."""
    return _Sample([signal], [span], rung).learned(strangers, known, ladder)


def _longest(spans: list[Span], per_second: float) -> list[Span]:
    ranked = sorted((span for span in spans if span.spoken), key=lambda span: -span.spoken)
    before = np.cumsum([0, *(span.frames for span in ranked)])
    return ranked[: np.count_nonzero(before < SECONDS * per_second)]


def _least_company(spans: Sequence[Span], talker: int, per_second: float) -> list[Span]:
    """Spans that the talker shares with the same few others, if they share any."""
    shared = [span for span in spans if talker in span.talkers and len(span.talkers) > 1]
    if not shared:
        return []
    best = min(shared, key=lambda span: (not span.spoken, len(span.talkers), -span.spoken))
    return _longest([span for span in shared if span.talkers == best.talkers], per_second) or [best]


class _Sample:
    """Some spans with the same talkers, joined up."""

    def __init__(self, signals: list[Array], spans: list[Span], rung: Rung) -> None:
        xp = namespace(signals[0])
        self._rung, self._talkers, self._signals = rung, spans[0].talkers, signals
        self._spectra = xp.concatenate([rung.framing.transform(each) for each in signals], axis=1)
        self._heard = mean_power(self._spectra)
        self._frames = max(1, sum(span.spoken for span in spans))
        self.evidence = self._evidence_in(self._spectra)

    def noise(self) -> Array:
        signal, framing = self._joined(), self._rung.framing
        # Its frames do not lie evenly over the joined signal, so they are taken again.
        spectra, cells = framing.transform(signal), to_device(sounding(signal, framing.rate), "cpu")
        return background(
            [Lull.of(signal, spectra, mean_power(spectra), cells, [], framing)], framing
        )

    def learned(
        self, strangers: list[int], known: dict[int, Evidence], ladder: Ladder
    ) -> dict[int, Evidence]:
        """The strangers. What is known of them, if anything, only tells which is which."""
        blindly = len(strangers) > 1 or len(self._talkers) <= len(self._spectra)
        guesses = self._told_apart(known, ladder) if blindly else {}
        guess = prior_of(self.evidence, self._frames, self._rung)
        priors = [
            replace(guess, covariance=guesses.get(k, guess.covariance))
            if k in strangers
            else prior_of(known[k], known[k].frames, self._rung)
            for k in self._talkers
        ]
        noise = root(self.noise())
        if rest := [self._talkers.index(k) for k in strangers if k not in guesses]:
            model = FullRank(self._spectra, priors, noise)
            for row in rest:
                priors[row] = replace(priors[row], covariance=model.remainder(row))
        model = FullRank(self._spectra, priors, noise)
        model.fit(Matched(self._rung.bands, 0).variances, ITERATIONS)
        weights = self.evidence.weights
        return {
            k: Evidence(model.covariance(self._talkers.index(k)) * weights, weights, self._frames)
            for k in strangers
        }

    def _told_apart(self, known: dict[int, Evidence], ladder: Ladder) -> dict[int, Array]:
        """Covariances from a blind separation."""
        from scipy.optimize import linear_sum_assignment

        signal = self._joined()
        mics, count, level = len(signal), len(self._talkers), float((signal**2).mean()) ** 0.5
        signals, ladder = signal[None] / (level + 1e-20), ladder.of(count)
        if count > mics:
            images = (level * each for each in crowd.images_of(signals[0], ladder.rungs[:2], count))
        else:
            (solution,) = ladder.climb(signals, *ladder.first_rung(signals))
            rows = solution.filters.swapaxes(0, 1)
            images = (filtered(signal, ladder.framing, [0], [each]) for each in rows)
        outputs = [self._evidence_in(self._rung.framing.analyse(x)).covariance for x in images]
        likeness = [
            [_likeness(known[k].covariance, each) if k in known else 0 for each in outputs]
            for k in self._talkers
        ]
        return {
            self._talkers[row]: outputs[column] + _LEAKAGE * self.evidence.covariance
            for row, column in zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        }

    def _evidence_in(self, spectra: Array) -> Evidence:
        heard = self._heard if spectra is self._spectra else mean_power(spectra)
        evidence = Evidence.of_speech(spectra, heard, heard.mean(axis=0))
        return replace(evidence, frames=self._frames)

    def _joined(self) -> Array:
        return namespace(self._spectra).concatenate(self._signals, axis=1)


def _likeness(first: Array, second: Array) -> float:
    """The mean cosine between two covariances."""
    shared = (first * second.conj()).real.sum(axis=(0, 1))
    sizes = [power(each).sum(axis=(0, 1)) ** 0.5 + 1e-15 for each in (first, second)]
    return float((shared / sizes[0] / sizes[1]).mean())
