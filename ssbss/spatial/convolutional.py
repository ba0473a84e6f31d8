"""One filter that takes out a talker's echoes and points at them.

In each bin, the echoes in x[t] are predicted from earlier frames and subtracted (WPE), and a
beamformer w is applied to what is left:

    z[t] = x[t] - sum over lags l of G[l] x[t - l],    y[t] = w^H z[t].

If y is Gaussian with the clean voice's variance v, the likeliest G and w both minimise the sum of
|y|^2 / v, w against the plain sum of |y|^2. This is Nakatani and Kinoshita's convolutional
beamformer (WPD), with the talker's direction found rather than given.

Matrices here are (bins, rows, columns), as linear algebra takes them.
"""

from dataclasses import dataclass

import numpy as np

from ssdb.devices import Array, device_of, namespace, to_device
from ssdb.framing import power

from .. import kernels
from ..kernels import lagged
from .covariance import Evidence, root

LOADING = 1e-5
"""Of the weighted products' diagonal."""
SCARCITY = 0.02
"""More loading for a filter with as many taps as it has frames, which would cancel the voice."""
SQUARINGS = 2
"""Of the matrix whose leading eigenvector is w. Starting from the reference microphone, so few
steps stay near it in a bin where no direction stands out."""
MOVED = 4.0
"""How far apart two seats are, as `Seat` measures it. Somebody who only shifts stays under it."""

_GROUP = 16
"""Frames."""
_COMPARED, _FEWEST = 12, 3
"""Groups to each side of a move."""


@dataclass(frozen=True)
class Beam:
    """The filter of some bins."""

    lags: np.ndarray
    taps: Array
    """(bins, 1, n), which give y at the microphones' mean level."""
    paths: Array
    """From y to the voice at each microphone, (mics, bins)."""

    def output(self, spectra: Array, frames: np.ndarray) -> Array:
        """y, (frames, bins)."""
        return lagged.convolve(spectra, self.lags, frames, self.taps)[0]


@dataclass(frozen=True)
class Sums:
    """What a talker's frames have taught so far. It takes the same room however many there were."""

    heard: Evidence
    """Of x."""
    whitening: Array
    """The other sums are of this times x, or float32 would not do for close microphones."""
    weighted: Array
    """Of the stacked vectors' products over v."""
    direct: Array
    """Of z z^H."""


class Convolutional:
    """Learns a `Beam` from some frames of (mics, frames, bins), and from earlier ones' sums.

    `say` (frames, bins) is each cell's weight in the plain sums, and `kept` the earlier sums'.
    """

    def __init__(
        self,
        spectra: Array,
        lags: np.ndarray,
        frames: np.ndarray,
        say: Array,
        earlier: Sums | None = None,
        kept: float = 1.0,
    ) -> None:
        xp, self._lags, self._frames, self._say = namespace(spectra), lags, frames, say
        heard = Evidence.weighted(spectra.take(to_device(frames, device_of(say)), axis=1), say)
        heard = Evidence.pooled([(heard, 1), (earlier.heard, kept)]) if earlier else heard
        colouring = root(heard.covariance)
        whitening = kernels.invert(colouring[None])[0]
        self._white = kernels.demix(xp.ascontiguousarray(spectra[None]), whitening)[0]
        self._colouring, whitening = colouring.transpose(2, 0, 1), whitening[0].transpose(2, 0, 1)
        self._before = self.sums = Sums(heard, whitening, 0, 0)
        if earlier:
            change = kept**0.5 * whitening @ xp.linalg.inv(earlier.whitening)
            moved = (_changed(each, change) for each in (earlier.weighted, earlier.direct))
            self._before = Sums(heard, whitening, *moved)

    def update(self, variances: Array, reference: int) -> tuple[Beam, Array]:
        """The best filter given v in the frames, and its y there. Each call replaces the last."""
        xp, before, mics = namespace(variances), self._before, len(self._white)
        where = self._white, self._lags, self._frames
        weighted = lagged.products(*where, 1 / variances) + before.weighted
        scarcity = SCARCITY * weighted.shape[1] / before.heard.frames
        errors, precision = prediction(weighted, mics, LOADING, scarcity)
        z = lagged.convolve(*where, errors)
        now = np.arange(len(self._frames))
        direct = lagged.products(z, now[:1], now, self._say) + before.direct
        self.sums = Sums(before.heard, before.whitening, weighted, direct)

        ratio = precision @ direct
        for _ in range(SQUARINGS):
            ratio = ratio / (abs(ratio).max(axis=(1, 2), keepdims=True) + 1e-30)
            ratio = ratio @ ratio
        row = _adjoint(ratio @ _adjoint(self._colouring[:, reference, None]))
        row = row / (abs(row).max(axis=2, keepdims=True) + 1e-30)
        shared = direct @ _adjoint(row)
        paths = self._colouring @ shared / ((row @ shared).real + 1e-30)
        level = xp.sqrt(power(paths).mean(axis=1, keepdims=True)) + 1e-20
        row = (row * level).astype(np.complex64)
        taps = (row @ errors).reshape(len(row), -1, mics) @ before.whitening
        paths = (paths / level)[..., 0].T.astype(np.complex64)
        output = kernels.demix(z[None], row.transpose(1, 2, 0)[None])[0, 0]
        return Beam(self._lags, taps.reshape(len(row), 1, -1), paths), output


class Seat:
    """Notices that a talker has moved. One filter for two seats would turn one of them down.

    The cross-spectra of neighbouring microphones are averaged in groups of frames. At a move, the
    squared distance between the means before and after is many times the groups' own variance.
    """

    def __init__(self) -> None:
        self._recent: list[np.ndarray] = []

    def moves(self, spectra: Array, frames: np.ndarray) -> np.ndarray:
        """The positions in these next frames of (mics, frames, bins) at which a new seat begins."""
        if not (count := len(frames) // _GROUP):
            return np.empty(0, int)
        x = spectra.take(to_device(frames[: count * _GROUP], device_of(spectra)), axis=1)
        heard = power(x).mean(axis=0)
        cells = namespace(x).concatenate([heard[None], x[1:] * x[:-1].conj()])
        cells *= 1 / (heard + 0.1 * heard.mean(axis=0) + 1e-20)
        new = to_device(cells.reshape(len(x), count, _GROUP, -1).sum(axis=2), "cpu").swapaxes(0, 1)
        groups, old = np.array([*self._recent, *new], np.complex128), len(self._recent)

        distances, found = _distances(groups), list[int]()
        distances[:old] = 0
        while distances[move := int(distances.argmax())] > MOVED:
            found.append(move)
            distances[max(move - _COMPARED // 2, 0) : move + _COMPARED // 2] = 0
        self._recent = [*groups[max(found, default=0) :][-_COMPARED:].copy()]
        return (np.sort(np.array(found, int)) - old) * _GROUP


def _distances(groups: np.ndarray) -> np.ndarray:
    """At the start of each of (groups, rows, bins), whose first row weighs the others."""

    def explained(sums: np.ndarray) -> np.ndarray:
        return (power(sums[:, 1:]).sum(axis=1) / (sums[:, 0].real + 1e-9)).sum(axis=1)

    at = np.arange(len(groups))
    first, last = (at - _COMPARED).clip(0), (at + _COMPARED).clip(0, len(groups))
    sums = np.cumsum([0 * groups[0], *groups], axis=0)
    each = np.cumsum([0, *explained(groups)])
    apart = explained(sums[at] - sums[first]) + explained(sums[last] - sums[at])
    variance = (each[last] - each[first] - apart) / (last - first - 2).clip(1)
    excess = (apart - explained(sums[last] - sums[first])) / (variance + 1e-3) - 1
    before, after = at - first, last - at
    return excess * (1 / before.clip(1) + 1 / after) * (np.minimum(before, after) >= _FEWEST)


def prediction(
    weighted: Array, mics: int, loading: float, scarcity: float = 0.0
) -> tuple[Array, Array]:
    """WPE, from the weighted products of stacked vectors whose first lag is 0.

    Returns the taps that give z, and the inverse of z's weighted products. `scarcity` is more
    loading for the other lags, which holds G near zero.
    """
    xp, size = namespace(weighted), weighted.shape[1]
    shares = np.diag(loading + scarcity * (np.arange(size) >= mics))
    level = xp.einsum("fii->f", weighted).real.astype(np.float64)[:, None, None] / size + 1e-20
    loaded = weighted + level * to_device(shares, device_of(weighted))
    first = xp.broadcast_to(xp.eye(size, dtype=np.complex128)[:, :mics], (len(level), size, mics))
    rows = _adjoint(xp.linalg.solve(loaded, first))
    precision = rows[:, :, :mics]
    return xp.linalg.solve(precision, rows).astype(np.complex64), precision


def _changed(products: Array, change: Array) -> Array:
    """The products that there would be if each lag's vector had been multiplied by `change`."""
    (bins, size, _), mics = products.shape, change.shape[1]
    for _ in range(2):
        columns = products.reshape(bins, -1, mics) @ _adjoint(change)
        products = _adjoint(columns.reshape(bins, size, size))
    return products


def _adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(1, 2)
