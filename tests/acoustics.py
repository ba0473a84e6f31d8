"""Mixtures for tests, from the synthetic voices that ship with the demo."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve, resample_poly

import ssbss

DEMO = Path(ssbss.__file__).parent / "data" / "demo"
RATE = 16_000
METHODS = ["search", "paper", "iva", "ica", "ilrma"]


@cache
def demo():
    """The demo's mixture (samples, 2) and its references (samples, 2), read-only."""
    mixture = soundfile.read(DEMO / "mixture.flac")[0]
    truth = np.stack([soundfile.read(p)[0] for p in sorted((DEMO / "references").iterdir())], 1)
    mixture.flags.writeable = truth.flags.writeable = False
    return mixture, truth


@cache
def voice(index):
    """Dry speech. Past the two real voices come faster and slower versions of them."""
    folder = sorted((DEMO / "voices").iterdir())[index % 2]
    dry = np.concatenate([soundfile.read(path)[0] for path in sorted(folder.iterdir())])
    dry = np.roll(dry, -5 * RATE * (index // 2))
    return resample_poly(dry, 10, (10, 12, 8, 11)[index // 2]) / dry.std()


def response(angle, mics, seed):
    """A talker at that angle to a circle of 10 cm radius, with a short diffuse tail."""
    random, taps = np.random.default_rng([seed, int(angle)]), np.arange(1600)[:, None]
    delays = 20 + 4.7 * np.cos(np.radians(angle) - 2 * np.pi * np.arange(mics) / mics)
    tail = random.normal(0, 0.012, (len(taps), mics)) * np.exp(-taps / 250) * (taps > 60)
    return np.sinc(taps - delays) * (taps < 60) + tail


def scene(talkers=2, mics=2, seconds=2.5, angles=None, start=0.0, seed=0):
    """A mixture (samples, mics) and the talkers' images (samples, talkers, mics)."""
    angles = angles or ([30, 130] if talkers == 2 else np.arange(talkers) * 360 / talkers + 10)
    part = slice(int(start * RATE), int((start + seconds) * RATE))
    images = (
        np.stack(
            [
                fftconvolve(voice(n)[part, None], response(angle, mics, seed), axes=0)
                for n, angle in enumerate(angles)
            ],
            axis=1,
        )[: part.stop - part.start]
        * 0.05
    )
    noise = np.random.default_rng(seed).normal(0, 1e-4, (len(images), mics))
    return images.sum(axis=1) + noise, images


def gain(truth, estimates, mixture):
    """Mean SDR improvement in dB."""
    return ssbss.evaluate(truth, estimates, mixture).sdr_gain.mean()


def snr(truth, estimates):
    """The plain signal-to-error ratio in the better order: scale and delay both count."""
    errors = [((truth - each) ** 2).sum() for each in (estimates, estimates[:, ::-1])]
    return 10 * np.log10((truth**2).sum() / (np.float64(min(errors)) + 1e-200))


def hum(samples, rate, mains):
    """A buzz of unit level whose frequency wanders, (samples, 2)."""
    seconds = np.arange(samples)[:, None] / rate
    phase = 2 * np.pi * (mains + 0.04 * np.cos(seconds / 5)).cumsum(axis=0) / rate
    return sum(np.sin(order * phase + [order, 1]) / order for order in range(1, 16)) * [1.1, 0.8]
