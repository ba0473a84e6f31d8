"""The emulator is worth trusting only while it refuses what a GPU would."""

import shutil
from typing import Any

import numpy as np
import pytest

from gpu import emulator
from gpu.emulator.arrays import FUNCTIONS, METHODS


def test_it_offers_only_what_cupy_has() -> None:
    cupy = pytest.importorskip("cupy")
    assert [name for name in FUNCTIONS if not hasattr(cupy, name)] == []
    for name, keywords in METHODS.items():
        signature = getattr(cupy.ndarray, name).__doc__.strip().splitlines()[0]
        assert all(f" {keyword}=" in signature for keyword in keywords.split()), signature


def test_host_and_device_arrays_do_not_mix() -> None:
    here = np.ones(3)
    there = emulator.cupy.asarray(here)
    for mistake in (
        lambda: here + there,
        lambda: there * here,
        lambda: here[there.astype(int)],
        lambda: np.asarray(there),
        lambda: emulator.cupy.log(here),
        lambda: emulator.cupy.concatenate([there, here]),
        lambda: there.__setitem__(..., here),
        lambda: there.max(initial=0),
    ):
        with pytest.raises(TypeError):
            mistake()


@pytest.mark.parametrize("wait", [bool, float, lambda array: array[array > 0]])
def test_a_hidden_wait_is_counted(wait: Any) -> None:
    counts = emulator.arrays.transfers
    before = counts["to host"]
    wait(emulator.cupy.ones(()))
    assert counts["to host"] == before + 1


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_barrier_that_some_threads_miss_is_an_error() -> None:
    code = "#define KERNEL void\nKERNEL wait(long long n) { if (threadIdx.x < n) __syncthreads(); }"
    kernel = emulator.RawModule(code=code).get_function("wait")
    kernel((1,), (64,), (np.int64(64),))
    with pytest.raises(RuntimeError, match="barrier"):
        kernel((1,), (64,), (np.int64(32),))
