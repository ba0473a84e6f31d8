"""Finding the moments at which somebody has moved.

With the variances fixed, objective (3) for any stretch of time needs only sums of weighted
covariances. So every stretch can be asked what filters of its own would gain, and dynamic
programming picks the cuts that pay for themselves.
"""

from math import comb

import numpy as np

from ssdb.devices import Array, device_of, namespace, to_device

from .. import kernels
from ..loop import Fit, Update
from ..mixture import Mixture
from ..spatial.covariance import identity

PENALTY = 10.0
"""What a cut must gain, per bin and pair of sources."""
SHORTEST = 1.0
"""Seconds between cuts, for filters with up to `_TAPS` numbers in a bin. More need longer."""

_BREADTH = 0.5
"""What a cut must gain in its median bin, against its mean."""

_CELLS = 48
_BINS = 96
_TAPS = 32
_TERMS = 64


def cuts(mixture: Mixture, fit: Fit, caution: float = 1.0) -> list[list[int]]:
    """For each mixture of the batch, the samples at which to change filters.

    Less `caution` finds them sooner, and also where there are none.
    """
    framing, frames, run = mixture.framing, mixture.frames, _run(mixture.sources)
    seconds = SHORTEST * max(1, mixture.mics * mixture.sources / _TAPS)
    shortest = round(caution * seconds * framing.rate / framing.hop)
    if frames < 3 * shortest:
        return [[] for _ in fit.demixing]
    low, high = mixture.voice_bins
    bins = slice(low, high, max(1, (high - low) // _BINS))
    outputs = mixture.outputs(fit.demixing, bins)
    penalty, found = caution * PENALTY * comb(mixture.sources, 2), []
    for own, variances in zip(outputs, fit.variances[..., bins], strict=True):
        sums = _running_covariances(own, variances, run)
        edges = [run * each for each in _best_edges(sums, -(-shortest // run), penalty / run)]
        found.append([edge * framing.hop + framing.hop // 2 - framing.frame // 2 for edge in edges])
    return found


def _run(sources: int) -> int:
    """Frames that are taken as one, so that the sums of many sources take no more room."""
    return -(-(sources**3) // _TERMS)


def _running_covariances(outputs: Array, variances: Array, run: int) -> Array:
    """Sums over the runs before each, (runs + 1, models, sources, sources, bins)."""
    xp, (count, frames, bins) = namespace(outputs), outputs.shape
    runs = frames // run
    outputs, variances = (
        xp.ascontiguousarray(each[:, : runs * run].reshape(count, runs, run, bins).swapaxes(0, 1))
        for each in (outputs, variances)
    )
    nothing = xp.zeros((runs, bins), np.float32)
    terms = kernels.covariances(outputs, identity(count, bins, xp, runs), variances, nothing)
    return xp.concatenate([xp.zeros_like(terms[:1]), terms]).cumsum(axis=0, dtype=np.complex128)


def _gains(sums: Array, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """How far the objective of each stretch falls if it mixes the outputs anew, (n, bins)."""
    xp, device, (_, count, _, _, bins) = namespace(sums), device_of(sums), sums.shape
    # A little of the whole keeps the matrices of a silent stretch invertible.
    own = sums[to_device(stops, device)] - sums[to_device(starts, device)] + sums[-1] * 1e-3
    covariances = own.astype(np.complex64)
    unmixed = identity(count, bins, xp, len(own))
    best = 2 * kernels.invert(Update(pairwise=True)(covariances, unmixed, count))[1]
    rescaled = sum(xp.log(covariances[:, n, n, n].real + 1e-30) for n in range(count))
    return np.nan_to_num(to_device(best + rescaled, "cpu")) * (stops - starts)[:, None]


def _best_edges(sums: Array, shortest: int, penalty: float) -> list[int]:
    """The cuts, in runs: chosen on a coarse grid, and then each moved to its best run."""
    frames = len(sums) - 1
    cells = min(_CELLS, 2 * frames // shortest, frames)
    grid = np.arange(cells + 1) * frames // cells
    table = np.full((cells + 1, cells + 1), -np.inf)
    part = max(1, 8 // _run(sums.shape[1]))  # To bound the memory.
    for stop in range(1, cells + 1, part):
        lengths = grid[None, stop : stop + part] - grid[:, None]
        starts, stops = np.nonzero(lengths >= shortest)
        table[starts, stops + stop] = _gains(sums, grid[starts], grid[stops + stop]).mean(axis=1)
    best, before = np.zeros(cells + 1), np.zeros(cells + 1, int)
    for stop in range(1, cells + 1):
        options = best[:stop] + table[:stop, stop] - penalty
        before[stop], best[stop] = options.argmax(), options.max()
    path = [cells]
    while path[-1]:
        path.append(before[path[-1]])
    edges, step = [int(grid[cell]) for cell in reversed(path)], frames // cells
    for i in range(1, len(edges) - 1):
        low = max(edges[i] - step, edges[i - 1] + shortest)
        near = np.arange(low, min(edges[i] + step, edges[i + 1] - shortest) + 1)
        left, right = np.full_like(near, edges[i - 1]), np.full_like(near, edges[i + 1])
        edges[i] = int(near[(_gains(sums, left, near) + _gains(sums, near, right)).sum(1).argmax()])
    return _confirmed(sums, edges)


def _confirmed(sums: Array, edges: list[int]) -> list[int]:
    """The inner edges that pay in most bins. A move changes every bin; a new note, a few."""
    while len(edges) > 2:
        before, at, after = (np.array(each) for each in (edges[:-2], edges[1:-1], edges[2:]))
        gains = _gains(sums, before, at) + _gains(sums, at, after) - _gains(sums, before, after)
        typical = np.median(gains, axis=1) / (abs(gains.mean(axis=1)) + 1e-9)
        if typical.min() >= _BREADTH:
            break
        del edges[typical.argmin() + 1]
    return edges[1:-1]
