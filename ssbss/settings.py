"""Every option of a separation, checked once."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, get_args

from ssdb.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from ssdb import Database, Factory, Strategy

MethodName = Literal["search", "paper", "iva", "ica", "ilrma"]
EffortName = Literal["low", "normal", "high"]
UpdateName = Literal["ip", "ip2"]
VariantName = Literal["printed", "centroids", "ilrma"]

MOST_SOURCES = 8
RATES = 4000, 192_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """The keywords of `separate`, `Separator` and `Stream`."""

    sources: int = 2
    """How many people talk: 2 to 8, and no more than there are microphones."""
    method: MethodName = "search"
    database: "Database | str | os.PathLike[str] | np.ndarray | None" = None
    """Voices to add to the built-in ones and to name outputs by. `paper` searches only this,
    and also takes an (entries, bins) array of power spectra."""
    search: "str | Factory | Strategy" = "exact"
    """A strategy's name, its factory, or a strategy that is ready to search."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    effort: EffortName = "normal"
    """For `search`."""
    linear: bool = False
    """Leave out the final mask of `search`. The other methods have none."""
    channels: Sequence[int] | None = None
    """The channels to use, counted from 0. By default, all that carry a signal of their own."""
    reference: int | None = None
    """The channel as which the sources are heard. By default, the first that is used."""
    images: bool = False
    """Also give each source as every used microphone hears it."""
    target: str | None = None
    """Give only the voice with this label in the database."""
    iterations: int | None = None
    """For `search`, on each rung."""
    frame_ms: float | None = None
    """The frame length of `iva`, `ica` and `ilrma`: 128 by default."""
    update: UpdateName | None = None
    """Eq. 10 and 11 or the pairwise update, for all methods but `search`."""
    rank: int | None = None
    """The number of bases of `ilrma`: 2 by default."""
    variant: VariantName | None = None
    """For `paper`: as printed, with ten centroids of each file (open+c), or that after ILRMA(1)."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                listed = ", ".join(filter(None, choices))
                raise InputError(f"unknown {name} {value!r}: choose {listed}")
        for name, (kind, least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name != "sources":
                continue
            if not isinstance(value, kind) or not least <= value <= most:
                whole = "whole " * (kind is Integral)
                raise InputError(
                    f"{name} must be a {whole}number, {least} to {most}: got {value!r}"
                )
        for name, methods in _ONLY_FOR.items():
            if self.method not in methods and getattr(self, name) != getattr(Settings, name):
                raise InputError(f"{name} is for {', '.join(methods)}, not method {self.method}")
        if self.channels is not None and (
            not isinstance(self.channels, Collection)
            or not all(isinstance(each, Integral) for each in self.channels)
            or len(set(self.channels)) < len(self.channels)
        ):
            raise InputError("channels must be a list of whole numbers, each given once")
        if not {self.linear, self.images} <= {True, False}:
            raise InputError("linear and images must be True or False")
        if self.target is not None and self.database is None:
            raise InputError("a target needs a database that holds that voice")


def checked_rate(rate: float) -> int:
    if not isinstance(rate, Real) or not RATES[0] <= rate <= RATES[1] or rate != int(rate):
        raise InputError(f"the sample rate must be {RATES[0]} to {RATES[1]} Hz: got {rate!r}")
    return int(rate)


_CHOICES = {
    "method": get_args(MethodName),
    "effort": get_args(EffortName),
    "update": (*get_args(UpdateName), None),
    "variant": (*get_args(VariantName), None),
}
_RANGES: dict[str, tuple[Any, int, int]] = {
    "sources": (Integral, 2, MOST_SOURCES),
    "reference": (Integral, 0, 1023),
    "iterations": (Integral, 1, 100_000),
    "rank": (Integral, 1, 256),
    "frame_ms": (Real, 8, 2048),
}
_ONLY_FOR = {
    "effort": ("search",),
    "frame_ms": ("iva", "ica", "ilrma"),
    "update": ("paper", "iva", "ica", "ilrma"),
    "rank": ("ilrma",),
    "variant": ("paper",),
}
