"""Naming the talkers of a meeting that was not separated, by what each says alone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..talkers.turns import Meeting
from .listener import Listener
from .voices import Voices

_FADE = 0.02
"""Seconds. A sudden cut would be heard as a click."""


def named(meeting: Meeting, blocks: Iterable[np.ndarray], rate: int, voices: Voices) -> Meeting:
    """Blocks are (mics, samples). Each talker is heard where they are loudest."""
    from scipy.ndimage import uniform_filter1d

    if not (meeting.turns and voices.labels):
        return meeting
    listener, heard = Listener(voices, len(meeting.names), rate, None), 0
    spans = [(round(t.start * rate), round(t.end * rate), t.source) for t in meeting.turns]
    for block in blocks:
        talking = np.zeros((len(meeting.names), block.shape[1]), np.float32)
        for start, stop, source in spans:
            talking[source, max(start - heard, 0) : max(stop - heard, 0)] = 1
        alone = uniform_filter1d(talking * (talking.sum(axis=0) == 1), round(_FADE * rate))
        listener.hear(alone * block[(alone @ block.T**2).argmax(axis=1)])
        heard += block.shape[1]
    return replace(meeting, names=tuple(each.name for each in listener.names(given=meeting.names)))
