"""Where a sound comes from, as the spatial covariance in each bin: (bins, mics, mics)."""

import numpy as np

from ssdb.framing import power

_LEAST_SPREAD = 0.01


def places(mics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One for each of (bins, n, frames) weights, from (bins, mics, frames) spectra."""
    units = mics / (np.sqrt(power(mics).sum(axis=1, keepdims=True)) + 1e-20)
    return (units * weights.swapaxes(0, 1)[:, :, None]) @ units.conj().swapaxes(1, 2)


def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of places, the angle between them against the spread of the sharper one.

    That ratio depends little on the size of the array. It is averaged as log(1 + ratio).
    """
    values, vectors = np.linalg.eigh(np.concatenate([first, second]))
    totals, main = values.sum(axis=-1).clip(1e-12), vectors[..., -1]
    spreads, count = (1 - values[..., -1] / totals).clip(0), len(first)
    angles = 1 - power((main[:count, None] * main[count:].conj()).sum(axis=-1))
    ratios = angles / (np.minimum(spreads[:count, None], spreads[count:]) + _LEAST_SPREAD)
    return np.average(np.log1p(ratios), -1, np.sqrt(totals[:count, None] * totals[count:]))
