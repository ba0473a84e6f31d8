"""Every option of a separation, checked once."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, get_args

from ssdb.errors import InputError

from .talkers.turns import MOST_TALKERS

if TYPE_CHECKING:
    import numpy as np

    from ssdb import Database, Factory, Strategy

    from .talkers.rttm import GivenTurn

MethodName = Literal["search", "paper", "iva", "ica", "ilrma"]
EffortName = Literal["low", "normal", "high"]
UpdateName = Literal["ip", "ip2"]
VariantName = Literal["printed", "centroids", "ilrma"]

RATES = 4000, 192_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """The keywords of `separate`, `Separator` and `Stream`."""

    sources: int | None = None
    """How many people talk, 1 to 16. By default `search` counts them, but a stream only if this
    is given as None. The other methods take two or more, and need a microphone for each."""
    min_sources: int | None = None
    max_sources: int | None = None
    """Bounds on the number that is counted."""
    turns: "str | os.PathLike[str] | Sequence[GivenTurn] | None" = None
    """Who speaks when, in place of listening: an RTTM file, or turns. Labels name the tracks."""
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
    clean: bool = False
    """For `search`: take out echoes and noise, as if each talker were close to a microphone."""
    channels: Sequence[int] | None = None
    """The channels to use, counted from 0. By default, all that carry a signal of their own."""
    reference: int | None = None
    """The channel as which the sources are heard. By default, for each, the first that is
    used, unless another hears them clearly better."""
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
            if value is None:
                continue
            if not isinstance(value, kind) or not least <= value <= most:
                whole = "whole " * (kind is Integral)
                raise InputError(
                    f"{name} must be a {whole}number, {least} to {most}: got {value!r}"
                )
        if self.clean and self.method != "search":
            raise InputError(f"clean is for search, not method {self.method}")
        for name, methods in _ONLY_FOR.items():
            value, default = getattr(self, name), getattr(Settings, name)
            if self.method not in methods and (value != default if default else value is not None):
                raise InputError(f"{name} is for {', '.join(methods)}, not method {self.method}")
        if self.channels is not None and (
            not isinstance(self.channels, Collection)
            or not all(isinstance(each, Integral) for each in self.channels)
            or len(set(self.channels)) < len(self.channels)
        ):
            raise InputError("channels must be a list of whole numbers, each given once")
        if not {self.linear, self.clean, self.images} <= {True, False}:
            raise InputError("linear, clean and images must be True or False")
        if self.target is not None and self.database is None:
            raise InputError("a target needs a database that holds that voice")
        if self.turns is not None and not isinstance(self.turns, str | os.PathLike | Collection):
            raise InputError("turns must be an RTTM file, or a list of (start, end, source)")
        self._check_count()

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the most sources."""
        least, most = self.min_sources or 1, self.max_sources or MOST_TALKERS
        return (self.sources, self.sources) if self.sources else (least, most)

    def _check_count(self) -> None:
        least, most = self.min_sources or 1, self.max_sources or MOST_TALKERS
        if least > most:
            raise InputError(f"min_sources, {least}, must not be above max_sources, {most}")
        if self.sources and not least <= self.sources <= most:
            raise InputError(f"sources, {self.sources}, is outside its bounds, {least} to {most}")
        if self.sources == 1 and self.method != "search":
            raise InputError(f"method {self.method} needs two or more sources")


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
    **dict.fromkeys(["sources", "min_sources", "max_sources"], (Integral, 1, MOST_TALKERS)),
    "reference": (Integral, 0, 1023),
    "iterations": (Integral, 1, 100_000),
    "rank": (Integral, 1, 256),
    "frame_ms": (Real, 8, 2048),
}
_ONLY_FOR = {
    **dict.fromkeys(["effort", "min_sources", "max_sources", "turns"], ("search",)),
    "frame_ms": ("iva", "ica", "ilrma"),
    "update": ("paper", "iva", "ica", "ilrma"),
    "rank": ("ilrma",),
    "variant": ("paper",),
}
