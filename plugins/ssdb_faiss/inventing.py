"""Queries that are like those of a separation, and like nothing in the table."""

import numpy as np

import ssdb

_ROWS_AT_ONCE = 1024
_RIPPLES = 12


def invent(sample: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Power (count, bins): other voices than the sample's, in a room, over a weaker voice."""
    spans = ssdb.shares(count, -(-count // _ROWS_AT_ONCE))
    return np.concatenate([_mixtures(sample, stop - start, rng) for start, stop in spans])


def _mixtures(sample: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    voice, other = _voices(sample, count, rng), _voices(sample, count, rng)
    other *= 10 ** rng.uniform(-4, 0, (count, 1))
    # A separated voice has passed through a filter whose gain varies slowly with frequency.
    position = np.sqrt(np.linspace(0, np.pi**2, sample.shape[1]))
    ripples = np.cos(np.arange(1, _RIPPLES + 1)[:, None] * position)
    colour = np.exp(rng.normal(0, rng.uniform(0, 0.8, (count, 1)), (count, _RIPPLES)) @ ripples)
    return ((voice + other) * colour).astype(np.float32)


def _voices(sample: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Spectra of unit power, stretched along frequency enough to lose their own nulls."""
    last = sample.shape[1] - 1
    stretch = rng.uniform(1.04, 1.2, (count, 1)) ** rng.choice([-1, 1], (count, 1))
    # The stretch fades out towards the top, so that both ends of the spectrum stay in place.
    position = np.linspace(0, 1, last + 1)
    bins = np.rint(last * position * (stretch + (1 - stretch) * position**4)).astype(int)
    spectra = ssdb.Queries(sample[rng.integers(len(sample), size=(count, 1)), bins]).rows
    return spectra / spectra.mean(axis=1, keepdims=True)
