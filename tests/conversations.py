"""Conversations for tests, from the demo's synthetic voices."""

from functools import cache
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import fftconvolve, lfilter

from acoustics import DEMO, RATE, response, voice

JOHN, LJ, CORI, BOY = range(4)


class Said(NamedTuple):
    talker: int
    angle: float
    start: float
    end: float


@cache
def speech(talker):
    """Dry, at unit level. The fourth is the first, a fifth faster and so higher."""
    if talker != CORI:
        return voice(min(talker, 2))
    files = sorted((DEMO / "conversation" / "voices" / "cori").iterdir())
    dry = np.concatenate([soundfile.read(file)[0] for file in files])
    return dry / dry.std()


def placed(dry, angle, mics=2):
    """(samples, mics), at the level of a talker if `dry` has unit level."""
    return 0.05 * fftconvolve(dry[:, None], response(angle, mics, 0), axes=0)[: len(dry)]


def conversation(script, mics=2, noise=1e-4, place=placed):
    """The mixture (samples, mics) and the images (samples, talkers, mics), by first speech.

    Each talker goes on where they left off, and half a second follows the last turn.
    """
    script = sorted(map(Said._make, script), key=lambda said: said.start)
    used = dict.fromkeys([said.talker for said in script], 0)
    images = np.zeros((round((max(s.end for s in script) + 0.5) * RATE), len(used), mics))
    for talker, angle, start, end in script:
        first, length = round(start * RATE), round((end - start) * RATE)
        dry = speech(talker).take(used[talker] + np.arange(length), mode="wrap")
        wet = place(np.pad(dry, (0, RATE // 4)), angle, mics)
        images[first : first + len(wet), list(used).index(talker)] += wet
        used[talker] += length
    hiss = np.random.default_rng(0).normal(0, noise, (len(images), mics))
    return images.sum(axis=1) + hiss, images


def snrs(truth, tracks):
    """Each track's signal-to-error ratio in dB: order, scale and delay all count."""
    assert tracks.shape == truth.shape
    return -10 * np.log10(((truth - tracks) ** 2).sum(axis=0) / (truth**2).sum(axis=0) + 1e-30)


def assert_turns(turns, script, within=0.4):
    """Every turn of the script and no other, with talkers numbered by first speech."""
    script = sorted(map(Said._make, script), key=lambda said: said.start)
    order = list(dict.fromkeys(said.talker for said in script))
    assert [turn.source for turn in turns] == [order.index(said.talker) for said in script]
    found = [(turn.start, turn.end) for turn in turns]
    np.testing.assert_allclose(found, [said[2:] for said in script], atol=within)


def fan(seconds):
    """Dry, at unit level."""
    dry = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=round(seconds * RATE)))
    return dry / dry.std()


def tune(seconds, seed=0):
    """Two notes a second with no rest between them, dry and at unit level."""
    pitches = 220 * 2 ** (np.random.default_rng(seed).integers(0, 24, round(2 * seconds)) / 12)
    phase = 2 * np.pi * pitches.repeat(RATE // 2).cumsum() / RATE
    dry = sum(np.sin(order * phase) / order for order in range(1, 9))
    return dry / dry.std()


def beats(seconds):
    """Three or four bursts of noise a second that die away at once, dry and at unit level."""
    rng, dry = np.random.default_rng(0), np.zeros(round(seconds * RATE))
    fading = np.exp(-np.arange(RATE // 4) / 400)
    for start in range(0, len(dry) - len(fading), len(fading)):
        dry[start : start + len(fading)] = rng.normal(size=len(fading)) * fading * rng.uniform(0, 1)
    return dry / dry.std()


def babble(seconds, mics=2):
    """Five voices from each of six directions, (samples, mics), as loud as one talker."""
    rng, length = np.random.default_rng(0), np.arange(round(seconds * RATE))

    def voices():
        return sum(
            speech(n % 4).take(rng.integers(1 << 20) + length, mode="wrap") for n in range(5)
        )

    return sum(echoing(voices(), angle, mics) for angle in range(10, 180, 32)) / 30**0.5


def echoing(dry, angle, mics=2):
    """As `placed`, in a room whose echoes last for half a second."""
    taps = np.arange(RATE // 2)[:, None]
    tail = np.random.default_rng(int(angle)).normal(0, 0.025, (len(taps), mics))
    room = tail * np.exp(-taps / 1200) * (taps > 200)
    return placed(dry, angle, mics) + 0.05 * fftconvolve(dry[:, None], room, axes=0)[: len(dry)]
