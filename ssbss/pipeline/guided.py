"""Separating a recording whose turns are known, in flat memory.

It is read in rounds of a few spans. Each round is first heard, for its solos and its noise, and
solved once the rounds around it have been heard too.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, Device, to_device
from ssdb.threads import spread

from ..recording.channels import ENOUGH_MICS, telling_cells
from ..recording.recording import Recording
from ..recording.survey import cell_length
from ..search.guided import Noise, Separation, is_audible, passed, separated
from ..search.ladder import Ladder, Rung
from ..spatial.background import Lull, background
from ..spatial.covariance import Evidence, mean_power
from ..spatial.full_rank import Prior
from ..talkers.turns import Turn
from .pieces import Piece, Stretch
from .portraits import ENOUGH, Portraits, portraits_of, prior_of
from .rendering import Wishes
from .spans import LONGEST, ROUND, Span, in_rounds, samples_under, spans_of

AROUND = 3
"""Rounds to each side whose solos and noise count."""
REMEMBERED = 2
"""Of each talker's solos before those."""
NEAR = 20.0
"""Seconds away at which a solo counts half: people sway, and change seats."""
SAME_TURN = 3.0
"""How much more a solo counts in its own turn, since people shift between turns."""
PORTRAIT = 0.2
"""The weight of a talker's portrait, where their solos are not enough."""


@dataclass(frozen=True)
class _Solo:
    span: Span
    evidence: Evidence


@dataclass(frozen=True)
class _Lessons:
    """What one round teaches."""

    solos: list[_Solo]
    lull: Lull


@dataclass(frozen=True)
class _Round:
    spans: list[Span]
    spectra: Array
    sounding: np.ndarray
    """For each cell of the samples under its frames."""


_Task = tuple[_Round, list[_Solo], list[Lull]]


@dataclass(frozen=True)
class Guided:
    """A `Job`."""

    recording: Recording
    turns: tuple[Turn, ...]
    tracks: int
    labels: tuple[str, ...]
    rung: Rung
    ladder: Ladder
    """For people who are only ever heard together."""
    wishes: Wishes
    device: Device
    music: tuple[int, ...] = ()

    @property
    def framing(self) -> Framing:
        return self.rung.framing

    def pieces(self) -> Iterator[Piece]:
        recording, framing = self.recording, self.framing
        spans = spans_of(self.turns, self.tracks, recording.samples, framing)
        portraits = portraits_of(recording, spans, self.rung, self.ladder, self.device)
        best = [portraits.references.get(track, 0) for track in range(self.tracks)]
        references = self.wishes.references(best, recording.channels)
        mics = np.array([references])
        if self.wishes.images:
            mics = np.vstack([mics, np.arange(recording.mics)[:, None].repeat(self.tracks, 1)])
        seconds = ROUND if recording.mics < ENOUGH_MICS else LONGEST  # For the memory.
        shared, tasks = framing.frame - framing.hop, self._tasks(in_rounds(spans, framing, seconds))
        position, carried = -shared, np.zeros((*mics.shape, shared), np.float32)
        while some := list(islice(tasks, recording.threads)):
            for outputs, stretches in spread(lambda t: self._solved(*t, portraits, mics), some):
                outputs[..., :shared] += carried
                outputs, carried = outputs[..., :-shared], outputs[..., -shared:].copy()
                inside = outputs[..., max(-position, 0) : recording.samples - position]
                position += outputs.shape[-1]
                turns = self.turns if position >= recording.samples else ()
                images = inside[1:] if self.wishes.images else None
                yield Piece(inside[0], images, references, stretches, turns)
            del some, outputs, inside, images  # Or they would live on while the next are solved.

    def _tasks(self, rounds: list[list[Span]]) -> Iterator[_Task]:
        """Each round, with the solos and the lulls around it."""
        heard = self._heard(rounds)
        ahead, behind = deque(islice(heard, AROUND)), deque[_Lessons]()
        earlier = [deque[_Solo](maxlen=REMEMBERED) for _ in range(self.tracks)]
        for _ in rounds:
            ahead.extend(islice(heard, 1))
            around = [*behind, *(lessons for _, lessons in ahead)]
            solos = list(chain(*earlier, *(lessons.solos for lessons in around)))
            current, lessons = ahead.popleft()
            yield current, solos, [each.lull for each in around]
            behind.append(lessons)
            for solo in behind.popleft().solos if len(behind) > AROUND else ():
                earlier[solo.span.talkers[0]].append(solo)

    def _heard(self, rounds: list[list[Span]]) -> Iterator[tuple[_Round, _Lessons]]:
        extents = (samples_under(each[0].first, each[-1].last, self.framing) for each in rounds)
        read = zip(rounds, self.recording.excerpts(extents), strict=True)
        while some := list(islice(read, self.recording.threads)):
            yield from spread(lambda each: self._lessons(*each), some)

    def _lessons(self, spans: list[Span], samples: np.ndarray) -> tuple[_Round, _Lessons]:
        framing, signal = self.framing, to_device(samples, self.device)
        sounding, instructive = telling_cells(samples, framing.rate, self.recording.channels.gated)
        spectra = framing.transform(signal)
        heard = mean_power(spectra)
        level, solos = heard.mean(axis=0), []
        for span in spans:
            if len(span.talkers) == 1 and span.spoken:
                own = slice(span.first - spans[0].first, span.last - spans[0].first)
                evidence = Evidence.of_speech(spectra[:, own], heard[own], level)
                solos.append(_Solo(span, replace(evidence, frames=span.spoken)))
        pauses = [frame - spans[0].first for span in spans for frame in span.pauses]
        lull = Lull.of(signal, spectra, heard, instructive, pauses, framing)
        return _Round(spans, spectra, sounding), _Lessons(solos, lull)

    def _solved(
        self,
        current: _Round,
        solos: list[_Solo],
        lulls: list[Lull],
        portraits: Portraits,
        mics: np.ndarray,
    ) -> tuple[np.ndarray, list[Stretch]]:
        """The samples under a round's frames, (wanted, tracks, samples), and its stretches."""
        framing, first, linear = self.framing, current.spans[0].first, self.wishes.linear
        length = (current.spectra.shape[1] - 1) * framing.hop + framing.frame
        outputs, stretches = np.zeros((*mics.shape, length), np.float32), []
        noise = Noise.of(background(lulls, framing))
        levels = self.recording.channels.levels.astype(np.float32)[mics, None]
        for span in current.spans:
            spectra = current.spectra[:, span.first - first : span.last - first]
            priors = [self._prior(k, span, solos, portraits) for k in span.talkers]
            who = list(span.talkers)
            if len(who) > 1 or (who and is_audible(noise, spectra, priors[0])):
                found = separated(spectra, priors, noise, mics[:, who], linear, self.rung)
            else:
                found = passed(spectra, noise, mics[:, who], linear, self.rung)
            for row, talker in enumerate(who):
                sound = to_device(framing.overlap_add(found.images[:, row]), "cpu")
                target = outputs[:, talker, (span.first - first) * framing.hop :]
                target[:, : sound.shape[-1]] += sound * levels[:, talker]
            stretches.append(self._stretch(span, found))
        if not linear and not current.sounding.all():
            outputs *= current.sounding.repeat(cell_length(framing.rate))[:length]
        return outputs, stretches

    def _prior(
        self, talker: int, span: Span, solos: Sequence[_Solo], portraits: Portraits
    ) -> Prior:
        parts, turn = [], span.turns[span.talkers.index(talker)]
        for solo in solos:
            if solo.span.talkers == (talker,):
                apart = (solo.span.first + solo.span.last - span.first - span.last) / 2
                weight = 1 / (1 + (apart * self.framing.hop / self.framing.rate / NEAR) ** 2)
                parts.append((solo.evidence, weight * SAME_TURN ** (solo.span.turns == (turn,))))
        if sum(each.frames for each, _ in parts) * self.framing.hop < ENOUGH * self.framing.rate:
            parts.append((portraits.evidence[talker], PORTRAIT))
        return prior_of(Evidence.pooled(parts), sum(each.frames for each, _ in parts), self.rung)

    def _stretch(self, span: Span, found: Separation) -> Stretch:
        framing = self.framing
        return Stretch(
            (span.first + 1) * framing.hop - framing.frame // 2,
            span.talkers,
            found.filters,
            framing.centre(np.arange(span.first, span.last)),
            found.variances,
            found.matches,
            found.objective,
        )
