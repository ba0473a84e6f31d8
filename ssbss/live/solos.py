"""Separating the newest samples, given who talks in them and how each has sounded alone."""

from collections import defaultdict, deque
from dataclasses import dataclass, replace

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, Device, namespace, to_device

from ..pipeline.guided import PORTRAIT, SAME_TURN
from ..pipeline.portraits import ENOUGH, in_company, prior_of
from ..pipeline.spans import Span, samples_under, spans_of
from ..recording.channels import sounding
from ..search.guided import Noise, is_audible, passed, separated
from ..search.ladder import Ladder
from ..spatial.background import Lull, background
from ..spatial.covariance import Evidence, levels, mean_power
from ..spatial.reference import best_microphones, contrasts
from ..talkers.turns import Turn
from .floor import FRAMES, Floor
from .hearing import Read

SETTLING = 1.5
"""Seconds after which a solo is learned for good. As many again are gathered first."""
MEMORY = 10.0
"""Seconds of a talker's solos after which the earlier ones count for a factor of e less."""
LULLS = 10
"""How many of the last lessons say what the noise is."""
COMPANY = 6.0
"""Seconds from which somebody who has no solos is learned, at the most."""
GROWTH = 1.6
"""They are learned again when there is this many times as much to learn from."""
KNOWN = 3.0
"""Seconds of solos after which a talker keeps their microphone."""


@dataclass(frozen=True)
class _Past:
    """The last few seconds. Frames are counted from the start of the stream."""

    read: Read
    spans: list[Span]
    whole: int
    """The first frame that reaches into the future."""

    @classmethod
    def of(cls, read: Read, floor: Floor, now: int, framing: Framing) -> "_Past":
        skipped = max(0, (now - FRAMES * floor.framing.hop) // framing.hop + 1)
        zero, rate = skipped * framing.hop, framing.rate
        # Whoever talks now is taken to go on.
        turns = tuple(
            Turn((start - zero) / rate, (stop - zero + framing.frame * (stop >= now)) / rate, k)
            for start, stop, k in floor.spans()
        )
        spans = [
            replace(
                span,
                first=span.first + skipped,
                last=span.last + skipped,
                pauses=tuple(frame + skipped for frame in span.pauses),
            )
            for span in spans_of(turns, floor.columns, now - zero, framing)
        ]
        return cls(read, spans, now // framing.hop)

    def solos(self, spectra: Array, first: int) -> dict[int, Evidence]:
        """Each talker's, in spectra that begin with that frame."""
        frames, last = defaultdict(list), min(first + spectra.shape[1], self.whole)
        for span in self.spans:
            if len(span.talkers) == 1 and span.spoken:
                for frame in range(max(span.first, first), min(span.last, last)):
                    if frame not in span.pauses:
                        frames[span.talkers[0]].append(frame - first)
        heard = mean_power(spectra)
        return {
            talker: Evidence.of_speech(spectra[:, own], heard[own], heard.mean(axis=0))
            for talker, own in frames.items()
        }


class Solos:
    """What is known of each talker and of the noise, on the frames of a ladder's top rung.

    Those of a recording's guided rung are longer, and gain nothing with so little to see ahead.
    """

    def __init__(self, ladder: Ladder, linear: bool, device: Device) -> None:
        self._ladder, self._rung, self._framing = ladder, ladder.rungs[-1], ladder.framing
        self._linear, self._device = linear, device
        self._per_second, self._learned = ladder.framing.rate / ladder.framing.hop, 0
        self._evidence: dict[int, Evidence] = {}
        self._portraits: dict[int, Evidence] = {}
        """Of those who were learned in company."""
        self._due: dict[int, int] = {}
        """The frame at which to learn each of those again."""
        self._lulls = deque[Lull](maxlen=LULLS)
        self._noise: Noise | None = None
        self.microphones: dict[int, int] = {}
        """Which hears each talker best."""
        self._placed: set[int] = set()

    def images(
        self, read: Read, floor: Floor, start: int, now: int, mics: np.ndarray | None
    ) -> dict[int, np.ndarray]:
        """Each active talker's (wanted, samples) from `start`, at `mics` or else at their own."""
        framing, past = self._framing, _Past.of(read, floor, now, self._framing)
        first, last = start // framing.hop, framing.count(now)
        self._learn(past)
        # The first frames end soon after `start`, and are mostly of what came before.
        who = sorted({k for span in past.spans if span.last > first + 1 for k in span.talkers})
        if not who:
            return {}
        earliest = min(first, self._learned)
        spectra = framing.transform(self._under(past, earliest, last))
        noise = self._noise or Noise.of(background([self._lull(past, earliest, last)], framing))
        recent = past.solos(spectra[:, self._learned - earliest :], self._learned)
        spectra = spectra[:, first - earliest :]
        known = self._known(past, who, recent, spectra)
        priors = [prior_of(known[k], known[k].frames, self._rung) for k in who]
        self._choose_microphones(known, noise)
        own = np.array([[self.microphones[k] for k in who]])
        wanted = own if mics is None else mics[:, None].repeat(len(who), axis=1)
        if len(who) > 1 or is_audible(noise, spectra, priors[0]):
            found = separated(spectra, priors, noise, wanted, self._linear, self._rung)
        else:
            found = passed(spectra, noise, wanted, self._linear, self._rung)
        sound = to_device(framing.overlap_add(found.images), "cpu")
        sound = sound[..., start - samples_under(first, last, framing)[0] :][..., : now - start]
        return {talker: sound[:, row] for row, talker in enumerate(who)}

    def _under(self, past: _Past, first: int, last: int) -> Array:
        return to_device(past.read(*samples_under(first, last, self._framing)), self._device)

    def _lull(self, past: _Past, first: int, last: int) -> Lull:
        signal, framing = self._under(past, first, last), self._framing
        spectra, cells = framing.transform(signal), to_device(sounding(signal, framing.rate), "cpu")
        pauses = [frame - first for span in past.spans for frame in span.pauses]
        return Lull.of(signal, spectra, mean_power(spectra), cells, pauses, framing)

    def _learn(self, past: _Past) -> None:
        """From the frames of which listening will hardly think again, if there are enough."""
        settling = round(SETTLING * self._per_second)
        first = self._learned = max(self._learned, past.spans[0].first)
        if (last := past.whole - settling) - first < settling:
            return
        spectra = self._framing.transform(self._under(past, first, last))
        for talker, new in past.solos(spectra, first).items():
            kept = float(np.exp(-new.frames / self._per_second / MEMORY))
            old = [(self._evidence[talker], kept)] if talker in self._evidence else []
            self._evidence[talker] = Evidence.pooled([(new, 1), *old])
        self._lulls.append(self._lull(past, first, last))
        self._noise, self._learned = Noise.of(background(self._lulls, self._framing)), last

    def _known(
        self, past: _Past, who: list[int], recent: dict[int, Evidence], spectra: Array
    ) -> dict[int, Evidence]:
        """Of each who talks. The `recent` solos are not learned yet, and `spectra` are of now."""
        kinds = [(self._evidence, 1.0), (recent, SAME_TURN)]
        known = {k: found for k in who if (found := _pooled(k, kinds))}
        enough = ENOUGH * self._per_second
        strangers = [k for k in who if k not in known or known[k].frames < enough]
        if len(who) > 1 and any(self._due.get(k, 0) <= past.whole for k in strangers):
            self._portray(past, who, strangers, known)
        for talker in strangers:
            found = _pooled(talker, [*kinds, (self._portraits, PORTRAIT)])
            heard = mean_power(spectra)
            known[talker] = found or Evidence.of_speech(spectra, heard, heard.mean(axis=0))
        return known

    def _portray(
        self, past: _Past, who: list[int], strangers: list[int], known: dict[int, Evidence]
    ) -> None:
        last = past.whole + 1
        first = min(span.first for span in past.spans if {*span.talkers} & {*strangers})
        first = max(min(first, last - 4), last - round(COMPANY * self._per_second))
        span, hints = Span(first, last, tuple(who), (), last - first, ()), self._portraits | known
        signal = self._under(past, first, last)
        self._portraits |= in_company(signal, span, strangers, hints, self._rung, self._ladder)
        self._due |= dict.fromkeys(strangers, first + round(GROWTH * span.frames))

    def _choose_microphones(self, known: dict[int, Evidence], noise: Noise) -> None:
        if known.keys() <= self._placed:
            return
        known = self._evidence | known
        # Only the noise can tell a microphone's gain from its nearness to a lone talker.
        each = [*(levels(own.covariance) for own in known.values()), noise.levels]
        best = best_microphones(contrasts(namespace(each[0]).stack(each, axis=1), self._framing))
        for (talker, own), mic in zip(known.items(), best.tolist(), strict=False):
            if talker not in self._placed:
                self.microphones[talker] = mic
            if talker in self._evidence and own.frames >= KNOWN * self._per_second:
                self._placed.add(talker)


def _pooled(talker: int, kinds: list[tuple[dict[int, Evidence], float]]) -> Evidence | None:
    """Each kind has a weight, which does not change how many frames it was learned from."""
    if not (parts := [(each[talker], weight) for each, weight in kinds if talker in each]):
        return None
    return replace(Evidence.pooled(parts), frames=sum(each.frames for each, _ in parts))
