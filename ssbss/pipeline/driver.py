"""The way from a recording to its tracks: check, listen, and choose how to separate.

Turns guide the separation wherever they can. A clip, or sources that are hardly ever alone, have
no solos to learn from, and are solved blindly.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ssdb import Framing, InputError
from ssdb.devices import Device

from ..assembly import Source, assemble, cleaning_rung, guided_rung
from ..method import Method
from ..recording.channels import ENOUGH_MICS, candidates, usable
from ..recording.hum import without_hum
from ..recording.mixes import Opened
from ..recording.recording import Recording
from ..recording.reduction import reduced
from ..recording.survey import Survey
from ..search.ladder import Ladder, Rung
from ..settings import Settings, checked_rate
from ..talkers import rttm
from ..talkers.activity import TrackTurns
from ..talkers.linking import Kinship
from ..talkers.listening import listen
from ..talkers.turns import Meeting, Turn
from .blind import Blind
from .cleaned import Cleaned
from .counting import fullest, presolved
from .crowded import all_at_once
from .guided import Guided
from .lone import beside_noise
from .pieces import Job
from .rendering import Renderer, Wishes
from .widened import widened

CLIP = 10
"""Seconds."""
LEAST_ALONE = 0.25
"""The share of the talking that must be one source alone, for turns to be worth following."""
COUNTABLE = 3.5
"""Seconds by which solos must outlast overlaps, for listening to count a clip."""
OVERRULING = 1.6
"""The margin that shows a second talker where listening hears one: two who never pause may pass
for one."""
PLACING = 3
"""Microphones that tell places apart well enough for listening to spare a faulty one."""

Watch = Callable[[float], object]
"""Is told each further share of some work that is done."""
BlindFor = Callable[[int], Blind]
"""The blind job for that many sources. A clip is solved only once for each number."""

_MASK_MILLISECONDS = 128


class Driver:
    """Settings, with what they need prepared for each sample rate when it first comes up."""

    kinship: Kinship | None = None
    """Set where there are enrolled voices, which then help to count."""

    def __init__(self, settings: Settings, database: Source, device: Device) -> None:
        self._settings, self._database, self._device = settings, database, device
        self.wishes = Wishes(settings.reference, settings.images or settings.clean, settings.linear)
        self.cleaning = cache(partial(cleaning_rung, settings, database, device=device))
        """The rung that cleans, for a sample rate."""
        self._method = cache(partial(assemble, settings, database, device=device))
        self.guiding = cache(self._guiding)

    def method(self, rate: int) -> Method:
        """The blind method, for the sources that were asked for, or two."""
        return self._method(checked_rate(rate))

    def _guiding(self, rate: int) -> tuple[Rung, Ladder]:
        ladder = self.method(rate)
        assert isinstance(ladder, Ladder)
        return guided_rung(self._settings, self._database, ladder, self._device), ladder

    def renderer(self, rate: int) -> Renderer:
        masks = self._settings.method == "search" and not self._settings.linear
        mask = Framing.lasting(_MASK_MILLISECONDS, rate) if masks else None
        return Renderer(self.method(rate).framing, self._device, mask)

    def checked(self, source: Opened, name: str | None = None) -> Recording:
        settings, rate = self._settings, checked_rate(source.rate)
        if settings.method == "search" and not settings.linear:
            source = without_hum(source)
        blocks, channels = source.blocks, source.channels
        needed, frame = 2, Framing.lasting(_MASK_MILLISECONDS, rate).frame
        if settings.method != "search":
            needed, frame = settings.sources or 2, self.method(rate).framing.frame
        offered = candidates(channels, needed, settings.channels, settings.reference)
        survey = Survey(blocks(), channels, rate)
        if not survey.samples:
            raise InputError("the audio has no samples: there is nothing to separate")
        if survey.samples < frame or 0 < survey.sounding < frame:
            raise InputError(
                f"the sound is shorter than one frame ({survey.sounding} of {frame} samples): "
                "give a longer recording"
            )
        used = usable(survey, offered, needed, settings.reference)
        if survey.samples <= CLIP * rate:  # Before its talkers are counted.
            used = used.reliable(max(needed, settings.bounds[0]), rate, settings.reference)
        hum = [f"mains hum at {source.hum} Hz was taken out"] if source.hum else []
        notes = (*source.notes, *hum, *used.notes)
        return Recording(used, survey.samples, rate, blocks, name, notes, source.devices)

    def listen(self, recording: Recording, watch: Watch = lambda _: None) -> Meeting:
        """Who speaks when: as given, or else as found."""
        if self._settings.method != "search":
            raise InputError(f"method {self._settings.method} does not listen: leave it out")
        if self._settings.turns is not None:
            return self._given(recording)
        found, _ = self._counted(recording, watch)
        return found if isinstance(found, Meeting) else Meeting.of([*found.pieces()][-1].turns)

    def job(self, recording: Recording, watch: Watch = lambda _: None) -> Job:
        """`watch` follows the listening, if there is any."""
        settings, job = self._settings, self._separating(recording, watch)
        if settings.clean:
            rung = self.cleaning(job.recording.rate)
            job = Cleaned(job, rung, settings.images, settings.linear, self._device)
        return widened(job, settings.images)

    def _separating(self, recording: Recording, watch: Watch) -> Job:
        settings, asked = self._settings, self._settings.sources or 0
        if settings.method != "search":
            return self._blind(recording, asked or 2)
        if settings.turns is not None:
            meeting = self._given(recording)
            return self._guided(recording, meeting.turns, len(meeting.names), meeting.names)
        if recording.seconds <= CLIP and 2 <= asked <= recording.mics:
            return self._blind(recording, asked)
        found, blind = self._counted(recording, watch)
        return found if isinstance(found, Blind) else self._following(recording, found, blind)

    def _following(self, recording: Recording, heard: Meeting, blind: BlindFor) -> Job:
        """The job for the turns that were found, as far as they can be followed."""
        turns, found, is_clip = heard.turns, len(heard.names), recording.seconds <= CLIP
        count = max(found, self._settings.sources or self._settings.min_sources or 0)
        if not count:
            raise InputError(
                "nobody speaks in it: to separate other sounds, say how many with --sources"
            )
        alone, together = _seconds_talking(turns)
        seldom_alone = alone < LEAST_ALONE * (alone + together)
        if 2 <= count <= recording.mics and (is_clip or found < 2 or seldom_alone):
            return blind(count)
        missed = found < count and alone < COUNTABLE + together
        if is_clip and count > recording.mics and (missed or seldom_alone):
            return all_at_once(self._guided(recording, turns, count))
        turns = turns or (Turn(0, recording.seconds, 0),)
        if is_clip and count == 1 and (job := beside_noise(blind(2), turns)):
            return job
        # Music is separated as one more source, whose track is dropped at the end.
        music = tuple(Turn(*span, max(found, 1)) for span in heard.music)
        if count == 1 and _seconds_talking(turns + music)[1] > (1 - LEAST_ALONE) * alone:
            return blind(2)
        guided = self._guided(recording, turns + music, max(count, max(found, 1) + bool(music)))
        return replace(guided, music=tuple({turn.source for turn in music}))

    def _listened(self, recording: Recording, watch: Watch) -> Meeting:
        # Without one of its microphones, a place seems to be another.
        channels = recording.channels.reliable(PLACING, recording.rate, None)
        rows = np.isin(recording.channels.used, channels.used)

        def blocks() -> Iterator[np.ndarray]:
            for block in recording.normalised():
                yield block if rows.all() else block[rows]
                watch(block.shape[1] / recording.samples)

        known = *self._settings.bounds, channels.placeless(recording.rate), self.kinship
        return listen(blocks(), recording.samples, recording.rate, *known)

    def _counted(self, recording: Recording, watch: Watch) -> tuple[Meeting | Blind, BlindFor]:
        meeting = self._listened(recording, watch)

        @cache
        def blind(count: int) -> Blind:
            job = replace(
                self._blind(recording, count), music=(*range(count),) if meeting.music else ()
            )
            return presolved(job) if recording.seconds <= CLIP else job

        return self._recounted(recording, meeting, blind), blind

    def _recounted(
        self, recording: Recording, meeting: Meeting, blind: BlindFor
    ) -> Meeting | Blind:
        """The meeting, unless it is a clip whose talkers were too seldom alone to be counted."""
        least, most = self._settings.bounds
        alone, together = _seconds_talking(meeting.turns)
        is_counted = alone > COUNTABLE + together and not meeting.music
        is_several = is_counted and len(meeting.names) > 1
        if recording.seconds > CLIP or least > recording.mics or is_several:
            return meeting
        counts = range(max(least, 2), min(most, recording.mics) + 1)
        if job := fullest(map(blind, counts), OVERRULING if is_counted else 1):
            return job
        if is_counted:
            return meeting
        turns = TrackTurns(recording.rate, 1)
        for block in recording.normalised():
            turns.hear(block[:1])
        return Meeting.of(turns.turns())

    def _blind(self, recording: Recording, count: int) -> Blind:
        channels = recording.channels.reliable(count, recording.rate, self._settings.reference)
        recording = self._reduced(replace(recording, channels=channels), count)
        method = self.method(recording.rate)
        if isinstance(method, Ladder):
            method = (method.short() if recording.mics > ENOUGH_MICS else method).of(count)
        renderer = replace(self.renderer(recording.rate), framing=method.framing)
        return Blind(recording, count, method, renderer, self.wishes)

    def _guided(
        self,
        recording: Recording,
        turns: tuple[Turn, ...],
        count: int,
        labels: tuple[str, ...] = (),
    ) -> Guided:
        recording = self._reduced(recording, count)
        rung, ladder = self.guiding(recording.rate)
        if recording.mics > ENOUGH_MICS:
            ladder = ladder.short()
            rung = ladder.rungs[-1]
        return Guided(recording, turns, count, labels, rung, ladder, self.wishes, self._device)

    def _reduced(self, recording: Recording, count: int) -> Recording:
        """An array of entries, or a strategy that is ready, has the bins of the given rate."""
        settings = self._settings
        is_tied = isinstance(self._database, np.ndarray) or hasattr(settings.search, "bins")
        linear = (settings.linear or settings.method != "search") and not settings.clean
        wishes = {"images": self.wishes.images, "linear": linear, "any_rate": not is_tied}
        return reduced(recording, count, settings.reference, **wishes)

    def _given(self, recording: Recording) -> Meeting:
        """The user's turns, cut off where the recording ends."""
        given, end = self._settings.turns, recording.seconds
        if isinstance(given, str | os.PathLike):
            meeting, where = rttm.read(given, recording.name), f"the turns in {given}"
        else:
            meeting, where = rttm.meeting_of(given or ()), "the turns"
        if not meeting.turns:
            raise InputError(f"{where} are empty: give some, or leave them out to have them found")
        turns = tuple(replace(t, end=min(t.end, end)) for t in meeting.turns if t.start < end)
        for talker, name in enumerate(meeting.names):
            if not any(turn.source == talker for turn in turns):
                raise InputError(
                    f"{where} have '{name}' speak only after the recording ends, at {end:.2f} s: "
                    "give this recording's turns, in seconds"
                )
        least, most = self._settings.bounds
        if not least <= len(meeting.names) <= most:
            asked = least if least == most else f"{least} to {most}"
            raise InputError(
                f"{where} are of {len(meeting.names)} talkers, but {asked} were asked for: "
                "leave out the number of sources"
            )
        return Meeting(turns, meeting.names)


def _seconds_talking(turns: tuple[Turn, ...]) -> tuple[float, float]:
    """For how long one talks alone, and for how long several do at once."""
    times = np.array([[turn.start for turn in turns], [turn.end for turn in turns]])
    order = times.argsort(axis=None)
    talking = np.where(order < len(turns), 1, -1).cumsum()[:-1]
    lengths = np.diff(times.ravel()[order])
    return float(lengths[talking == 1].sum()), float(lengths[talking > 1].sum())
