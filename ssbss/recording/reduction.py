"""The part of a recording that is worth solving: some of its microphones, at a lower rate.

The cost of solving grows with the rate, and with the cube of the microphones or faster. What is
gained does not. `ssbss.pipeline.widened` gives the tracks the rest again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ssdb.devices import Array

from .channels import ENOUGH_MICS, Channels
from .recording import Recording

FEW = 4
"""Microphones, or sources that are wanted at every microphone."""
FILTERED = 6**2 * 48_000
"""The square of the microphones times the rate, up to which a linear output is that of filters in
its whole band."""


@dataclass(frozen=True, kw_only=True)
class Reduced(Recording):
    """Its blocks hold only the channels in use, and are normalised already."""

    whole: Recording
    factor: int
    """Samples of the whole for each of its own."""


class _Normalised(Channels):
    def normalised(self, samples: Array) -> Array:
        return samples.T.copy()


def reduced(
    whole: Recording,
    sources: int,
    reference: int | None,
    *,
    images: bool,
    linear: bool,
    any_rate: bool,
) -> Recording:
    """The recording itself, if it is small enough."""
    channels = whole.channels.fewest(sources, reference)
    highest = 48_000
    if len(channels.used) > FEW:
        highest = 24_000 if sources <= (FEW if images else ENOUGH_MICS) else 16_000
    is_filtered = linear and len(channels.used) ** 2 * whole.rate <= FILTERED
    factor = -(-whole.rate // highest) if any_rate and not is_filtered else 1
    if factor == 1 and channels is whole.channels:
        return whole
    outages = tuple(
        replace(each, start=each.start // factor, stop=-(-each.stop // factor))
        for each in channels.outages
    )
    return Reduced(
        _Normalised(**vars(replace(channels, outages=outages))),
        -(-whole.samples // factor),
        round(whole.rate / factor),
        partial(_blocks, whole, channels, factor),
        whole=whole,
        factor=factor,
    )


def _blocks(whole: Recording, channels: Channels, factor: int) -> Iterator[np.ndarray]:
    blocks = (channels.normalised(block).T for block in whole.blocks())
    if factor == 1:
        yield from blocks
        return
    import soxr

    resampler = soxr.ResampleStream(factor, 1, len(channels.used))
    yield from filter(len, map(resampler.resample_chunk, blocks))
    rest = np.zeros((-whole.samples % factor, len(channels.used)), np.float32)
    yield resampler.resample_chunk(rest, last=True)
