"""Device arrays that never mix with NumPy's, and that count their trips to and from the host.

Only what is listed here exists. Before adding a name or a keyword, see that CuPy has it.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

transfers: Counter[str] = Counter()
"""Copies "to host", for which the host waits, and "to device"."""

_REDUCTION = "axis keepdims"
_PLAIN = "abs cos exp log sign sin sqrt tanh log1p log2 log10 minimum isfinite isnan"
FUNCTIONS: dict[str, tuple[str, bool]] = {
    # Each name's keywords, and whether it makes an array from nothing.
    **dict.fromkeys(_PLAIN.split(), ("", False)),
    **dict.fromkeys(["broadcast_to", "einsum", "tile", "where", "zeros_like"], ("", False)),
    **dict.fromkeys(["concatenate", "stack", "take_along_axis"], ("axis", False)),
    **dict.fromkeys(["arange", "eye", "full", "ones", "zeros"], ("dtype", True)),
    "maximum": ("out", False),
    "argsort": ("axis kind", False),
    "ascontiguousarray": ("dtype", False),
}
METHODS = {
    **dict.fromkeys(["all", "any", "argmax", "argmin", "max", "min"], _REDUCTION),
    **dict.fromkeys(["mean", "prod", "sum"], f"{_REDUCTION} dtype"),
    **dict.fromkeys(["conj", "copy", "ravel", "reshape", "swapaxes", "transpose"], ""),
    **dict.fromkeys(["argsort", "repeat", "take"], "axis"),
    "astype": "order copy",
    "clip": "min max",
    "cumsum": "axis dtype",
    "searchsorted": "",
}
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or"
_OTHER_OPERATORS = "lt le gt ge eq ne neg abs invert"


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values: Any) -> None:
        self.values = np.asarray(values)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self.values.__array_interface__

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def get(self) -> np.ndarray:
        transfers["to host"] += 1
        return self.values.copy(order="C")

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator["ndarray"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> "ndarray":
        return ndarray(self.values[_index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.values[_index(key)] = _unwrapped(value)


def _index(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, list | np.ndarray):
        key = asarray(key)
    if isinstance(key, ndarray):
        transfers["to host"] += key.values.dtype == bool  # The size of the result.
        return key.values
    return key


def _unwrapped(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.values if isinstance(value, ndarray) else value


def lifted(function: Callable[..., Any], keywords: str = "", creates: bool = False) -> Any:
    """A NumPy function as one of device arrays."""

    def call(*args: Any, **options: Any) -> ndarray:
        if unknown := set(options).difference(keywords.split()):
            raise TypeError(f"{function} is not known to take {unknown}")
        flat = [each for arg in args for each in (arg if isinstance(arg, list | tuple) else [arg])]
        if not creates and not any(isinstance(each, ndarray) for each in flat):
            raise TypeError(f"{function} was given no device array")
        given = {name: _unwrapped(value) for name, value in options.items()}
        return ndarray(function(*_unwrapped(args), **given))

    return call


def asarray(values: Any) -> ndarray:
    if isinstance(values, ndarray):
        return values
    transfers["to device"] += 1
    return ndarray(np.array(values))


def empty(shape: Any, dtype: Any) -> ndarray:
    """Filled with NaN or -1, so that reading what was never written shows."""
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = 255
    return ndarray(values)


def _define() -> None:
    def method(name: str, keywords: str = "") -> None:
        setattr(ndarray, name, lifted(lambda a, *r, **k: getattr(a, name)(*r, **k), keywords))

    for name, keywords in METHODS.items():
        method(name, keywords)
    for name in _OPERATORS.split():
        for prefix in ("", "r", "i"):
            method(f"__{prefix}{name}__")
    for name in _OTHER_OPERATORS.split():
        method(f"__{name}__")
    for name in ("shape", "dtype", "ndim", "size", "strides", "nbytes", "flags"):
        setattr(ndarray, name, property(operator.attrgetter(f"values.{name}")))
    for name in ("real", "imag", "T"):
        setattr(ndarray, name, property(lifted(operator.attrgetter(name))))
    for name in ("__bool__", "__int__", "__float__", "__format__", "item", "tolist"):
        setattr(ndarray, name, lambda self, *args, name=name: getattr(self.get(), name)(*args))


_define()
