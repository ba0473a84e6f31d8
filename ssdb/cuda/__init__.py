"""CUDA source as Python calls. CuPy compiles it on first use and keeps the result on disk."""

import re
from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import starmap
from operator import call
from pathlib import Path
from typing import Any

import numpy as np

WARP = 32
BLOCK = 128
"""Threads in a block, unless a kernel asks for another number."""

_SIGNATURE = re.compile(r"^KERNEL (\w+)\(([^)]*)\)", re.MULTILINE)
_PARAMETER = re.compile(r"(?:(In|Out)<)?(\w+)>? \w+")
_TYPES = {
    "float": np.float32,
    "double": np.float64,
    "Complex": np.complex64,
    "Index": np.int64,
    "Key": np.uint64,
    "Fragment": np.uint32,
}


class Program:
    """The kernels of one source file, with `sizes` as compile-time constants.

    A raw kernel takes any argument as the bytes it expects. So each argument is converted to
    the type that the source declares, and an output that would need converting is refused.
    """

    def __init__(self, path: Path, **sizes: int) -> None:
        lines = [f"#define {name} {size}\n" for name, size in sizes.items()]
        files = Path(__file__).with_name("prelude.cuh"), path
        self.source = "".join(lines + [file.read_text("utf-8") for file in files])
        self.parameters = {
            name: _PARAMETER.findall(listed) for name, listed in _SIGNATURE.findall(self.source)
        }
        self._kernels: dict[str, tuple[Any, list[Callable[[Any], Any]]]] = {}

    @cached_property
    def _module(self) -> Any:
        return import_module("cupy").RawModule(code=self.source)

    def launch(self, name: str, threads: int, *args: Any, block: int = BLOCK) -> None:
        """Start at least that many threads, in whole blocks, and do not wait for them."""
        if name not in self._kernels:
            converters = [_converter(role, _TYPES[kind]) for role, kind in self.parameters[name]]
            self._kernels[name] = self._module.get_function(name), converters
        kernel, converters = self._kernels[name]
        if threads:
            values = tuple(starmap(call, zip(converters, args, strict=True)))
            kernel((-(-threads // block),), (block,), values)


@cache
def program(beside: str, name: str, **sizes: int) -> Program:
    """The program in the file of that name, in the same folder as the file `beside`."""
    return Program(Path(beside).with_name(name), **sizes)


def _converter(role: str, dtype: Any) -> Callable[[Any], Any]:
    if role == "In":
        return partial(import_module("cupy").ascontiguousarray, dtype=dtype)
    return partial(_output, dtype) if role == "Out" else dtype


def _output(dtype: Any, array: Any) -> Any:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise TypeError(f"a kernel writes only to contiguous {dtype.__name__}")
    return array
