#!/usr/bin/env python3
"""Synthesise six instruments as benchmark data: make_instruments.py OUT --rooms DIR [--seed N]

Writes random tunes to OUT/speech/test/INSTRUMENT and other tunes to OUT/speech/enrol/INSTRUMENT,
and links OUT/rooms to DIR: the layout that scenes.py takes as --data.
Needs numpy, scipy and soundfile.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile as sf
from numpy.random import Generator
from scipy.signal import butter, lfilter

RATE = 16_000
HIGHEST_HZ = 7_700
CLIP_SECONDS = 10
CLIPS = 4
FLOOR_DB = -55
RELEASE = 0.08
MAJOR = (0, 2, 4, 5, 7, 9, 11)

Note = Callable[[float, np.ndarray, Generator], np.ndarray]  # (hertz, times, rng) to samples


def noise(low: float, high: float, t: np.ndarray, rng: Generator) -> np.ndarray:
    band = lfilter(*butter(1, (low, high), "bandpass", fs=RATE), rng.standard_normal(len(t)))
    return band / band.std()


def harmonics(hertz: float) -> np.ndarray:
    return np.arange(1, int(HIGHEST_HZ / hertz) + 1)[:, None]


def resonances(hertz: np.ndarray, *peaks: tuple[float, float]) -> np.ndarray:
    """The gain of a body with the given (centre, width) peaks."""
    return 0.15 + sum(1 / (1 + ((hertz - centre) / width) ** 2) for centre, width in peaks)


def sustained(
    hertz: float, levels: np.ndarray, vibrato: float, t: np.ndarray, rng: Generator
) -> np.ndarray:
    """A unit-level tone from (harmonics, 1 or samples) levels, wavering as a player does."""
    knots = np.arange(0, t[-1] + 0.1, 0.05)
    drift, swell = (np.interp(t, knots, rng.standard_normal(len(knots))) for _ in range(2))
    wobble = vibrato * np.minimum(t / 0.2, 1) * np.sin(2 * np.pi * rng.uniform(5, 6.5) * t)
    phase = 2 * np.pi * hertz * np.cumsum(1 + wobble + 0.001 * drift) / RATE
    k = harmonics(hertz)
    tone = (levels * np.sin(k * phase + rng.uniform(0, 2 * np.pi, k.shape))).sum(axis=0)
    return tone / tone.std() * (1 + 0.06 * swell)


def piano(hertz: float, t: np.ndarray, rng: Generator) -> np.ndarray:
    k = harmonics(hertz)
    stretched = k * hertz * np.sqrt(1 + 4e-4 * k**2)
    levels = np.sin(np.pi * k / 8.3) / k**1.1 * (stretched < HIGHEST_HZ)
    # The two strings of a note are slightly out of tune, so they beat.
    strings = np.sin(2 * np.pi * stretched * t) + 0.6 * np.sin(2 * np.pi * 1.0008 * stretched * t)
    tone = (levels * strings * np.exp(-t * (1.5 + stretched / 800))).sum(axis=0)
    return (tone + 0.3 * noise(60, 1500, t, rng) * np.exp(-t / 0.02)) * np.minimum(t / 0.002, 1)


def guitar(hertz: float, t: np.ndarray, rng: Generator) -> np.ndarray:
    """Karplus-Strong: a burst circulates in a delay line that loses its treble."""
    delay = round(RATE / hertz)
    burst = lfilter([1], [1, -0.75], rng.standard_normal(delay))
    loop = np.concatenate([[1], np.zeros(delay - 2), -0.992 * np.array([0.04, 0.92, 0.04])])
    string = lfilter([1], loop, np.pad(burst - burst.mean(), (0, len(t) - delay)))
    return string / burst.std() + 0.3 * noise(80, 400, t, rng) * np.exp(-t / 0.03)


def violin(hertz: float, t: np.ndarray, rng: Generator) -> np.ndarray:
    k = harmonics(hertz)
    body = resonances(k * hertz, (280, 40), (480, 70), (1100, 200), (2600, 600))
    bow = noise(800, 5000, t, rng) * (0.04 + 0.15 * np.exp(-t / 0.05))
    return (sustained(hertz, body / k, 0.01, t, rng) + bow) * (1 - np.exp(-t / 0.05))


def clarinet(hertz: float, t: np.ndarray, rng: Generator) -> np.ndarray:
    k = harmonics(hertz)
    # A closed pipe weakens the even harmonics, but only below the tone holes' cut-off.
    levels = np.where((k % 2 == 0) & (k * hertz < 1500), 0.08, 1) / k
    tone = sustained(hertz, levels / (1 + (k * hertz / 3000) ** 3), 0.001, t, rng)
    return (tone + 0.04 * noise(600, 4000, t, rng)) * (1 - np.exp(-t / 0.025))


def trumpet(hertz: float, t: np.ndarray, rng: Generator) -> np.ndarray:
    k = harmonics(hertz)
    loudness = 1 - np.exp(-t / 0.03)
    # Brass grows brighter as it grows louder.
    levels = resonances(k * hertz, (1200, 700)) * np.exp(-k * hertz / (400 + 2200 * loudness))
    return (sustained(hertz, levels, 0.003, t, rng) + 0.02 * noise(500, 4000, t, rng)) * loudness


def tune(note: Note, lowest: int, voices: int, rng: Generator) -> np.ndarray:
    """Random walks over two octaves of a major scale that starts near MIDI note `lowest`."""
    scale = lowest + rng.integers(5) + np.concatenate([MAJOR, np.add(MAJOR, 12)])
    beat = 60 / rng.uniform(90, 140)
    audio = np.zeros((CLIP_SECONDS + 2) * RATE)
    for voice in range(voices):
        start, degree = 0, rng.integers(len(scale))
        while start < CLIP_SECONDS * RATE:
            seconds = beat * rng.choice([0.5, 0.5, 0.5, 1, 1, 2]) * rng.uniform(0.97, 1.03)
            degree = np.clip(degree + rng.choice([-3, -2, -1, -1, 1, 1, 2, 3]), 0, len(scale) - 1)
            hertz = 440 * 2 ** ((scale[degree] - 12 * voice - 69) / 12)
            t = np.arange(int((seconds + RELEASE) * RATE)) / RATE
            release = np.minimum((t[-1] - t) / RELEASE, 1) ** 2
            audio[start : start + len(t)] += rng.uniform(0.6, 1) * note(hertz, t, rng) * release
            start += int(seconds * RATE)
    return audio


def drums(rng: Generator) -> np.ndarray:
    """Kick, snare and hi-hat on a grid of sixteenths, most often on the usual beats."""
    t = np.arange(RATE) / RATE
    step = 15 / rng.uniform(90, 140)
    audio = np.zeros((CLIP_SECONDS + 2) * RATE)
    thump = np.sin(2 * np.pi * np.cumsum(55 + 90 * np.exp(-t / 0.03)) / RATE) * np.exp(-t / 0.09)
    shell = np.sin(2 * np.pi * np.outer([185, 330, 445], t)).mean(axis=0) * np.exp(-t / 0.06)
    metal = np.sin(2 * np.pi * np.outer(np.geomspace(3100, 7500, 23), t)).sum(axis=0) / 4
    for n in range(int(CLIP_SECONDS / step)):
        kick = thump + 0.25 * noise(200, 3000, t, rng) * np.exp(-t / 0.01)
        snare = shell + 0.45 * noise(400, 6000, t, rng) * np.exp(-t / 0.07)
        ring = rng.choice([0.03, 0.15], p=[0.85, 0.15])
        hat = 0.12 * (metal + noise(4000, 7600, t, rng)) * np.exp(-t / ring)
        start = int((n * step + rng.uniform(0, 0.008)) * RATE)
        for hit, usual in ((kick, n % 8 == 0), (snare, n % 8 == 4), (hat, n % 2 == 0)):
            if rng.random() < (0.95 if usual else 0.15):
                audio[start : start + RATE] += rng.uniform(0.6, 1) * hit
    return audio


INSTRUMENTS: dict[str, Callable[[Generator], np.ndarray]] = {
    "piano": lambda rng: tune(piano, 55, 2, rng),
    "guitar": lambda rng: tune(guitar, 52, 2, rng),
    "violin": lambda rng: tune(violin, 55, 1, rng),
    "clarinet": lambda rng: tune(clarinet, 50, 1, rng),
    "trumpet": lambda rng: tune(trumpet, 54, 1, rng),
    "drums": drums,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rooms", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not args.rooms.is_dir():
        parser.error(f"{args.rooms} is not a folder")
    rng = np.random.default_rng(args.seed)
    for name, play in INSTRUMENTS.items():
        for split in ("test", "enrol"):
            folder = args.out / "speech" / split / name
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(CLIPS):
                audio = play(rng)[: CLIP_SECONDS * RATE]
                audio += rng.standard_normal(len(audio)) * audio.std() * 10 ** (FLOOR_DB / 20)
                sf.write(folder / f"{number:02}.flac", 0.7 * audio / np.abs(audio).max(), RATE)
    if (link := args.out / "rooms").is_symlink():
        link.unlink()
    link.symlink_to(args.rooms.resolve())


if __name__ == "__main__":
    main()
