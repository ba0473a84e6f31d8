"""Checking a recording, and bringing its usable channels to zero mean and unit level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ssdb import InputError
from ssdb.devices import Array, namespace

from .microphones import impostors
from .outages import LONG, Outage, notes_on, outages_of
from .survey import Survey, cell_length

MOST_CHANNELS = 32
ENOUGH_MICS = 8
"""To solve with, unless there are more sources."""
_SILENCE = 1e-9
"""The power of digital silence, at the most, where the recording's is 1."""


def as_samples(audio: ArrayLike, offset: int = 0, widest: int = MOST_CHANNELS) -> np.ndarray:
    """(samples, microphones) as finite floats; integer PCM gets a full scale of 1."""
    samples = np.asarray(audio)
    if samples.dtype.kind not in "fiu":
        raise InputError(f"audio must be real numbers: got {samples.dtype}")
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or samples.shape[1] > widest:
        raise InputError(
            f"audio must be (samples, microphones), with at most {widest} microphones: "
            f"got {samples.shape}; transpose it if microphones come first"
        )
    if samples.dtype.kind != "f":
        bits = 8 * samples.dtype.itemsize
        return samples / (2.0 ** (bits - 1) if bits <= 32 else 1.0)
    samples = samples.astype(np.float32 if samples.itemsize <= 4 else np.float64, copy=False)
    if samples.size and not -1e30 < samples.min() <= samples.max() < 1e30:
        sample, channel = np.argwhere(~(abs(samples) < 1e30))[0]
        raise InputError(
            f"sample {offset + sample} of channel {channel + 1} is {samples[sample, channel]}: "
            "repair or cut out that part"
        )
    return samples


def swings(rows: Array, rate: int) -> Array:
    """The range of (..., samples) within each cell. A last, short one borrows from before."""
    cell = cell_length(rate)
    whole = rows.shape[-1] // cell
    parts = [rows[..., : whole * cell].reshape(*rows.shape[:-1], whole, cell)]
    if whole * cell < rows.shape[-1]:
        parts.append(rows[..., None, -cell:])
    ranges = [each.max(axis=-1) - each.min(axis=-1) for each in parts]
    return namespace(rows).concatenate(ranges, axis=-1)


def dropouts(swings: Array) -> Array:
    """Where a channel is dead while another is plainly heard, given swings at unit level."""
    loudest = swings.max(axis=-2, keepdims=True)
    return (swings < 1e-4 * loudest) & (loudest > 0.5)


def sounding(signal: Array, rate: int) -> Array:
    """For each cell of (..., mics, samples) at unit level, if it is more than digital silence."""
    return _above_silence(swings(signal, rate))


def telling_cells(signal: Array, rate: int, gated: bool) -> tuple[Array, Array]:
    """Those that are sounding; and those that filters may learn from, with no dropout either."""
    each = swings(signal, rate)
    loud = _above_silence(each)
    return loud, loud if gated else loud & ~dropouts(each).any(axis=-2)


def _above_silence(swings: Array) -> Array:
    return (swings**2 > _SILENCE).any(axis=-2)


def centred(samples: Array, offsets: Array) -> Array:
    """(..., samples, mics) as (..., mics, samples) less their offsets. Digital silence stays 0."""
    rows = samples.swapaxes(-1, -2).astype(np.promote_types(samples.dtype, np.float32), order="C")
    rows -= offsets.astype(rows.dtype)[..., None] * rows.any(axis=-2, keepdims=True)
    return rows


@dataclass(frozen=True)
class Channels:
    """The channels that separation uses."""

    used: list[int]
    offsets: np.ndarray
    """Of every channel of the recording."""
    levels: np.ndarray
    """Of the used ones. Both may have an axis for a batch in front."""
    gated: bool = False
    """Whether a channel's digital silence only means that its own talker is silent."""

    ceilings: np.ndarray | None = None
    """Of the used ones at unit level, if there are clicks. Samples beyond are left out."""
    outages: tuple[Outage, ...] = ()
    notes: tuple[str, ...] = ()
    favourites: tuple[int, ...] = ()
    """If there are more than enough, the channels in order of how much each adds."""

    def normalised(self, samples: Array) -> Array:
        """float32 (..., used, samples)."""
        if self.used != list(range(samples.shape[-1])):
            samples = samples.take(self.used, axis=-1)
        rows = centred(samples, self.offsets[..., self.used])
        rows /= self.levels.astype(rows.dtype)[..., None]
        if self.ceilings is not None:
            rows[abs(rows) > self.ceilings[:, None]] = 0
        return rows.astype(np.float32, copy=False)

    def working(self, start: int, stop: int) -> np.ndarray:
        """(used, samples): false within an outage."""
        working = np.ones((len(self.used), stop - start), bool)
        for each in self.outages:
            if each.start < stop and each.stop > start:
                row = self.used.index(each.channel)
                working[row, max(each.start - start, 0) : each.stop - start] = False
        return working | ~working.any(axis=0)

    def placeless(self, rate: int) -> list[tuple[int, int]]:
        """The spans of samples in which only one microphone works, or any is briefly out."""
        brief = [(o.start, o.stop) for o in self.outages if o.stop - o.start <= LONG * rate]
        edges = sorted({edge for each in self.outages for edge in (each.start, each.stop)})
        return brief + [(a, b) for a, b in pairwise(edges) if self.working(a, a + 1).sum() == 1]

    def reliable(self, needed: int, rate: int, reference: int | None) -> "Channels":
        """Less those with long outages that can be spared, for filters that cannot change."""
        lost = {c: sum(o.stop - o.start for o in self.outages if o.channel == c) for c in self.used}
        faulty = [c for c in self.used if lost[c] > LONG * rate and c != reference]
        if not faulty or len(self.used) - len(faulty) < needed:
            return self
        return self._without(faulty)

    def fewest(self, sources: int, reference: int | None) -> "Channels":
        """Less those that add least, if there are more than enough for that many sources."""
        needed = self.used[0], reference
        spare = [each for each in self.favourites if each in self.used and each not in needed]
        surplus = len(self.used) - max(ENOUGH_MICS, sources)
        return self._without(spare[-surplus:]) if surplus > 0 else self

    def _without(self, channels: list[int]) -> "Channels":
        rows = [row for row, channel in enumerate(self.used) if channel not in channels]
        return replace(
            self,
            used=[self.used[row] for row in rows],
            levels=self.levels[rows],
            ceilings=None if self.ceilings is None else self.ceilings[rows],
            outages=tuple(each for each in self.outages if each.channel not in channels),
        )


def candidates(
    count: int, sources: int, chosen: Sequence[int] | None, reference: int | None
) -> list[int]:
    """The channels on offer, if the settings fit that many channels."""
    offered = list(range(count) if chosen is None else chosen)
    if count > MOST_CHANNELS and chosen is None:
        raise InputError(f"{count} channels are too many: choose at most {MOST_CHANNELS}")
    for channel in [*offered, reference or 0]:
        if not 0 <= channel < max(count, 1):
            raise InputError(f"there is no channel {channel + 1}: the recording has {count}")
    if len(offered) < 2:
        raise InputError("only one channel: separation needs two or more microphones")
    if sources > len(offered):
        raise InputError(
            f"{sources} sources need as many microphones, and there are {len(offered)}: "
            "ask for fewer sources"
        )
    if reference is not None and reference not in offered:
        raise InputError(f"the reference, channel {reference + 1}, must be among the channels used")
    return offered


def usable(survey: Survey, offered: list[int], sources: int, reference: int | None) -> Channels:
    """The offered channels that are microphones."""
    if not survey.levels[offered].any():
        raise InputError("the audio is all zeros or constant: there is nothing to separate")
    reasons = impostors(survey, offered, reference)
    passed = [f"channel {channel + 1} {reasons[channel]}" for channel in sorted(reasons)]
    if len(used := [each for each in offered if each not in reasons]) < sources:
        count = "is only one microphone" if len(used) == 1 else f"are only {len(used)} microphones"
        need = "separation needs two or more" if sources == 2 else f"{sources} sources need as many"
        raise InputError(f"there {count}, since {' and '.join(passed)}: {need}")
    if reference is not None and reference in reasons:
        raise InputError(
            f"the reference, channel {reference + 1}, {reasons[reference]}: choose another"
        )
    levels, (outages, gated) = survey.levels[used], outages_of(survey, used)
    ceilings = survey.ceilings[used] / levels if survey.clicks[used].any() else None
    notes = [f"{each}, and is passed over" for each in passed] + notes_on(outages, survey.rate)
    for channel in used:
        if (clicks := survey.clicks[channel]).any():
            first = clicks.argmax() * cell_length(survey.rate) / survey.rate
            notes.append(f"channel {channel + 1} has clicks, first at {first:.1f} s: left out")
    favourites = _favourites(survey, used) if len(used) > ENOUGH_MICS else ()
    return Channels(
        used, survey.offsets, levels, gated, ceilings, outages, tuple(notes), favourites
    )


def _favourites(survey: Survey, used: list[int]) -> tuple[int, ...]:
    """After the first, each is the one that is loudest where those before it are not.

    That finds each talker's own microphone, and spreads the choice over an array.
    """
    swings = np.where(survey.clicks, 0, survey.swings)[used] / survey.levels[used, None]
    rows, covered = [0], swings[0]
    while len(rows) < len(used):
        gains = np.maximum(swings, covered).sum(axis=1)
        gains[rows] = -1
        rows.append(int(gains.argmax()))
        covered = np.maximum(covered, swings[rows[-1]])
    return tuple(used[row] for row in rows)
