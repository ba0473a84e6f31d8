"""The last stage of the default method: turning down what a linear filter leaves behind."""

from collections.abc import Sequence

from ssdb import Framing
from ssdb.devices import Array
from ssdb.framing import power

from .filters import frame_spans

LEAKAGE = 0.2
"""How much of the other outputs' power is taken to have leaked into each output."""
NOISE_MARGIN = 3.0


def masked(
    outputs: Array, framing: Framing, starts: Sequence[int], noise: Sequence[Array]
) -> Array:
    """A Wiener mask on (wanted microphones, sources, samples), the same at each microphone.

    `noise` is the outputs' steady noise, (sources, 1, bins), in each stretch.
    """
    spectra = framing.analyse(outputs)
    own = power(spectra[0])
    total = (1 - LEAKAGE) * own + (LEAKAGE * own.sum(axis=0) + 1e-30)
    for span, steady in zip(frame_spans(framing, starts, own.shape[1]), noise, strict=True):
        total[:, span] += NOISE_MARGIN * steady
    spectra *= own / total
    return framing.synthesise(spectra, outputs.shape[-1])
