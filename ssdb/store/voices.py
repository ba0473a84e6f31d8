"""A label's centroids, from a bounded sample of all its audio."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from ..centroids import evenly, kmeans
from ..clusters import Shared
from ..framing import Framing
from . import frames
from .jobs import Mapper, resumed
from .manifest import Part, Recording, Settings, Voice
from .parts import PartWriter
from .reader import Cursor, Reader
from .transaction import Transaction

FRAMES_PER_CENTROID = 48
EXCERPTS_PER_CENTROID = 2
EXCERPT_SECONDS = 1.5
FAINT = 2e-3
"""Below this share of a recording's usual power lie its pauses, and what leaks into a track."""

_MOST_VALUES = 1 << 26
"""Bounds the sample, and its scores against the centroids."""
_CHUNK = 8 << 20
_BANG = 16
"""So many of the loudest frames may be no voice."""


class Job(Struct, frozen=True):
    """Cluster one label."""

    root: Path
    settings: Settings
    recordings: list[Recording]
    segments: dict[str, Part]
    shared: Shared


class Clustered(Struct, frozen=True):
    voice: Voice
    parts: dict[str, Part]


def refreshed(
    change: Transaction, recordings: Sequence[Recording], labels: Iterable[str], mapper: Mapper
) -> dict[str, Voice]:
    """The voices of these recordings, with those of `labels` computed afresh."""
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.label].append(recording)
    stale, jobs = sorted(groups.keys() & labels), []
    for label in stale:
        segments = {str(each.segment): change.parts[str(each.segment)] for each in groups[label]}
        shared = Shared(change.root / name for name in segments)
        jobs.append(Job(change.root, change.manifest.settings, groups[label], segments, shared))
    voices = dict(change.manifest.voices)
    for label, done in zip(stale, mapper(run, jobs), strict=True):
        voices[label] = done.voice
        change.parts |= done.parts
    return {label: voices[label] for label in sorted(groups)}


def run(job: Job) -> Clustered:
    job.shared.check()
    return resumed(job.root, (job.settings, job.recordings), Clustered, lambda: _cluster(job))


def _cluster(job: Job) -> Clustered:
    cursor = Cursor(Reader(job.root), job.segments)
    excerpts = [
        (recording, start, np.concatenate([*cursor.audio(recording, start, stop)]))
        for recording, start, stop in _excerpts(job.recordings, job.settings)
    ]
    writer, count, counts = PartWriter(job.root, "centroids"), job.settings.centroids, {}
    for length, framing in job.settings.lengths.items():
        wanted = min(FRAMES_PER_CENTROID * count, _MOST_VALUES // max(framing.bins, count))
        centroids, members = kmeans(_sample(excerpts, framing, wanted), count)
        writer.array(f"{length}ms", _CHUNK, compressed=True).append(_rounded(centroids))
        counts[length] = tuple(members.tolist())
    return Clustered(Voice(writer.name, counts), {writer.name: writer.finish()})


def _excerpts(
    recordings: list[Recording], settings: Settings
) -> Iterator[tuple[Recording, int, int]]:
    """Ranges of samples: everything if there is little, or else around evenly spaced entries."""
    framing, count = settings.framing, EXCERPTS_PER_CENTROID * settings.centroids
    reach = round(EXCERPT_SECONDS * framing.rate / 2) + framing.frame // 2
    if sum(each.samples for each in recordings) <= 2 * reach * count:
        yield from ((each, 0, each.samples) for each in recordings)
        return
    starts = np.cumsum([0, *(each.entries for each in recordings)])
    for entry in evenly(starts[-1], count):
        index = np.searchsorted(starts, entry, "right") - 1
        recording = recordings[index]
        centre = round(framing.centre(recording.frames(entry - starts[index])) * framing.rate)
        yield recording, max(0, centre - reach), min(recording.samples, centre + reach)


def _sample(
    excerpts: list[tuple[Recording, int, np.ndarray]], framing: Framing, wanted: int
) -> np.ndarray:
    """The power of at most `wanted` frames of the voice, drawn evenly from the excerpts."""
    found, levels = [], defaultdict(list)
    for recording, start, signal in excerpts:
        # Only a recording's real ends are padded, and by half, so no frame is mostly empty.
        before = frames.padding(framing.frame // 2 * (start == 0))
        after = frames.padding(framing.frame // 2 * (start + len(signal) == recording.samples))
        windows = frames.windows(np.concatenate([before, signal, after]), framing)
        rows = frames.sounding(windows, recording.swing)
        levels[recording.digest].append(level := frames.swings(windows)[rows].astype(np.float64))
        found.append((windows, rows, level, recording))
    least = {name: FAINT**0.5 * _usual(np.concatenate(each)) for name, each in levels.items()}
    heard = [(w, rows[level >= least[r.digest]], r.mean) for w, rows, level, r in found]
    ends = np.cumsum([len(rows) for _, rows, _ in heard])
    if not ends[-1]:  # The only sound is a drift that shorter frames do not notice.
        return np.ones((1, framing.bins), np.float32)
    chosen = np.zeros(ends[-1], bool)
    chosen[evenly(ends[-1], wanted)] = True
    return np.concatenate(
        [
            frames.spectra(windows, rows[taken], framing, mean)
            for (windows, rows, mean), taken in zip(heard, np.split(chosen, ends[:-1]), strict=True)
        ]
    )


def _usual(amplitudes: np.ndarray) -> float:
    """Their median, with loud ones counting more: hours of leakage do not move it, nor a bang."""
    if not len(amplitudes):
        return 0.0
    amplitudes = np.minimum(amplitudes, np.sort(amplitudes)[-_BANG:][0])
    return float(np.quantile(amplitudes, 0.5, weights=amplitudes, method="inverted_cdf"))


def _rounded(spectra: np.ndarray) -> np.ndarray:
    """float32 with bfloat16's precision (0.02 dB), which compresses to about half."""
    return ((spectra.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
