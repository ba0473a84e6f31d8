"""How many people speak in a stretch, from where, and in which frames."""

from dataclasses import dataclass

import numpy as np

from ssdb.devices import Array, to_device
from ssdb.framing import power

from ..clues import lingering
from ..mixture import Mixture
from .clusters import Clusters, by_syllable, clustered, directions_of
from .places import apart, places

BEGINS = 0.25
"""The evidence that the best syllable of a turn must give."""
CONTINUES = 0.05
"""The evidence that keeps a turn going."""
REACH = 5
"""Frames by which a turn outlasts its evidence, at each end."""
SILENCE = 31
"""Frames. A shorter gap may well hold quiet words, and does not end a turn."""
DISTINCT = 0.22
"""The least product of a talker's best evidence and their distance from any other. One voice
comes from slightly different places as the talker sways and, in a room, at each pitch."""
SUSTAINED = 0.1
"""Speech sometimes falls below this share of its mean level, or else down to the noise."""
STEADY = 0.5
"""An output that never falls below this share of its mean level holds something like a fan."""

_STRIDE = 4
_NOISE_BINS = 8
_ABOVE_NOISE = 4
_SMOOTHING = 16
"""In the bins that are used: enough to take the echoes, and so the pitch, out of a place."""


@dataclass(frozen=True)
class Talkers:
    """Of one stretch. Its bins are a sample of the mixture's."""

    present: np.ndarray
    """Whether each source speaks in each frame. In a pause, the nearest speech counts."""
    shares: np.ndarray
    """(sources, frames): each one's part in the sound."""
    places: np.ndarray | None
    """Of each source that speaks, if more than one does."""
    mics: np.ndarray
    """(bins, mics, frames)."""
    votes: np.ndarray
    """(bins, 1, frames)."""


def is_sustained(mixture: Mixture) -> bool:
    """Whether a batch of one never pauses, as in music, so that it has no turns to find."""
    heard = to_device(power(mixture.spectra[0, 0, :, slice(*mixture.voice_bins)]), "cpu")
    heard /= np.sqrt(heard.mean(axis=0)) + 1e-20
    levels, groups = heard.sum(axis=1), np.arange(0, heard.shape[1], _NOISE_BINS)
    noise = np.quantile(np.add.reduceat(heard, groups, axis=1), 0.1, axis=0).sum()
    return bool(np.quantile(levels, 0.05) > max(SUSTAINED * levels.mean(), _ABOVE_NOISE * noise))


def find_talkers(mixture: Mixture, demixing: Array) -> Talkers:
    """In a batch of one, starting from what the filters have put in each output."""
    mics, outputs = _sampled(mixture, demixing)
    votes, directions, parts = _votes(power(mics[:, 0])), directions_of(outputs), power(outputs)
    levels = parts.sum(axis=0)
    steady = np.quantile(levels, 0.05, axis=1) > STEADY * levels.mean(axis=1)
    parts /= parts.sum(axis=1, keepdims=True) + 1e-20
    shares, sources = (parts * votes).sum(axis=0) ** 2 + 1e-9, list(range(mixture.sources))
    while len(sources) > 1:
        found = clustered(directions, votes, shares)
        if pair := _indistinct(mics, found):
            # A word under a long speech is easily missed, so look where the filters leak most.
            oddness = _oddness(parts, votes)
            shares = _joined(found.shares, *pair)
            again = np.insert(shares * (1.001 - oddness), pair[0], oddness + 1e-6, axis=0)
            found = clustered(directions, votes, again)
        if not pair or not _indistinct(mics, found):
            return _talkers(found, sources, steady, mics, votes)
        del sources[pair[0]]
    present = np.zeros((mixture.sources, mixture.frames), bool)
    present[sources] = True
    return Talkers(present, present.astype(np.float32), None, mics, votes)


def _talkers(
    found: Clusters, sources: list[int], steady: np.ndarray, mics: np.ndarray, votes: np.ndarray
) -> Talkers:
    """The clusters, as those sources among all. A steady one is there even when drowned out."""
    rows, turns = np.eye(len(steady), dtype=bool)[:, sources], _turns(found.evidence)
    certain = found.evidence.clip(0) * turns + 1e-4
    own = places(mics, found.claims * certain)
    return Talkers(rows @ (turns | steady[sources, None]), rows @ found.shares, own, mics, votes)


def _joined(shares: np.ndarray, source: int, target: int) -> np.ndarray:
    joined = shares.copy()
    joined[target] += shares[source]
    return np.delete(joined, source, axis=0)


def _oddness(parts: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Near 1 where each bin's weakest output rises furthest above its usual part."""
    weakest = (parts * votes).sum(axis=2, keepdims=True).argmin(axis=1, keepdims=True)
    rises = np.log(np.take_along_axis(parts, weakest, axis=1) + 1e-3)
    rises -= (rises * votes).sum(axis=2, keepdims=True) / (votes.sum(axis=2, keepdims=True) + 1e-9)
    (oddness,) = by_syllable(rises, votes).clip(0)
    return (oddness / (oddness.max() + 1e-9)) ** 4


def _sampled(mixture: Mixture, demixing: Array) -> tuple[np.ndarray, np.ndarray]:
    """The microphones and the outputs, each (bins, channels, frames)."""
    bins = slice(*mixture.voice_bins, _STRIDE)
    mics, outputs = (
        to_device(each[0], "cpu").transpose(2, 0, 1).copy()
        for each in (mixture.spectra[..., bins], mixture.outputs(demixing, bins))
    )
    return mics, outputs


def _votes(heard: np.ndarray) -> np.ndarray:
    """How much each (bin, frame) counts: most where a sound begins, well above the noise."""
    from scipy.ndimage import uniform_filter1d

    level = uniform_filter1d(heard.T, 3).clip(1e-20)
    mean, noise = level.mean(axis=0), np.quantile(level, 0.05, axis=0)
    votes = (level / lingering(level, 0.7)) ** 2 * (level / mean) ** 0.3
    votes *= (level / (level + 30 * noise + 0.003 * mean)) ** 2
    votes /= np.sqrt(np.arange(len(heard), dtype=np.float32) + 15)
    votes[:2] = votes[-3:] = 0  # A frame that is cut off seems to come from somewhere else.
    votes /= np.quantile(votes.mean(axis=1), 0.95) + 1e-20
    return votes.T[:, None].copy()


def _indistinct(mics: np.ndarray, found: Clusters) -> tuple[int, int] | None:
    """A cluster that is not a talker of its own, if there is one, and the one most like it."""
    from scipy.ndimage import uniform_filter1d

    broad = uniform_filter1d(places(mics, found.claims), _SMOOTHING, axis=1)
    peaks, distances = found.evidence.max(axis=1), apart(broad, broad)
    np.fill_diagonal(distances, np.inf)
    margins = np.minimum(peaks / BEGINS, peaks * distances.min(axis=1) / DISTINCT)
    weakest = int(margins.argmin())
    return None if margins[weakest] > 1 else (weakest, int(distances[weakest].argmin()))


def _turns(evidence: np.ndarray) -> np.ndarray:
    """The runs of some evidence that hold a clear syllable, spread over the pauses."""
    from scipy.ndimage import distance_transform_edt, grey_closing, label, maximum_filter1d

    present = np.zeros(evidence.shape, bool)
    for own, marks in zip(evidence, present, strict=True):
        runs, _ = label(maximum_filter1d(own > CONTINUES, 2 * REACH + 1))
        marks[:] = grey_closing(np.isin(runs, runs[own > BEGINS]), SILENCE)
    pauses = ~present.any(axis=0)
    (nearest,) = distance_transform_edt(pauses, return_distances=False, return_indices=True)
    return present[:, nearest]
