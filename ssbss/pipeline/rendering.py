"""From solutions to sound: the filters, and then the mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssdb import Framing
from ssdb.devices import Array, Device, to_device
from ssdb.threads import shares

from ..method import Solution
from ..recording.channels import Channels, sounding
from ..recording.survey import cell_length
from ..spatial.filters import filtered
from ..spatial.mask import masked

MOST_SAMPLES = 1 << 22
"""Of all outputs, that are rendered at once. Two tracks of a clip always fit."""


@dataclass(frozen=True)
class Wishes:
    """How the tracks are to sound."""

    reference: int | None
    """A channel of the recording as it was given."""
    images: bool
    linear: bool

    def references(self, best: Sequence[int], channels: Channels) -> tuple[int, ...]:
        """The microphone of each track, given those that hear them best."""
        if self.reference is None:
            return tuple(map(int, best))
        return (channels.used.index(self.reference),) * len(best)


def own(outputs: np.ndarray, wanted: list[int], mics: Sequence[int]) -> np.ndarray:
    """From (wanted, sources, samples), each source at its own one of those microphones."""
    if len(wanted) == 1:
        return outputs[0]
    return np.stack([outputs[wanted.index(mic), source] for source, mic in enumerate(mics)])


@dataclass(frozen=True)
class Renderer:
    """Outputs are (wanted microphones, sources, samples). A batch's axis comes before those."""

    framing: Framing
    """That of the filters."""
    device: Device
    mask: Framing | None

    @property
    def margin(self) -> int:
        """How far an output sample depends on the input to each side."""
        return self.framing.frame + (self.mask.frame if self.mask else 0)

    def context(self, start: int) -> int:
        """Where to start reading for output from `start`, with frames on the usual grid."""
        hop = self.framing.hop
        return max(0, (start - self.margin) // hop * hop)

    def render(
        self, signal: np.ndarray, start: int, solutions: Sequence[Solution], wanted: list[int]
    ) -> np.ndarray:
        """For a signal that begins at `start` of the recording."""
        there, starts = to_device(signal, self.device), [each.start - start for each in solutions]
        outputs = np.empty(
            (len(wanted), solutions[0].filters.shape[1], signal.shape[1]), np.float32
        )
        for part in shares(len(wanted), -(-2 * outputs.size // MOST_SAMPLES)):
            some = wanted[slice(*part)]
            linear = self.linear(there, starts, [each.filters[some] for each in solutions])
            finished = self.finished(there, linear, starts, solutions, some)
            outputs[slice(*part)] = to_device(finished, "cpu")
        return outputs

    def linear(self, signal: Array, starts: Sequence[int], filters: Sequence[Array]) -> Array:
        """What the filters alone give, on the device."""
        batch, samples = signal.shape[:-2], signal.shape[-1]
        rows = [each.reshape(*batch, -1, *each.shape[-2:]) for each in filters]
        outputs = filtered(to_device(signal, self.device), self.framing, starts, rows)
        return outputs.reshape(*filters[0].shape[:-2], samples)

    def finished(
        self,
        signal: Array,
        linear: Array,
        starts: list[int],
        solutions: Sequence[Solution],
        wanted: list[int],
    ) -> Array:
        if not self.mask:
            return linear
        outputs = masked(linear, signal, wanted, self.mask, starts, solutions)
        if not (loud := sounding(signal, self.framing.rate)).all():
            kept = loud.repeat(cell_length(self.framing.rate), axis=-1)
            outputs *= kept[..., None, None, : signal.shape[-1]]
        return outputs
