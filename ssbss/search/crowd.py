"""Telling apart more talkers than there are microphones, with nothing known of them.

The full-rank model starts from each one's direction and climbs the ladder's rungs. What it finds
on one rung gives the covariances and variances of the next.
"""

from collections.abc import Sequence

import numpy as np

from ssdb.devices import Array, namespace
from ssdb.framing import power

from ..mixture import Mixture
from ..spatial.covariance import Evidence, identity, mean_power, root
from ..spatial.full_rank import FullRank, Prior
from .directions import steering
from .ladder import Rung
from .model import Matched

DIFFUSE = 0.1
"""Of a talker's direct sound, what is at first taken to come from everywhere."""
LEAKAGE = 3e-3
"""The same for one who has been separated."""
TRUST = 0.5
"""Frames that a rung's starting covariances weigh as much as."""
PATIENCE = 3
"""Times a rung's iterations: this model takes smaller steps than a demixing matrix alone."""


def images_of(signal: Array, rungs: Sequence[Rung], count: int) -> list[Array]:
    """From (mics, samples) at about unit level, the same for each talker."""
    xp, (mics, samples), images = namespace(signal), signal.shape, list[Array]()
    for rung in rungs:
        mixture = Mixture.of(signal[None], rung.framing, count)
        spectra, white = mixture.spectra[0], identity(mics, rung.framing.bins, xp)[0]
        heard = mean_power(spectra) + mixture.noise
        if not images:
            paths = steering(mixture)[0].swapaxes(0, 1)
            shapes = [mics * a[:, None] * a.conj() + DIFFUSE * white for a in paths]
            variances = xp.stack([heard / count] * count)
        else:
            variances, shapes = xp.empty((count, *heard.shape), np.float32), []
            for talker, own in enumerate(map(rung.framing.analyse, images)):
                variances[talker] = power(own).mean(axis=0) + 1e-3 * heard
                shapes.append(_shape(own, variances[talker]) + LEAKAGE * white)
        levels = variances.mean(axis=1)
        priors = [Prior(shape * level, TRUST) for shape, level in zip(shapes, levels, strict=True)]
        model = FullRank(spectra, priors, root(white * mixture.noise))
        if images:
            model.variances = variances / levels[:, None]
        model.fit(Matched(rung.bands, 0).variances, PATIENCE * rung.step.iterations)
        model.sharpen()
        everywhere = np.arange(mics)[:, None].repeat(count, axis=1)
        at_mics = [rung.framing.synthesise(model.images(m[None])[0], samples) for m in everywhere]
        images = list(xp.stack(at_mics, axis=1))
    return images


def _shape(spectra: Array, heard: Array) -> Array:
    """One talker's covariance, with unit power at the microphones."""
    covariance = Evidence.of_speech(spectra, heard, heard.mean(axis=0)).covariance
    trace = namespace(spectra).einsum("iif->f", covariance).real
    return covariance * (len(spectra) / (trace + 1e-20))
