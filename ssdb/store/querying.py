"""An audio file's frames as queries."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..audio import PathLike
from ..framing import Framing
from . import frames
from .clips import Clip


def queries(path: PathLike, framing: Framing) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times in seconds and the power of a file's frames with sound, block by block.

    The file is analysed exactly as `build` would analyse it.
    """
    clip = Clip(Path(path), framing.rate)
    for numbers, power in frames.stream(clip.waveform(), framing, clip.mean, clip.swing):
        yield np.clip(framing.centre(numbers), 0, clip.seconds), power
