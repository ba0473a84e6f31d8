"""One rung of the ladder: from rough filters to refined ones at one frame length."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ssdb.devices import Array, Device, device_of, namespace, to_device
from ssdb.framing import fft, power

from ..loop import Fit, Update, iterate
from ..mixture import Mixture, project_back
from .bands import Band
from .directions import with_rumble_placed
from .model import Matched

NOISE_MARGIN = 2.0
"""The quietest moment underestimates steady noise by about this much."""
LOADING = 0.05
SPARE_LOADING = 0.2
"""The noise assumed for each spare microphone, in frames' worth of the weaker source. Without
it, a filter with spare coefficients and few frames learns to cancel its own source."""

_FIRST_LOADING = 1e-6
_MOST_SWEEPS = 7
_NOISE_BANDS = 16
_NOISE_FRAMES = 12
"""Fewer frames than this may well hold no silent moment."""
_PAIRWISE = Update(pairwise=True)


def refine(mixture: Mixture, rows: Array, bands: Sequence[Band], iterations: int) -> Fit:
    """Iterate from the sources that `rows`, a filter for each, give."""
    sources, spare = mixture.sources, mixture.mics - mixture.sources
    variances = Matched(bands, spare).variances(mixture.power(rows))
    demixing = mixture.identity()
    # Between eight or more microphones, rather than outputs, covariances are nearly singular.
    steadied = replace(
        mixture, noise=mixture.noise + _FIRST_LOADING * max(0, mixture.mics - 7) * mixture.level
    )
    for _ in range(1 if mixture.mics == 2 else 2):
        covariances = steadied.covariances(demixing, variances)
        demixing = Update(True, sweeps=min(mixture.mics - 1, _MOST_SWEEPS))(
            covariances, demixing, sources
        )
    demixing = project_back(demixing, sources)

    gains = noise_gains(demixing[:, :sources])
    at_mics = mixture.power(demixing) / gains
    loading = (LOADING + SPARE_LOADING * spare) / mixture.frames
    loaded = replace(mixture, noise=mixture.noise + loading * at_mics.mean(axis=2).min(axis=1))
    model = Matched(bands, spare, NOISE_MARGIN * steady_noise(at_mics)[:, None, None] * gains)
    return with_rumble_placed(mixture, iterate(loaded, demixing, model, _PAIRWISE, iterations))


def noise_gains(rows: Array) -> Array:
    """How much each output amplifies spatially white noise, (..., sources, 1, bins)."""
    return power(rows).sum(axis=-2, keepdims=True) + 1e-20


def steady_noise(at_mics: Array) -> Array:
    """The noise at the microphones, (batch, bins), from the outputs' power over their gains.

    In every broad band, some source is silent at some moment.
    """
    xp, (*leading, frames, bins) = namespace(at_mics), at_mics.shape
    width, edge = bins // _NOISE_BANDS, min(3, (frames - 1) // 2)  # The ends are padded.
    inner = at_mics[..., edge : frames - edge, : _NOISE_BANDS * width]
    least = inner.reshape(*leading, -1, _NOISE_BANDS, width).mean(axis=-1).min(axis=(1, 2))
    least *= min(1, inner.shape[2] / _NOISE_FRAMES) ** 3
    return least[:, xp.minimum(xp.arange(bins) // width, _NOISE_BANDS - 1)]


def lengthened(rows: Array, frame: int) -> Array:
    """The same filters, for longer frames."""
    xp, device, short = namespace(rows), device_of(rows), 2 * (rows.shape[-1] - 1)
    if frame == short:
        return rows
    taps, taper = fft(device).irfft(rows, short), _taper(short, device)
    longer = xp.zeros((*rows.shape[:-1], frame), np.float32)
    longer[..., :short] = taps * taper
    longer[..., 1 - short :] += taps[..., 1:] * taper[:0:-1]
    return fft(device).rfft(longer)


@cache
def _taper(frame: int, device: Device) -> Array:
    """Filtering frame by frame weighs each tap by the Hann window's autocorrelation."""
    lag = np.arange(frame) / frame
    turn = 2 * np.pi * lag
    taper = (1 - lag) * (2 + np.cos(turn)) / 3 + np.sin(turn) / (2 * np.pi)
    return to_device(taper.astype(np.float32), device)
