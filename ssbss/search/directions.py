"""Where the talkers are, as delays and level differences: no array geometry is needed."""

from dataclasses import replace

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, device_of, namespace
from ssdb.framing import fft, power

from .. import kernels
from ..loop import Fit
from ..mixture import Mixture
from ..spatial.permutation import best_order, reordered

LONGEST_DELAY = 0.375
"""In frame lengths. Past half of one, a delay looks like an advance."""
TOP = 8000
"""Hz. Speech has little above this to locate it by."""
RUMBLE = 60
"""Hz. No voice is lower."""
_STAYING = 0.35
"""How much better another order must fit, as a logarithm: noise blurs such small phases."""
_OVERSAMPLING = 4
_LOUDNESS = 0.3
"""A bin's vote grows with this power of its relative loudness."""
_LOADING = 1e-3


def steering(mixture: Mixture) -> Array:
    """Each source's direct sound at the microphones, (batch, mics, sources, bins), at unit size."""
    delays, gains = _directions(mixture)
    return gains[..., None] * _delayed(delays, mixture.framing, mixture.framing.bins)


def beamformers(mixture: Mixture) -> Array:
    """Rows that each pass one source's direct sound and cancel the others'."""
    xp, paths = namespace(mixture.spectra), steering(mixture).transpose(0, 3, 1, 2)
    adjoint = paths.conj().swapaxes(-1, -2)
    gram = adjoint @ paths + _LOADING * xp.eye(mixture.sources, dtype=np.float32)
    rows = xp.linalg.inv(gram) @ adjoint * paths[:, :, 0, :, None]
    return xp.ascontiguousarray(rows.transpose(0, 2, 3, 1))


def realigned(mixture: Mixture, fit: Fit) -> Array:
    """The sources' rows, each bin's put in the order that fits their overall delays best.

    Among three or more talkers, some bins separate well but in the wrong order. Most are
    right, so the delays read from all of them are better than those of the first guess.
    """
    xp, count = namespace(fit.demixing), mixture.sources
    mixing = kernels.invert(fit.demixing)[0][:, :, :count]
    mixing /= xp.sqrt(power(mixing).sum(axis=1, keepdims=True)) + 1e-20
    paths = _direct_paths(_phases(mixing), _shares(fit), mixture.framing, mixing.shape[-1])
    paths *= xp.sqrt(power(mixing).mean(axis=-1, keepdims=True))
    alike = power((paths.conj()[:, :, :, None] * mixing[:, :, None]).sum(axis=1))
    return reordered(fit.demixing[:, :count], best_order(-xp.log(1.001 - alike)))


def with_rumble_placed(mixture: Mixture, fit: Fit) -> Fit:
    """With the bins below any voice in the order of the sources' delays.

    A rumble or a breath can be louder than the speech, whose spectra say nothing of whose it is.
    """
    xp, framing = namespace(fit.demixing), mixture.framing
    low, shares = RUMBLE * framing.frame // framing.rate + 1, _shares(fit)
    phases = _phases(kernels.invert(fit.demixing)[0][:, :, : mixture.sources])[:, 1:]
    wanted = _direct_paths(phases, shares, framing, low)
    misfits = power(wanted[:, :, :, None] - phases[:, :, None, :, :low]).sum(axis=1)
    misfits += 0.1 * misfits.mean(axis=(1, 2), keepdims=True) + 1e-12
    demixing = fit.demixing.copy()
    staying = _STAYING * xp.eye(mixture.sources, dtype=np.float32)[..., None]
    order = best_order((staying - xp.log(misfits)) * shares[:, None, :, :low])
    demixing[..., :low] = reordered(demixing[..., :low], order)
    return replace(fit, demixing=demixing)


def _phases(mixing: Array) -> Array:
    """Against the first microphone, as numbers of size 1."""
    cross = mixing * mixing[:, :1].conj()
    return cross / (abs(cross) + 1e-12)


def _shares(fit: Fit) -> Array:
    """Each source's part in the power of each bin."""
    level = fit.variances.mean(axis=2)
    return level / level.sum(axis=1, keepdims=True)


def _direct_paths(phases: Array, shares: Array, framing: Framing, bins: int) -> Array:
    """The first bins of the pure delays, inverted or not, that fit the phases best."""
    xp, useful = namespace(phases), _useful_bins(framing)
    cross = phases[..., :useful] * xp.sqrt(shares[:, None, :, :useful])
    correlations, lags = _correlations(cross, framing)
    peaks, signs = _peaks(correlations)
    return signs[..., None] * _delayed(lags[peaks], framing, bins)


def _useful_bins(framing: Framing) -> int:
    return min(framing.bins - 1, round(TOP * framing.frame / framing.rate))


def _delayed(delays: Array, framing: Framing, bins: int) -> Array:
    """The frequency responses of delays in samples, on a new last axis."""
    xp = namespace(delays)
    phase = delays[..., None] * xp.arange(bins, dtype=np.float32)
    phase *= -2 * np.pi / framing.frame
    return xp.cos(phase) + 1j * xp.sin(phase)


def _correlations(cross: Array, framing: Framing) -> tuple[Array, Array]:
    """Cross-spectra as finely sampled correlations, and the lags in samples."""
    xp, size = namespace(cross), 2 * _OVERSAMPLING * 2 ** round(np.log2(cross.shape[-1]))
    reach = round(LONGEST_DELAY * size)
    circular = fft(device_of(cross)).irfft(cross, size)
    correlations = xp.concatenate([circular[..., -reach:], circular[..., : reach + 1]], axis=-1)
    lags = xp.arange(-reach, reach + 1, dtype=np.float32) * (framing.frame / size)
    return correlations * (size / 2), lags


def _peaks(correlations: Array) -> tuple[Array, Array]:
    """Where each is largest in size, and its sign there: a microphone may be inverted."""
    xp, peaks = namespace(correlations), abs(correlations).argmax(axis=-1)
    return peaks, xp.sign(xp.take_along_axis(correlations, peaks[..., None], -1))[..., 0]


def _directions(mixture: Mixture) -> tuple[Array, Array]:
    """Delays in samples and gains, each (batch, mics, sources).

    Every frame proposes the delays at the peaks of its cross-correlations with the first
    microphone, and its own level differences. The proposals that together explain most frames win.
    """
    xp, framing = namespace(mixture.spectra), mixture.framing
    spectra = mixture.spectra[..., : _useful_bins(framing)]
    each = power(spectra)
    energy = each.sum(axis=1, keepdims=True)
    energy += 1e-6 * energy.mean(axis=(2, 3), keepdims=True) + 1e-20
    votes = (energy / energy.mean(axis=2, keepdims=True)) ** _LOUDNESS / energy
    levels = (each * votes).sum(axis=-1) + 1e-20
    gains = xp.sqrt(levels / levels.sum(axis=1, keepdims=True))
    delays, first = xp.zeros_like(gains), spectra[:, 0].conj() * votes[:, 0]

    # fits[b, t, c]: how well the proposal of frame c explains frame t.
    contrasts = levels - levels.mean(axis=1, keepdims=True)
    fits = (contrasts[..., None] * gains[:, :, None] ** 2).sum(axis=1)
    for mic in range(1, mixture.mics):
        correlations, lags = _correlations(spectra[:, mic] * first, framing)
        peaks, signs = _peaks(correlations)
        gains[:, mic] *= signs
        delays[:, mic] = lags[peaks]
        at_peaks = xp.take_along_axis(correlations, peaks[:, None], -1)
        fits += 2 * (gains[:, 0] * gains[:, mic])[:, None] * at_peaks
    chosen = _cover(xp.maximum(fits, 0), mixture.sources)[:, None]

    # Talkers come in order of direction, which lasts as long as they do not pass each other.
    by_direction = xp.take_along_axis(delays[:, 1:2], chosen, 2).argsort(axis=2)
    chosen = xp.take_along_axis(chosen, by_direction, 2)
    return xp.take_along_axis(delays, chosen, 2), xp.take_along_axis(gains, chosen, 2)


def _cover(fits: Array, count: int) -> Array:
    """The columns, (batch, count), whose row-wise maximum has the largest sum: k-medoids."""
    xp = namespace(fits)
    chosen = xp.zeros((len(fits), count), np.int64)
    explained = xp.zeros((*fits.shape[:2], count), np.float32)
    for n in list(range(count)) * 3:
        explained[..., n] = 0
        others = explained.max(axis=-1, keepdims=True)
        chosen[:, n] = xp.maximum(fits, others).sum(axis=1).argmax(axis=-1)
        explained[..., n] = xp.take_along_axis(fits, chosen[:, n, None, None], 2)[..., 0]
    return chosen
