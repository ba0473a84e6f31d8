"""Making an index, and tuning it to a recall."""

import math
from collections.abc import Callable, Sequence

import numpy as np

import ssdb

from .inventing import invent
from .sketches import centres_of, sketch
from .stored import DEPTH, Index, Map
from .strategy import Approximate

_SAMPLE = 32_768
_MOST_ANCHORS = 49_152
_TRIALS = 2000


def build(
    table: ssdb.Table,
    recall: float,
    efforts: Sequence[int],
    device: ssdb.Device,
    watch: Callable[[str], object],
) -> tuple[Index, Approximate | None]:
    """The index at the first effort that reaches the recall, and its strategy, if any does."""
    if not efforts:
        return Index(), None
    map, trials, truth = _survey(table, device, watch)
    watch("Tuning")
    strategy = Approximate(table, map, 0, device, None)
    for strategy.effort in efforts:
        reached = float(ssdb.recalled(strategy.search(trials), truth).mean())
        # Two standard errors to spare, so that luck in the trials is not what passes.
        if reached >= recall + 2 * math.sqrt(recall * (1 - recall) / _TRIALS):
            return Index(map, strategy.effort, reached), strategy
    return Index(), None


def _survey(
    table: ssdb.Table, device: ssdb.Device, watch: Callable[[str], object]
) -> tuple[Map, np.ndarray, ssdb.Hits]:
    """The map, further queries to try it with, and their true hits."""
    watch("Sampling")
    rng, root = np.random.default_rng(0), math.isqrt(table.shape[0])
    ids, sample = _sample(table, rng)
    centres = centres_of(sketch(ssdb.Queries(sample).rows), 2 * root)
    anchors = invent(sample, min(max(24 * root, len(ids) // 8), _MOST_ANCHORS), rng)
    trials = invent(sample, _TRIALS, rng)
    del sample
    watch("Searching exactly for made-up queries")
    exact = ssdb.searcher(table, "exact", device=device)
    answers = np.asarray(ids.searchsorted(exact.search(anchors, DEPTH).ids), np.int32)
    sketches = sketch(ssdb.Queries(anchors).rows)
    map = Map(centres, sketches, centres_of(sketches, math.isqrt(len(anchors))), answers)
    return map, trials, exact.search(trials)


def _sample(table: ssdb.Table, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Every id, and some of the spectra."""
    share = _SAMPLE / table.shape[0]
    picks = [(ids, spectra[rng.random(len(ids)) < share]) for ids, spectra in table.blocks()]
    ids, spectra = zip(*picks, strict=True)
    return np.concatenate(ids), np.concatenate(spectra)
