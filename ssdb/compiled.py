"""Compiling kernels with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, keep the result on disk and run without the GIL."""
    return numba.njit(function, nogil=True, cache=True, error_model="numpy")
