"""Fit the voice model, which links pieces of speech and names tracks, in simulated rooms.

SSBSS_DATA=DATA python tools/build_voice_model.py
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from scipy import fft, linalg
from scipy.sparse.linalg import svds
from scipy.special import softmax

from build_speech_database import CREDIT
from ssbss.talkers import timbre, voice
from ssbss.talkers.timbre import EDGES, FOCUS, REACHES, SPACING, TABLE, Model, unit
from ssbss.talkers.voice import TRAITS
from ssdb import Framing
from ssdb.centroids import kmeans
from ssdb.framing import power

FRAMING = Framing(16_000, 1024, 512)
SECONDS = FRAMING.hop / FRAMING.rate
SPEEDS = (0.9, 0.95, 1.0, 1.05, 1.1)
"""A voice played faster or slower counts as another person's."""
PLACES = 3
TAPS = 8000
PLACE_DB = 1.5
"""How much the way that a talker faces colours their voice."""
MICROPHONE_DB = 4.0
PIECES = 4
"""A clip is cut into so many to see how the traits vary with what is said."""
TYPICAL = 0.8
"""The seconds of speech for which the traits are chosen."""
COLOURED = 8
"""How many traits may depend on the microphone."""
SHUNNED = 10
"""How much more than other variance the rest avoid it."""
SHARED = 0.3
"""The room and the noise are common to a recording: their variance, relative to people's."""

RIDGE = 0.5
"""How much variance is added to each direction, relative to that of the words."""
SOUNDS = (24, 64, 160)
"""At each reach."""
KINDS = 16
ROOMS = 40
"""Directions in which a print is turned down."""
BYTES = ("rooms", "strangers")


class Clip(NamedTuple):
    """Frames, or the centroids of clean speech."""

    levels: np.ndarray
    pitch: np.ndarray
    seconds: np.ndarray

    @classmethod
    def of(cls, power: np.ndarray) -> "Clip":
        levels, pitch = timbre.measure(power.astype(np.float32), SPACING)
        seconds = timbre.speaking(levels) * np.float32(SECONDS)
        return cls(levels, pitch, seconds + np.float32(1e-5))  # Babble may drown a whole clip.

    @classmethod
    def enrolled(cls, dry: np.ndarray) -> "Clip":
        frames = power(Framing().analyse(dry))[2:-2]
        centroids, counts = kmeans(frames[frames.any(axis=1)], 128)
        levels, pitch = voice.measure_centroids(centroids, Framing())
        return cls(levels, pitch, np.float32(SECONDS * counts))

    def coloured(self, gains: np.ndarray) -> "Clip":
        return self._replace(levels=self.levels + np.log(gains, dtype=np.float32))

    def summed(self, model: Model, pieces: int = 1) -> np.ndarray:
        """(pieces, sounds, 1 + departures)."""
        described = timbre.described(*self, np.ones_like(self.levels), model)
        parts = (np.array_split(each, pieces) for each in described)
        return np.array([*map(voice.summed, *parts)])


def room(random: np.random.Generator) -> np.ndarray:
    """Responses (microphones, taps): the direct sound, early reflections and a diffuse tail."""
    microphones, seconds = random.choice([1, 2, 2, 3]), np.arange(TAPS) / FRAMING.rate
    metres, rt60 = random.uniform(0.4, 1.6), random.uniform(0.25, 0.65)
    tail = random.normal(size=(microphones, TAPS)) * 10 ** (-3 * seconds / rt60)
    tail *= seconds > 0.008
    responses = tail / np.linalg.norm(tail, axis=1, keepdims=True) * metres * rt60**0.5 * 1.6
    responses[:, 0] = 1
    for detour in random.uniform(0.4, 5, 6):
        taps = round(detour / 343 * FRAMING.rate) + random.integers(-3, 4, microphones)
        responses[np.arange(microphones), taps] += 0.8 * metres / (metres + detour)
    return responses.astype(np.float32)


def heard(dry: np.ndarray, babble: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Power (frames, bins) in a new room, with ventilation or noise shaped like speech."""
    size = fft.next_fast_len(len(dry) + TAPS, real=True)
    wet = fft.irfft(fft.rfft(dry, size) * fft.rfft(room(random), size), size)[:, : len(dry)]
    spectra = FRAMING.analyse(wet / wet.std())
    air = 1 / (1 + (np.arange(FRAMING.bins) / 8) ** 2) + 10 ** random.uniform(-3.5, -2)
    noise, snr = air, random.uniform(18, 35)
    if random.random() < 0.15:
        noise, snr = babble, random.uniform(6, 18)
    noise = noise / noise.mean() * np.mean(abs(spectra) ** 2) * 10 ** (-snr / 10)
    hiss = random.standard_normal((*spectra.shape, 2), np.float32).view(np.complex64)[..., 0]
    return np.mean(abs(spectra + hiss * np.sqrt(noise / 2, dtype=np.float32)) ** 2, axis=0)


def recordings(pool: Path, random: np.random.Generator) -> Iterator[list[Clip]]:
    """Every person as enrolled, and then from each of `PLACES` places."""
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted(pool.glob("*.flac"))]
    spectra = (FRAMING.analyse(clip / clip.std()) for clip in clips[:40])
    babble = np.mean([np.mean(abs(each) ** 2, axis=0) for each in spectra], axis=0)
    for clip in clips:
        for speed in SPEEDS:
            dry = soxr.resample(clip, FRAMING.rate * speed, FRAMING.rate)
            placed = [Clip.of(heard(dry, babble, random)) for _ in range(PLACES)]
            yield [Clip.enrolled(dry), *placed]


def background(clips: list[Clip], reach: int, count: int, random: np.random.Generator) -> Model:
    """The sounds, by soft k-means on the sphere. The rest of the model is left empty."""
    usual = np.mean([np.average(c.levels[:, :reach], 0, c.seconds) for c in clips], axis=0)
    shapes, frames = [], []
    for clip in clips:
        levels = timbre.centred(clip.levels[:, :reach], clip.seconds, usual)
        taken = np.flatnonzero(clip.seconds > SECONDS / 2)[::3]
        shapes.append(timbre.shapes_of(levels, clip.seconds)[taken])
        frames.append(np.hstack([levels - levels.mean(axis=1, keepdims=True), clip.pitch])[taken])
    shapes, frames = np.concatenate(shapes), np.concatenate(frames)
    centres = shapes[random.choice(len(shapes), count)]
    for _ in range(12):
        centres = unit(softmax(30 * shapes @ centres.T, axis=1).T @ shapes)
    shares = softmax(FOCUS * shapes @ centres.T, axis=1)
    sounds, common = shares.T @ frames / shares.sum(axis=0)[:, None], shares.mean(axis=0)
    # The first kind is all sounds, and the others are the broadest contrasts among them.
    kinds = np.linalg.eigh(scatter(shares / np.sqrt(common)))[1][:, : -KINDS - 1 : -1].T
    kinds = (kinds / np.sqrt(common)).astype(np.float32)
    return Model(usual, centres, sounds, common, kinds, *[np.empty(0)] * 8)


def colouring(decibels: float, random: np.random.Generator) -> np.ndarray:
    """A smooth gain for each band."""
    orders, pitches = np.arange(1, 9), np.log(EDGES[1:-1] + 1000)
    centres = np.pi * (pitches - pitches[0]) / np.ptp(pitches)
    level = random.normal(0, decibels / orders**0.7) @ np.cos(np.outer(orders, centres))
    return 10 ** (level / 10)


def microphone(random: np.random.Generator) -> np.ndarray:
    """Colouring and a cut of the lowest bands."""
    return colouring(MICROPHONE_DB, random) / (1 + (random.uniform(20, 300) / EDGES[1:-1]) ** 4)


def with_traits(model: Model, measured: list[Clip], random: np.random.Generator) -> Model:
    """Discriminant analysis, with the variance split into recording, person, place and words."""

    def summed(clips: list[Clip]) -> tuple[np.ndarray, np.ndarray]:
        """The sums of each (clip, piece) by kind of sound, and its seconds."""
        sums = np.array([each.summed(model, PIECES) for each in clips])
        seconds = sums[..., 0].sum(axis=-1, keepdims=True) + 1e-6
        return (model.kinds @ sums).reshape(len(clips), PIECES, -1).astype(float), seconds

    clips = [each.coloured(colouring(PLACE_DB, random)) for each in measured]
    coloured = [each.coloured(microphone(random)) for each in clips]
    sums, seconds = summed(clips)
    means = sums.sum(axis=1) / seconds.sum(axis=1)
    words = scatter((sums - seconds * means[:, None]) / np.sqrt(seconds)) * PIECES / (PIECES - 1)
    shifts = summed(coloured)[0].sum(axis=1) / seconds.sum(axis=1) - means
    recording = scatter(shifts)
    means = means.reshape(-1, PLACES, means.shape[-1])
    people, mean = means.mean(axis=1), means.mean(axis=(0, 1))
    place = scatter(means - people[:, None]) * PLACES / (PLACES - 1)
    person = scatter(people - mean) - place / PLACES - words / seconds.sum(axis=1).mean()

    # A few hundred people cannot vouch for the directions in which little varies.
    units = np.diag(words)
    words += RIDGE * np.diag(units + units.mean()) / 2

    # Traits are scored one by one, so the microphone's colouring is kept to a few of them.
    within = place + words / TYPICAL
    steady = discriminants(person, within + SHUNNED * recording, TRAITS - COLOURED)
    rest = linalg.null_space(steady.T @ within)
    rest = rest @ discriminants(rest.T @ person @ rest, rest.T @ within @ rest, COLOURED)
    projection = np.hstack([steady, rest])
    projection /= np.sqrt(np.diag(projection.T @ words @ projection))
    projection = projection.astype(np.float16)
    parts = (recording + SHARED * person, person, place)
    recording, person, place = (np.diag(projection.T @ each @ projection) for each in parts)
    return model._replace(
        projection=projection,
        mean=mean @ projection,
        recording=recording,
        person=person,
        place=place,
    )


def with_prints(model: Model, people: list[list[Clip]]) -> Model:
    """The directions in which one person's prints differ most, and those of the real people."""
    rough = np.array([[voice.rough_print(c.summed(model)[0], model) for c in p] for p in people])
    # Enrolment counts as much as all the places together.
    moves = (rough - (rough[:, :1] + rough[:, 1:].mean(axis=1, keepdims=True)) / 2).reshape(
        -1, rough.shape[-1]
    )
    _, sizes, directions = svds(moves, ROOMS + 1, random_state=0)
    rooms = directions[1:] * np.sqrt(1 - sizes[0] / sizes[1:, None])
    model = model._replace(centre=rough.mean(axis=(0, 1)), rooms=rooms)
    real = rough[SPEEDS.index(1) :: len(SPEEDS), 0]
    return model._replace(strangers=voice.print_of(real, model))


def discriminants(between: np.ndarray, within: np.ndarray, count: int) -> np.ndarray:
    return linalg.eigh(between, within)[1][:, -count:]


def scatter(rows: np.ndarray) -> np.ndarray:
    rows = rows.reshape(-1, rows.shape[-1])
    return rows.T @ rows / len(rows)


def fitted(people: list[list[Clip]], random: np.random.Generator) -> dict[str, np.ndarray]:
    table, clips = {}, [clip for person in people for clip in person]
    placed = [clip for person in people for clip in person[1:]]
    for reach, sounds in zip(REACHES, SOUNDS, strict=True):
        model = background(clips[::5], reach, sounds, random)
        model = with_prints(with_traits(model, placed, random), people)
        for name, values in model._asdict().items():
            if name in BYTES:
                steps = table[f"{name}{reach}-steps"] = abs(values).max(1, keepdims=True) / 63
                values = np.round(values / steps).astype(np.int8)
            table[f"{name}{reach}"] = values
    return table


def main() -> None:
    pool, random = Path(os.environ["SSBSS_DATA"]) / "speech" / "pool", np.random.default_rng(0)
    people = list(recordings(pool, random))
    np.savez_compressed(TABLE, **fitted(people, random), credit=CREDIT)
    print(f"{TABLE}: {len(people)} voices")


if __name__ == "__main__":
    main()
