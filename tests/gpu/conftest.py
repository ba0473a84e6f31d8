"""These tests run on the GPU if there is one, and otherwise on the emulator."""

import shutil
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

import pytest

from gpu import emulator
from ssdb.devices import choose_device


@pytest.fixture(scope="module")
def cupy() -> Iterator[ModuleType]:
    if choose_device("auto") == "cuda":
        yield import_module("cupy")
    elif shutil.which("g++"):
        with emulator.installed() as module:
            yield module
    else:
        pytest.skip("there is no GPU, and no g++ to emulate one")


@pytest.fixture
def emulated(cupy: ModuleType) -> None:
    if cupy is not emulator.cupy:
        pytest.skip("this needs the emulator: set CUDA_VISIBLE_DEVICES to nothing")


@pytest.fixture
def transfers(emulated: None) -> Counter[str]:
    return emulator.arrays.transfers
