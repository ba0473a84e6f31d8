"""What a recording comes as: one file, or a file from each device."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

import ssdb

from ..errors import InputError

if TYPE_CHECKING:
    from .clocks import Device, Source


@dataclass(frozen=True)
class Devices:
    """The files of one recording."""

    path: Path
    """Their folder, or the first of them."""
    files: tuple[Path, ...]


Mix: TypeAlias = Path | Devices


def path_of(mix: Mix) -> Path:
    return mix.path if isinstance(mix, Devices) else mix


def files_of(mix: Mix) -> tuple[Path, ...]:
    return mix.files if isinstance(mix, Devices) else (mix,)


def name_of(mix: Mix) -> str:
    """What its turns call it."""
    path = path_of(mix)
    return path.resolve().name if path.is_dir() else path.stem


@dataclass(frozen=True)
class Opened:
    rate: int
    channels: int
    blocks: Callable[[], Iterable[np.ndarray]]
    """Each call reads it from the start, as (samples, channels)."""
    notes: Sequence[str] = ()
    """Complete once it has been read."""
    devices: tuple["Device", ...] = ()
    hum: int | None = None
    """The frequency of the mains, if its hum is taken out of the blocks."""


@contextmanager
def opened(mix: Mix) -> Iterator[Opened]:
    first, *others = files = files_of(mix)
    if others:
        from .clocks import together

        with together(files) as whole:
            yield Opened(whole.rate, whole.channels, whole.blocks, whole.notes, whole.devices)
        return
    header, notes = ssdb.audio.info(first), list[str]()
    if header.channels == 1:
        raise InputError(
            "only one channel: separation needs two or more microphones; "
            "if other files hold them, give them all with --together"
        )
    yield Opened(
        header.rate, header.channels, partial(ssdb.audio.blocks, first, notes=notes), notes
    )


@dataclass(frozen=True)
class Aligned:
    """Several devices as one recording."""

    audio: np.ndarray
    """float32 (samples, all channels), with zeros where a device was not recording."""
    rate: int
    devices: tuple["Device", ...]
    notes: tuple[str, ...]


def align(devices: Sequence["Source"]) -> Aligned:
    """Put files, or (audio, rate) pairs, on the clock of the first. Files go by name."""
    from .clocks import together

    with together(devices) as whole:
        return Aligned(np.concatenate([*whole.blocks()]), whole.rate, whole.devices, whole.notes)
