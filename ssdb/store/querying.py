"""An audio file's frames as queries."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..audio import PathLike, find
from ..centroids import evenly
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


def sample_queries(audio: PathLike | Iterable[PathLike], framing: Framing, most: int) -> np.ndarray:
    """The power of at most that many frames, spread evenly over files and folders."""
    kept, stride, seen = [np.empty((0, framing.bins), np.float32)], 1, 0
    for path in find(audio):
        for _, power in queries(path, framing):
            kept.append(power[-seen % stride :: stride].copy())
            seen += len(power)
            while seen > 4 * most * stride:
                kept, stride = [np.concatenate(kept)[::2]], 2 * stride
    rows = np.concatenate(kept)
    return rows[evenly(len(rows), most)]
