"""Mending a voice that was split between outputs.

Asked for more sources than are speaking, a method divides one voice, by frequency or into
direct sound and echoes. Outputs are at one microphone's scale, so their sum is the voice again.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ssdb.devices import device_of, to_device
from ssdb.framing import power

from .clues import gather, lingering, listening, response_distance
from .method import Solution

INDEPENDENCE = 0.22
"""Outputs less independent than this hold one voice."""
SURE_SECONDS = 10
"""In less time, two talkers have less chance to differ, and the limit falls in proportion."""
EVEN_SHARE = 0.3
"""It falls too where the weaker output holds less than this: there is less to mend."""
CLEAR_OUTBURST = 0.05
"""Two who never pause in an echoing room look barely independent. Outputs that rise this far
above each other are therefore not joined if they come from two places."""
SAME_PLACE = 0.55

_BAND = slice(8, 320)
"""125 to 5,000 Hz."""
_SYLLABLE = 8
_RIPPLE = 24
"""In bins: wider than the spacing of harmonics."""
_BEYOND_DOUBT = 6
_TRACE = 1e-3
"""What an emptied output keeps, so that the filters stay invertible."""


def merging(
    signal: np.ndarray, outputs: np.ndarray, rate: int, caution: float = 1.0
) -> np.ndarray | None:
    """The matrix that leaves each voice of (sources, samples) in one output, if any is split.

    `signal` is the same stretch at the microphones.
    """
    spectra = listening(rate).analyse(outputs)[..., _BAND]
    limit = INDEPENDENCE * min(1, outputs.shape[1] / rate / SURE_SECONDS) / caution
    matrix, left = np.eye(len(outputs), dtype=np.float32), list(range(len(outputs)))
    while len(left) > 1 and spectra.size:
        each = power(spectra) + 1e-20
        least, pair = min((_independence(each[[*p]], limit), p) for p in combinations(left, 2))
        if not least < limit:
            break
        if _outburst(each[[*pair]]) > CLEAR_OUTBURST and _in_two_places(
            signal, (matrix @ outputs)[[*pair]], rate
        ):
            break
        weaker, stronger = sorted(pair, key=lambda n: each[n].sum())
        spectra[stronger] += spectra[weaker]
        matrix = pouring(len(outputs), weaker, stronger) @ matrix
        left.remove(weaker)
    return matrix if len(left) < len(outputs) else None


def pouring(count: int, source: int, target: int) -> np.ndarray:
    """The matrix that empties one output into another."""
    matrix = np.eye(count, dtype=np.float32)
    matrix[[source, target], source] = _TRACE, 1 - _TRACE
    return matrix


def merged(solution: Solution, matrix: np.ndarray) -> Solution:
    """The solution whose outputs are that matrix times the given one's."""
    filters, noise = solution.filters, solution.noise
    gains = to_device(matrix, device_of(filters))[:, :, None, None]
    return replace(
        solution,
        filters=(gains * filters[:, None]).sum(axis=2),
        variances=(gains**2 * solution.variances).sum(axis=1),
        noise=None if noise is None else (gains**2 * noise).sum(axis=1),
    )


def _in_two_places(signal: np.ndarray, pair: np.ndarray, rate: int) -> bool:
    """At once and for most of the time; one after the other may be a talker who took a step."""
    first, second = gather(signal, pair, rate)
    if not (first and second):
        return False
    together = min(first.span[1], second.span[1]) - max(first.span[0], second.span[0])
    lasting = together > 0.6 * listening(rate).count(signal.shape[1])
    return lasting and response_distance(first, second) >= SAME_PLACE


def _independence(pair: np.ndarray, limit: float) -> float:
    """Of two outputs' power, (2, frames, bins). Either sign alone is sometimes wrong."""
    energies = pair.sum(axis=(1, 2))
    evenness = min(1, energies.min() / energies.sum() / EVEN_SHARE)
    outburst = _outburst(pair) / (evenness**0.5 + 1e-9)
    return outburst if outburst > _BEYOND_DOUBT * limit else outburst * _discord(pair) ** 2


def _outburst(pair: np.ndarray) -> float:
    """How far, in its best syllable, each bin's weaker output rises above the other's echoes."""
    level = pair.mean(axis=1, keepdims=True)
    stronger, weaker = np.where(level[0] > level[1], pair, pair[::-1])
    floor = 0.03 * level.sum(axis=0)
    rise = np.log(np.maximum((weaker + floor) / (3 * lingering(stronger) + floor), 1)).mean(axis=1)
    return float(np.convolve(rise, np.ones(_SYLLABLE)).max() / _SYLLABLE)


def _discord(pair: np.ndarray) -> float:
    """One less the correlation of the outputs' harmonics."""
    from scipy.ndimage import uniform_filter1d

    relative = pair / pair.mean(axis=1, keepdims=True)
    ripple = np.log(relative + 0.01)
    ripple -= ripple.mean(axis=1, keepdims=True)
    ripple -= uniform_filter1d(ripple, _RIPPLE)
    ripple *= np.sqrt(np.minimum(relative.mean(axis=(0, 2)), 1))[:, None]
    products = np.einsum("itf,jtf->ij", ripple, ripple)
    return float(1 - products[0, 1] / (np.sqrt(products[0, 0] * products[1, 1]) + 1e-20))
