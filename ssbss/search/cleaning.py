"""From one talker as the microphones hear them to their voice alone.

The search gives the clean voice's variance, which gives a filter, whose output is searched again.
A Wiener filter with the last variance then turns down what the filter has left.
"""

from itertools import pairwise

import numpy as np

from ssdb.devices import Array, device_of, namespace, to_device
from ssdb.framing import power

from ..kernels.lagged import MOST_ENTRIES
from ..spatial.convolutional import Beam, Convolutional, Sums
from ..spatial.covariance import mean_power
from ..spatial.residue import wiener_gains
from .ladder import Rung
from .model import Matched

DELAY = 2
"""The first lag. Nearer frames share too many samples, and would predict the voice itself."""
REACHES = {0: 1.0, 2000: 0.5, 4000: 0.25}
"""From each frequency in Hz up, the share of the lags: high echoes are fainter and die sooner."""
LAGS = 12
TAPS = 24
"""A filter has `LAGS` lags, and as many more as these taps allow: few microphones need more."""
STRIDE = 2
"""Frames overlap so much that every second one teaches as much as all."""
FLOOR = 2e-3
"""Of a bin's usual variance, the least. It bounds the weight of a silent cell."""
MEMORY = 30.0
"""Seconds of a talker after which what came before counts for a factor of e less."""
LOUD = 0.75
"""The quantile of the frames' power above which all count alike, so that a bang turns no filter."""


class Cleaner:
    """One talker's filter, which goes on learning for as long as it is given their sound."""

    def __init__(self, rung: Rung, mics: int, linear: bool) -> None:
        self._rung, self._linear, framing = rung, linear, rung.framing
        lags = min(LAGS + TAPS // mics, MOST_ENTRIES // mics - 1)
        edges = [min(hertz * framing.frame // framing.rate, framing.bins - 1) for hertz in REACHES]
        edges = [*sorted(set(edges) - {framing.bins - 1}), framing.bins]
        self._sections = [
            (slice(*bins), np.array([0, *range(DELAY, DELAY + round(share * lags))]))
            for bins, share in zip(pairwise(edges), REACHES.values(), strict=False)
        ]
        """Runs of bins, each with its lags."""
        self._reach = DELAY + lags
        self._beams: list[Beam] = []
        self._sums: list[Sums | None] = [None] * len(self._sections)
        self._level: Array = 0.0
        self._frames = self._loud = 0.0

    def cleaned(
        self, images: Array, new: slice, reference: int, wanted: list[int], iterations: int
    ) -> Array:
        """(mics, samples) to (wanted, samples). It first learns from the samples that are `new`."""
        xp, framing, parts = namespace(images), self._rung.framing, self._parts(images)
        frames = np.arange(self._reach, parts[0].shape[1])
        if len(fresh := frames[new.start // framing.hop : new.stop // framing.hop : STRIDE]):
            self._learn(parts, fresh, reference, iterations)
        if not self._beams:
            return images[wanted]
        output = self._output(parts, frames)
        if not self._linear:
            output *= wiener_gains(variances_of(power(output), self._rung), framing)
        paths = xp.concatenate([beam.paths for beam in self._beams], axis=1)
        return framing.synthesise(output * paths[wanted][:, None], images.shape[1])

    def _parts(self, images: Array) -> list[Array]:
        """Each section's spectra, after as many empty frames as the filters reach back."""
        xp, framing = namespace(images), self._rung.framing
        lead = xp.zeros((len(images), self._reach * framing.hop), np.float32)
        spectra = framing.analyse(xp.concatenate([lead, images], axis=1))
        return [xp.ascontiguousarray(spectra[..., bins]) for bins, _ in self._sections]

    def _learn(
        self, parts: list[Array], frames: np.ndarray, reference: int, iterations: int
    ) -> None:
        xp, framing = namespace(parts[0]), self._rung.framing
        kept = float(np.exp(-len(frames) * STRIDE * framing.hop / framing.rate / MEMORY))
        if self._beams:
            heard = power(self._output(parts, frames))
        else:
            chosen = to_device(frames, device_of(parts[0]))
            heard = xp.concatenate([mean_power(p.take(chosen, axis=1)) for p in parts], axis=1)
        say, past = self._say(heard, kept), kept * self._frames
        self._frames = past + len(frames)
        models = [
            Convolutional(part, lags, frames, say[:, bins], earlier, kept)
            for part, (bins, lags), earlier in zip(parts, self._sections, self._sums, strict=True)
        ]
        for _ in range(iterations):
            variances = variances_of(heard, self._rung)
            level = (past * self._level + (variances * say).sum(axis=0)) / self._frames
            variances += FLOOR * level
            found = [
                model.update(variances[:, bins], reference)
                for model, (bins, _) in zip(models, self._sections, strict=True)
            ]
            heard = xp.concatenate([power(output) for _, output in found], axis=1)
        self._beams, self._sums = [beam for beam, _ in found], [model.sums for model in models]
        self._level = level

    def _say(self, heard: Array, kept: float) -> Array:
        """Each cell's weight in the plain sums."""
        levels = to_device(heard.mean(axis=1), "cpu") + 1e-20
        self._loud = max(kept * self._loud, float(np.quantile(levels, LOUD)))
        say = np.minimum(self._loud / levels, 1).astype(np.float32)
        return namespace(heard).broadcast_to(to_device(say[:, None], device_of(heard)), heard.shape)

    def _output(self, parts: list[Array], frames: np.ndarray) -> Array:
        outputs = [beam.output(part, frames) for beam, part in zip(self._beams, parts, strict=True)]
        return namespace(parts[0]).concatenate(outputs, axis=1)


def variances_of(heard: Array, rung: Rung) -> Array:
    """For one talker's power, (frames, bins)."""
    faintest = 1e-9 * heard.mean(axis=1, keepdims=True) + 1e-18
    return Matched(rung.bands, 0, dry=True).variances((heard + faintest)[None, None])[0, 0]
