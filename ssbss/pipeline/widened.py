"""From the tracks of a reduced recording to those of the whole, in flat memory.

Above the band that was solved, each cell goes to whoever talks below it and has the place that it
comes from. A microphone that was left out is predicted from the others in each bin. The same
prediction then gives each talker there, and a mask shares out what it misses.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ssdb import Framing
from ssdb.framing import power
from ssdb.threads import shares

from .. import kernels
from ..recording.buffer import SampleBuffer
from ..recording.channels import sounding
from ..recording.recording import Recording
from ..recording.reduction import Reduced
from ..recording.survey import cell_length
from ..spatial.covariance import Evidence, mean_power, root
from .pieces import Around, Job, Piece, Stretch
from .spans import samples_under

TOP = 0.9
"""The share of the reduced band that resampling leaves whole."""
AUDIBLE = 20_000
"""Hz. Above, a frame is only shared out."""
SURE = 4
"""A frame teaches a talker's place by this power of their share of it."""
SPREAD = 0.1
"""Of a talker's power, what is taken to come from everywhere."""
MILLISECONDS = 128
MEMORY = 10.0
"""Seconds after which a frame counts for a factor of e less in what is learned."""
LOADING = 1e-4

_AT_ONCE = 1 << 21
"""Samples, of all channels and tracks."""
_FEWEST_FRAMES = 4
_BLOCK = 1 << 14


def widened(job: Job, images: bool) -> Job:
    return Widened(job, job.recording, images) if isinstance(job.recording, Reduced) else job


@dataclass(frozen=True)
class Widened(Around):
    """A `Job`. The arrays of its stretches stay those of the reduced recording."""

    reduced: Reduced
    images: bool

    @property
    def recording(self) -> Recording:
        return self.reduced.whole

    def pieces(self) -> Iterator[Piece]:
        whole, factor, used = self.recording, self.reduced.factor, self.recording.channels.used
        kept = np.array([used.index(each) for each in self.reduced.channels.used])
        for piece in self._transformed(kept) if factor > 1 or self.images else self.job.pieces():
            yield replace(
                piece,
                references=tuple(kept[list(piece.references)].tolist()),
                stretches=[replace(each, start=each.start * factor) for each in piece.stretches],
                turns=tuple(replace(t, end=min(t.end, whole.seconds)) for t in piece.turns),
            )

    def _transformed(self, kept: np.ndarray) -> Iterator[Piece]:
        whole, factor = self.recording, self.reduced.factor
        short = Framing.lasting(MILLISECONDS, self.reduced.rate)
        framing, frames = short.times(factor), short.count(self.reduced.samples)
        rows = whole.mics * (self.tracks if self.images else 1) + self.tracks
        step = max(_AT_ONCE // rows // framing.hop, _FEWEST_FRAMES)
        parts = shares(frames, -(-frames // step))
        excerpts = whole.excerpts(samples_under(*part, framing) for part in parts)
        reader, widener = _Reader(self.job, short), _Widener(whole, kept, short, factor)
        shared, carried = framing.frame - framing.hop, np.zeros(1, np.float32)
        for first, last in parts:
            piece, low = reader.spectra(first, last)
            sound = widener.sound(piece, low, next(excerpts))
            sound[..., :shared] += carried
            sound, carried = sound[..., :-shared], sound[..., -shared:].copy()
            position, cleaned = first * framing.hop - shared, piece.uncleaned is not None
            sound = sound[..., max(-position, 0) : whole.samples - position]
            yield replace(
                piece,
                sources=sound[0],
                uncleaned=sound[1] if cleaned else None,
                images=sound[1 + cleaned :] if self.images else None,
                turns=piece.turns if last == frames else (),
            )


class _Widener:
    def __init__(self, whole: Recording, kept: np.ndarray, short: Framing, factor: int) -> None:
        self._kept, self._factor, self._framing = kept, factor, short.times(factor)
        self._levels = whole.channels.levels.astype(np.float32)
        self._predictor, self._treble = _Predictor(kept, short), _Treble(short)

    def sound(self, piece: Piece, low: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """The samples under the frames that `_Reader` gives, with images at all of `signal`."""
        kept, references, cleaned = self._kept, list(piece.references), piece.uncleaned is not None
        low *= self._factor
        sources, images = np.split(low, [1 + cleaned])
        heard = self._framing.transform(signal if len(images) else signal[kept])
        known = heard[kept] if len(images) else heard
        own = known[references]
        masks = self._treble.masks(low[0], own, known) if self._factor > 1 else None
        rows = [(each, own, self._levels[kept[references], None]) for each in sources]
        if len(images):
            images = self._predictor.images(images, heard, masked=not cleaned)
            rows += zip(images, heard, self._levels, strict=True)
        sound = np.empty((len(rows), len(own), signal.shape[1]), np.float32)
        for row, (spectra, mixture, level) in zip(sound, rows, strict=True):
            if masks is not None:
                top = mixture.shape[-1] - masks.shape[-1]
                spectra = np.concatenate([spectra[..., :top], masks * mixture[..., top:]], axis=-1)
            row[:] = self._framing.overlap_add(spectra) * level
        if not (loud := sounding(signal, self._framing.rate)).all():
            sound *= loud.repeat(cell_length(self._framing.rate))[: signal.shape[1]]
        return sound


class _Reader:
    """A job's pieces, cut anew."""

    def __init__(self, job: Job, framing: Framing) -> None:
        self._job, self._framing, self._buffer = job, framing, SampleBuffer()
        self._blocks, self._stretches = self._read(), list[Stretch]()

    def spectra(self, first: int, last: int) -> tuple[Piece, np.ndarray]:
        """Those frames of the sources, any uncleaned ones and any images, at unit level.

        The piece is the latest, with all the stretches since the last call.
        """
        start, stop = samples_under(first, last, self._framing)
        while self._buffer.stop < stop and (block := next(self._blocks, None)) is not None:
            self._buffer.append(block)
        self._buffer.forget(start)
        signal = self._buffer.padded(start, stop).reshape(-1, self._job.tracks, stop - start)
        piece, self._stretches = replace(self._latest, stretches=self._stretches), []
        return piece, self._framing.transform(signal)

    def _read(self) -> Iterator[np.ndarray]:
        levels = self._job.recording.channels.levels.astype(np.float32)[:, None]
        for piece in self._job.pieces():
            self._latest = replace(piece, images=None)
            self._stretches += piece.stretches
            own = levels[list(piece.references)]
            rows = [(each, own) for each in (piece.sources, piece.uncleaned) if each is not None]
            rows += [] if piece.images is None else zip(piece.images, levels, strict=True)
            for at in range(0, piece.sources.shape[1], _BLOCK):
                yield np.concatenate([each[:, at : at + _BLOCK] / level for each, level in rows])
            del piece, rows  # Or they would live on while the next is solved.


class _Predictor:
    """Least squares from the microphones that were kept to all, in the band that was solved."""

    def __init__(self, kept: np.ndarray, framing: Framing) -> None:
        self._kept, self._step = kept, framing.hop / framing.rate
        self._products: np.ndarray = np.zeros((), np.complex128)

    def images(self, images: np.ndarray, heard: np.ndarray, masked: bool) -> np.ndarray:
        """From (kept, tracks, frames, bins) to all of `heard`, (mics, frames, as many or more)."""
        (count, tracks, frames, bins), kept = images.shape, self._kept
        if count == len(heard):
            return images
        heard = np.ascontiguousarray(heard[..., :bins].transpose(2, 1, 0))
        known = heard[..., kept]
        fading = np.exp(-frames * self._step / MEMORY)
        self._products = fading * self._products + known.conj().mT @ heard
        gram = self._products[..., kept]
        loading = LOADING * np.einsum("fmm->f", gram).real / count + 1e-20
        weights = np.linalg.solve(gram + loading[:, None, None] * np.eye(count), self._products)
        weights[..., kept] = np.eye(count)
        weights = weights.astype(np.complex64)
        found = (images.reshape(count, -1, bins).T @ weights).T.reshape(-1, tracks, frames, bins)
        if masked:
            mask = power(images).sum(axis=0) / (power(known).sum(axis=2).T + 1e-20)
            found += mask.clip(max=1) * (heard - known @ weights).T[:, None]
        return found


class _Treble:
    """Whose each cell is above the band that was solved: a mixture of angular Gaussians."""

    def __init__(self, short: Framing) -> None:
        self._top, self._step = int(TOP * short.bins), short.hop / short.rate
        self._audible = slice(self._top, AUDIBLE * short.frame // short.rate)
        self._known: dict[int, Evidence] = {}

    def masks(self, low: np.ndarray, own: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """From the tracks' spectra, those of their microphones, and those of all that were kept."""
        low, mixture = low[..., : self._top], own[..., : self._top]
        claimed, level = (low * mixture.conj()).real, power(mixture) + 1e-20
        kept = (claimed.sum(axis=-1) / level.sum(axis=-1)).sum(axis=0).clip(0, 1)
        leads = (claimed / level)[..., self._top // 2 :].clip(0, 1).mean(axis=-1, keepdims=True)
        leads /= leads.sum(axis=0) + 1e-20
        masks = leads.repeat(own.shape[-1] - self._top, axis=-1)
        cells, talking = heard[..., self._audible], np.flatnonzero(leads.any(axis=(1, 2)))
        if cells.size and len(talking):
            masks[talking, :, : cells.shape[-1]] = self._placed(cells, leads[talking], talking)
        return masks * kept[:, None]

    def _placed(self, cells: np.ndarray, leads: np.ndarray, tracks: np.ndarray) -> np.ndarray:
        cells, (mics, frames, bins) = cells / np.sqrt(mean_power(cells) + 1e-20), cells.shape
        scores, nothing = np.empty((len(leads), frames, bins), "f4"), np.zeros((1, bins), "f4")
        for track, score, sureness in zip(tracks, scores, leads**SURE + 1e-9, strict=True):
            known = Evidence.weighted(cells, sureness.repeat(bins, axis=1))
            if track in self._known:
                fading = float(np.exp(-sureness.sum() * self._step / MEMORY))
                known = Evidence.pooled([(known, 1), (self._known[track], fading)])
            self._known[track] = known
            whitening, volume = kernels.invert(root(known.covariance, SPREAD)[None])
            distances = kernels.demix_power(cells[None], whitening, nothing)[0].sum(axis=0)
            score[:] = -mics * np.log(distances + 1e-20) - 2 * volume
        odds = np.exp(scores - scores.max(axis=0)).clip(1e-12) * leads
        return odds / (odds.sum(axis=0) + 1e-30)
