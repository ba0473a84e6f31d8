"""Solving short recordings of one shape as a batch, which is what keeps a GPU busy."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ssdb.devices import free_bytes, namespace, to_device
from ssdb.threads import shares, spread

from ..recording.channels import Channels, telling_cells
from .blind import Blind, clips
from .following import placed
from .pieces import Job, Piece

Value = TypeVar("Value")

_MOST_SAMPLES = 1 << 25
"""Of all channels in a batch. More is no quicker."""
_BYTES_PER_SAMPLE = 512
"""About twice what the default method takes."""


def in_batches(jobs: Sequence[Job], finish: Callable[[Job, list[Piece]], Value]) -> list[Value]:
    """What `finish` makes of each job and its pieces. It is called as soon as they are ready."""
    groups: dict[object, dict[int, Blind]] = defaultdict(dict)
    for index, job in enumerate(jobs):
        recording, channels = job.recording, job.recording.channels
        if (
            isinstance(job, Blind)
            and not job.found
            and not channels.outages
            and channels.ceilings is None
            and job.is_small
        ):
            layout = len(channels.offsets), channels.gated, *channels.used
            groups[recording.rate, recording.samples, job.tracks, layout][index] = job
    done: dict[int, Value] = {}
    for group in groups.values():
        members = list(group)
        for span in shares(len(members), -(-len(members) // _batch_size(group[members[0]]))):
            batch = members[slice(*span)]
            ready = [(batch[n], each) for n, each in _solved([group[i] for i in batch]).items()]
            done.update(spread(lambda each: (each[0], finish(jobs[each[0]], each[1])), ready))
    return [done[n] if n in done else finish(job, list(job.pieces())) for n, job in enumerate(jobs)]


def _batch_size(job: Blind) -> int:
    recording = job.recording
    wanted = recording.mics if job.wishes.images else 1
    rows = max(len(recording.channels.offsets), wanted * job.tracks)
    room = min(_MOST_SAMPLES, free_bytes(job.renderer.device) // _BYTES_PER_SAMPLE)
    return max(1, room // (rows * recording.samples))


def _solved(jobs: list[Blind]) -> dict[int, list[Piece]]:
    """By position. Those with digital silence are left out."""
    first, device, method = jobs[0].recording, jobs[0].renderer.device, jobs[0].method
    blocks = [to_device(block, device) for job in jobs for block in job.recording.blocks()]
    recordings = namespace(blocks[0]).concatenate(blocks).reshape(len(jobs), first.samples, -1)
    each = [job.recording.channels for job in jobs]
    offsets, levels = np.array([c.offsets for c in each]), np.array([c.levels for c in each])
    together = Channels(first.channels.used, to_device(offsets, device), to_device(levels, device))
    signals = together.normalised(recordings)
    unbroken = telling_cells(signals, first.rate, first.channels.gated)[1].all(axis=-1)
    if not (items := np.flatnonzero(to_device(unbroken, "cpu")).tolist()):
        return {}
    found = {
        item: placed(solutions, method.framing, np.array([0]), first.samples, 0, first.samples)
        for item, solutions in zip(items, method.solve(signals[items]), strict=True)
    }
    moving = {n: replace(jobs[n], found=tuple(own)) for n, own in found.items() if len(own) > 1}
    pieces = {item: list(job.pieces()) for item, job in moving.items()}
    if still := [item for item in items if item not in pieces]:
        whole = clips([jobs[n] for n in still], signals[still], [found[n][0] for n in still])
        pieces |= {item: [piece] for item, piece in zip(still, whole, strict=True)}
    return pieces
