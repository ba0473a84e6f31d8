"""A clip of one talker and a noise from one place, such as a fan or music.

A clip may have no pause to learn the noise in. The noise is then better found as a second source.
"""

from dataclasses import replace

import numpy as np

from ssdb import Framing
from ssdb.devices import to_device
from ssdb.framing import power

from ..spatial.filters import filtered
from ..talkers.audition import musicality
from ..talkers.turns import Turn
from .blind import Blind
from .pieces import Piece, Solved, Stretch

STEADY = 2.5
"""Decibels that a steady output's level ranges over. More means that it holds much of the voice."""


def beside_noise(job: Blind, turns: tuple[Turn, ...]) -> Solved | None:
    """The talker alone, if one of the job's two tracks holds steady noise or music."""
    (piece,), recording = job.pieces(), job.recording
    filters = [to_device(each.filters, "cpu") for each in piece.stretches]
    signal, starts = np.hstack([*recording.normalised()]), [s.start for s in piece.stretches]
    outputs = filtered(signal, job.framing, starts, filters)
    music = [musicality([each], recording.rate, bool(job.music)) > 0 for each in outputs]
    noises = (_ranges(outputs, recording.rate) < STEADY) | music
    if noises.sum() != 1:
        return None
    own = slice(voice := int(noises.argmin()), voice + 1)
    images = None if piece.images is None else piece.images[:, own]
    stretches = [_narrowed(each, own) for each in piece.stretches]
    kept = Piece(piece.sources[own], images, piece.references[own], stretches, turns)
    return Solved(recording, job.framing, (kept,), 1)


def _ranges(outputs: np.ndarray, rate: int) -> np.ndarray:
    """Of each one's level up to 4 kHz, in which every bin has the same say."""
    framing = Framing.lasting(64, rate)
    heard = power(framing.transform(outputs)[..., : 4000 * framing.frame // rate])
    low, high = np.quantile(10 * np.log10(heard + 1e-12).mean(axis=-1), [0.1, 0.9], axis=1)
    return high - low


def _narrowed(stretch: Stretch, own: slice) -> Stretch:
    return replace(
        stretch,
        tracks=(0,),
        filters=stretch.filters[own],
        variances=stretch.variances[own],
        matches=None if stretch.matches is None else stretch.matches[own],
    )
