"""cuFFT, made to treat its input as SciPy does."""

import cupy
from cupy.fft import rfft as rfft

from ..devices import Array


def irfft(spectra: Array, size: int) -> Array:
    """cuFFT's result is undefined unless the bins at 0 Hz and half the rate are real.

    `size` is even.
    """
    spectra = spectra.copy()
    spectra.imag[..., :: size // 2] = 0
    return cupy.fft.irfft(spectra, size)
