"""Separate long conversations, and measure whether each voice stays in one output.

SSBSS_DATA=DATA python tools/bench_conversations.py [--talkers 3] [--minutes 10]
SSBSS_DATA=DATA python tools/bench_conversations.py --speed --minutes 60

Talkers take turns, interrupt, hold forth, fall silent, and step about whether speaking or not.
Each has under two minutes of recorded speech, so passages recur, slightly faster or slower.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import soundfile
from fast_bss_eval.numpy import si_sdr
from scipy.optimize import linear_sum_assignment
from scipy.signal import fftconvolve, resample_poly

import ssbss
from bench_build import command
from ssdb import Framing

RATE = 16_000
ROOMS = {"small": (1, 2, 0), "head": (0, 1), "lab": (0, 1, 2)}
"""The microphones, of which as many are used as there are talkers."""
WOMEN = "121", "237", "1221", "1284", "1580", "1995", "2094", "2961"
MEN = "260", "672", "908", "1089", "1188", "1320", "2300", "2830"
DEGREES_APART = 40
DEGREES_A_STEP = 30
SECONDS_A_STEP = 30
"""For each talker, on average."""
NOISE_DB = -40


@dataclass(frozen=True)
class Conversation:
    mixture: np.ndarray
    """(mics, samples)."""
    references: np.ndarray
    """(talkers, samples), at the first microphone."""


def turns(talkers: int, seconds: float, rng: np.random.Generator) -> Iterator[tuple[int, int, int]]:
    """Who speaks, from which sample to which."""
    now, who, busy = 0.5, 0, np.zeros(talkers)

    def turn(talker: int, start: float, length: float) -> tuple[int, int, int]:
        start = max(start, busy[talker])
        busy[talker] = start + length
        return talker, int(start * RATE), int(busy[talker] * RATE)

    while now < seconds:
        is_monologue = rng.random() < 0.1
        length = rng.uniform(20, 60) if is_monologue else np.exp(rng.uniform(0, 2.5))
        yield turn(who, now, length)
        end = busy[who]
        if length > 5 and rng.random() < 0.3:  # A listener puts in a word.
            listener = (who + rng.integers(1, talkers)) % talkers
            yield turn(listener, end - rng.uniform(3, length), rng.uniform(0.5, 1.5))
        gaps = -rng.uniform(0, min(length, 4)), rng.uniform(0.1, 1), rng.uniform(3, 25)
        now = end + rng.choice(gaps, p=[0.35, 0.58, 0.07])
        who = (who + rng.integers(1, talkers)) % talkers


def walks(
    angles: np.ndarray, talkers: int, seconds: float, rng: np.random.Generator
) -> tuple[list[int], np.ndarray]:
    """The samples at which somebody steps, and everybody's angle from each, (steps, talkers)."""

    def are_apart(places: np.ndarray) -> bool:
        return np.diff(np.sort(places)).min() >= DEGREES_APART

    while not are_apart(places := rng.choice(angles, talkers)):
        pass
    starts, stops, now = [0], [places], 0.0
    while (now := now + rng.exponential(SECONDS_A_STEP / talkers)) < seconds:
        places, who = stops[-1].copy(), rng.integers(talkers)
        step = abs(angles - places[who])
        places[who] = rng.choice(angles[(step > 0) & (step <= DEGREES_A_STEP)])
        if are_apart(places):
            starts.append(int(now * RATE))
            stops.append(places)
    return starts, np.array(stops)


def passage(speech: np.ndarray, samples: int, rng: np.random.Generator) -> np.ndarray:
    """From anywhere in a talker's speech, within 2% of its speed and 2.5 dB of unit level."""
    taken = speech.take(rng.integers(len(speech)) + np.arange(int(1.03 * samples)), mode="wrap")
    fade = np.minimum(np.minimum(np.arange(samples), np.arange(samples)[::-1]) / 320, 1)
    level = 10 ** (rng.uniform(-2.5, 2.5) / 20) / speech.std()
    return resample_poly(taken, rng.integers(98, 103), 100)[:samples] * fade * level


def converse(
    data: Path, room: str, names: list[str], seconds: int, rng: np.random.Generator, moving: bool
) -> Conversation:
    count, samples = len(names), seconds * RATE
    responses = {
        int(file.stem): soundfile.read(file, dtype="float32")[0].T[list(ROOMS[room][:count])]
        for file in sorted((data / "rooms" / room).glob("*.wav"))
    }
    files = [sorted((data / "speech").glob(f"[et]*/{name}/*.flac")) for name in names]
    speech = [np.concatenate([soundfile.read(file)[0] for file in own]) for own in files]
    dry = np.zeros((count, samples), np.float32)
    for who, start, stop in turns(count, seconds, rng):
        part = dry[who, start:stop]
        part += passage(speech[who], stop - start, rng)[: len(part)]
    starts, places = walks(np.array(list(responses)), count, seconds if moving else 0, rng)
    images = np.zeros((count, count, samples), np.float32)
    for (start, stop), angles in zip(pairwise([*starts, samples]), places, strict=True):
        for who, angle in enumerate(angles):
            wet = fftconvolve(dry[who, None, start:stop], responses[angle], axes=1)
            images[who, :, start : start + wet.shape[1]] += wet[:, : samples - start]
    images *= 0.03 / images.std()
    mixture = images.sum(axis=0)
    mixture += rng.standard_normal(mixture.shape, np.float32) * (0.03 * 10 ** (NOISE_DB / 20))
    return Conversation(mixture, images[:, 0].copy())


def conversations(
    data: Path, talkers: int, seconds: int, seed: int, moving: bool = True
) -> Iterator[tuple[str, Conversation]]:
    """In each room with enough microphones: women, men, and both."""
    for number, room in enumerate(ROOMS):
        for kind in range(3 * (len(ROOMS[room]) >= talkers)):
            rng = np.random.default_rng([seed, number, kind])
            women, men = rng.permutation(WOMEN).tolist(), rng.permutation(MEN).tolist()
            names = (women, men, [women[0], *men])[kind][:talkers]
            title = f"{room} {('women', 'men', 'mixed')[kind]}"
            yield title, converse(data, room, names, seconds, rng, moving)


def landed(references: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The energy of each talker that lands in each output, (talkers, outputs).

    In blocks of 0.5 s by 250 Hz, each output is fitted as a mix of the references. A talker's
    energy in a block is divided among the outputs as the energies of those fits are, so that
    turning misplaced speech down does not hide it.
    """
    framing, count, total = Framing(RATE, 512, 256), len(references), 0.0
    for start in range(0, references.shape[1], 20 * RATE):
        both = np.concatenate(
            [each[:, start : start + 20 * RATE] for each in (references, outputs)]
        )
        spectra = framing.analyse(both)[..., 1:].astype(np.complex128)
        spectra = np.pad(spectra, [(0, 0), (0, -spectra.shape[1] % 32), (0, 0)])
        blocks = spectra.reshape(len(both), -1, 32, 32, 8).transpose(1, 3, 0, 2, 4)
        blocks = blocks.reshape(-1, len(both), 32 * 8)
        products = blocks[:, :count].conj() @ blocks.swapaxes(1, 2)
        gram = products[..., :count] + 1e-12 * np.eye(count)
        gains = abs(np.linalg.solve(gram, products[..., count:])) ** 2 + 1e-12
        total += np.einsum("bii,bio->io", gram.real, gains / gains.sum(axis=-1, keepdims=True))
    return np.asarray(total)


def shares(references: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Of each talker's speech, how much is in their output. No two may claim the same one."""
    table = landed(references, outputs)
    table /= table.sum(axis=1, keepdims=True)
    return table[linear_sum_assignment(table, maximize=True)]


def improvement(conversation: Conversation, outputs: np.ndarray) -> float:
    """In scale-invariant SDR over the whole: BSS Eval's filters would take gigabytes to fit."""
    truth = conversation.references.astype(np.float64)
    unmixed = conversation.mixture[[0] * len(truth)]
    after, before = (si_sdr(truth, each.astype(np.float64)).mean() for each in (outputs, unmixed))
    return after - before


def speed(data: Path, minutes: int, seed: int) -> None:
    """Time the command on a stereo file at 48 kHz, which is written a minute at a time."""
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "conversation.wav")
        with soundfile.SoundFile(path, "w", 3 * RATE, 2, "PCM_24") as file:
            for _ in range(minutes):
                mixture = converse(data, "head", [WOMEN[0], MEN[0]], 60, rng, True).mixture
                file.write(resample_poly(mixture.T, 3, 1))
        seconds, peak = command("separate", path, "-o", Path(folder, "out"))
    click.echo(f"{minutes} min at 48 kHz: {60 * minutes / seconds:.1f}x real time in {peak:.0f} MB")


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), envvar="SSBSS_DATA", required=True)
@click.option("--minutes", type=click.IntRange(1), default=10, show_default=True)
@click.option("--talkers", type=click.IntRange(2, 3), default=2, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--still", is_flag=True, help="Nobody moves.")
@click.option("--speed", "timed", is_flag=True, help="Report the command's speed and memory.")
def main(data: Path, minutes: int, talkers: int, seed: int, still: bool, timed: bool) -> None:
    if timed:
        speed(data, minutes, seed)
        return
    separator, every = ssbss.Separator(sources=talkers), []
    for title, each in conversations(data, talkers, 60 * minutes, seed, not still):
        outputs = separator.separate(each.mixture.T, RATE).sources
        every.append(100 * shares(each.references, outputs.T))
        gain = improvement(each, outputs.T)
        listed = "  ".join(f"{share:5.1f}%" for share in every[-1])
        click.echo(f"{title:12}  in one output {listed}  SI-SDR improvement {gain:5.1f} dB")
    click.echo(f"mean {np.mean(every):.1f}%, least {np.min(every):.1f}%")


if __name__ == "__main__":
    main()
