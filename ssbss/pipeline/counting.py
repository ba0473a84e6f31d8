"""Counting people who talk all at once in a clip.

Listening learns each place from moments in which it leads, and a second or two of overlap has too
few. But such a clip is quickly separated, and a source too many shows in the outputs.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ssdb.devices import to_device

from ..talkers.roster import holds_surplus
from .blind import Blind
from .following import microphones_of, solved


def presolved(job: Blind) -> Blind:
    """A clip's job with its stretches found."""
    signal, gated = np.hstack([*job.recording.normalised()]), job.recording.channels.gated
    return replace(job, found=tuple(solved(job.method, job.renderer, signal, 0, gated)))


def fullest(jobs: Iterable[Blind], margin: float) -> Blind | None:
    """Of presolved jobs with more and more tracks, the last that has a talker in each.

    `margin` is how many times the usual evidence that takes.
    """
    best = None
    for job in jobs:
        recording, renderer = job.recording, job.renderer
        signal, filled = np.hstack([*recording.normalised()]), 0
        for each in job.found or ():
            filters = each.at(microphones_of(each.filters, job.framing))[None]
            outputs = renderer.linear(signal[:, each.start : each.stop], [0], [filters])[0]
            if not holds_surplus(to_device(outputs, "cpu"), recording.rate, margin):
                filled += each.stop - each.start
        if 2 * filled <= recording.samples:
            break
        best = job
    return best
