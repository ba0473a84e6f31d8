"""`cupy.RawModule`, compiled by g++ against `device.h`."""

import ctypes
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import ndarray

_FLAGS = "-std=c++20 -O2 -shared -fPIC -fno-strict-aliasing -fcf-protection=none -U_FORTIFY_SOURCE"
_TYPES = {
    "float": np.float32,
    "double": np.float64,
    "Complex": np.complex64,
    "long long int": np.int64,
    "long long unsigned int": np.uint64,
    "Fragment": np.uint32,
}


def _as_call(assembly: re.Match[str]) -> str:
    operands = re.findall(r'"[+=]?[flr]"\(((?:[^()]|\(\))*)\)', assembly[2])
    return f"ptx_{assembly[1]}({', '.join(operands)});"


class RawModule:
    architecture = 900

    def __init__(self, *, code: str) -> None:
        exports = [f"EXPORT({name})\n" for name in re.findall(r"^KERNEL (\w+)", code, re.M)]
        code = re.sub(r'asm volatile\(\s*"(\w+)(.*?\))\);', _as_call, code, flags=re.S)
        header = Path(__file__).with_name("device.h")
        options = *_FLAGS.split(), f"-D__CUDA_ARCH__={self.architecture}", "-include", header
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernels.so")
            command = ["g++", *options, "-x", "c++", "-", "-o", library]
            subprocess.run(command, input=code + "".join(exports), text=True, check=True)
            self._library = ctypes.PyDLL(str(library))  # Keeps the GIL: one launch at a time.

    def get_function(self, name: str) -> Any:
        launch, signature = (self._library[f"{part}_{name}"] for part in ("launch", "signature"))
        launch.restype, signature.restype = ctypes.c_bool, ctypes.c_char_p
        listed = re.findall(r"P = \{(.*)\}", signature().decode())[0]
        return partial(_launch, launch, listed.split(", "))


def _launch(
    launch: Any, types: list[str], grid: tuple[int], block: tuple[int], args: tuple[Any, ...]
) -> None:
    """Checks the arguments against the types that the compiler saw, as no GPU would."""
    (blocks,), (threads,) = grid, block
    assert type(blocks) is type(threads) is int
    assert 0 < blocks < 1 << 31 and 0 < threads <= 1024 and threads % 32 == 0
    cells, inputs, outputs = [], [], []
    for declared, arg in zip(types, args, strict=True):
        dtype = _TYPES[declared.removeprefix("const ").rstrip("*")]
        if declared.endswith("*"):
            assert isinstance(arg, ndarray) and arg.dtype == dtype and arg.flags.c_contiguous
            (inputs if declared.startswith("const") else outputs).append(arg.values)
            cells.append(np.array(arg.values.ctypes.data, np.uintp))
        else:
            assert type(arg) is dtype
            cells.append(np.array(arg))
    assert not any(np.may_share_memory(a, b) for a in inputs for b in outputs)
    addresses = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
    if not launch(blocks, threads, addresses):
        raise RuntimeError("only some threads reached a barrier")
