"""Render the benchmark meetings, which are the same on every machine for a given seed.

\b
    SSBSS_DATA=DATA python tools/meetings.py OUT [--seed N] [--seconds S] [--only SCENE]...

For each case NN of a scene, writes under OUT/SCENE/

\b
    mix/NN.wav      the microphones (phones: a folder NN/ with a file for each device)
    synced/NN.wav   for phones, the same microphones on one clock
    turns/NN.rttm   who speaks when; talker K is named K-SPEAKER
    dry/NN-K.flac   what talker K said
    ref/NN-K.flac   talker K at the first microphone (podcast: their own; phones, lapels: each)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy.ndimage import binary_closing, find_objects, label
from scipy.signal import lfilter, oaconvolve

from scenes import FOLDER, RATE, data_option

SECONDS = 90
LEAST_SPEECH = 4 * RATE
"""Everybody says at least this much."""
LEAST_DEGREES_APART = 30
NOISE_PLACES = 8
MEASURED = "head", "lab"

Responses = list[np.ndarray]
"""Each (taps, microphones)."""
Phrases = Iterator[tuple[np.ndarray, Path]]


@dataclass(frozen=True)
class Scene:
    array: str
    """A measured room, or a layout in a simulated one."""
    mics: int
    """0 for one to a talker."""
    talkers: tuple[int, ...]
    """One case for each."""
    rt60: float = 0.4
    snr_db: float = 25
    babble: bool = False
    """The noise is chatter rather than ventilation."""
    moves: bool = False
    """At half time the first talker takes an empty seat, and the second takes theirs."""
    sway: float = 0.025
    """Metres between the postures, of which each turn is spoken in one."""
    postures: int = 3


# A scene's place here picks its random numbers: add new ones at the end.
SCENES = {
    "table": Scene("ring", 7, (2, 4, 6, 8)),
    "recorder": Scene("pair", 2, (1, 2, 3, 4, 5)),
    "ears": Scene("head", 2, (1, 2, 3, 4)),
    "lab": Scene("lab", 4, (2, 3, 4, 5)),
    "cafe": Scene("ring", 4, (1, 2, 3, 4), rt60=0.6, snr_db=8, babble=True),
    "podcast": Scene("close", 0, (2, 3, 4)),
    "phones": Scene("spread", 4, (2, 3, 5)),
    "seats": Scene("ring", 4, (2, 3, 4), moves=True),
    "lapels": Scene("worn", 0, (2, 2, 3), rt60=0.5, sway=0.06, postures=8),
}


@dataclass(frozen=True)
class Case:
    """One rendered meeting, on disk."""

    scene: Scene
    folder: Path
    name: str

    @property
    def rttm(self) -> Path:
        return self.folder / "turns" / f"{self.name}.rttm"

    @property
    def mix(self) -> Path:
        """All the microphones, on one clock."""
        return self.folder / ("synced" if self.devices else "mix") / f"{self.name}.wav"

    @property
    def devices(self) -> Path | None:
        """The folder with a file for each, if they have clocks of their own."""
        return self.folder / "mix" / self.name if self.scene.array == "spread" else None

    def truth(self, talker: int, kind: str = "ref") -> Path:
        return self.folder / kind / f"{self.name}-{talker + 1}.flac"

    def turns(self) -> list[list[slice]]:
        """Each talker's, in samples."""
        turns: dict[int, list[slice]] = {}
        for fields in map(str.split, self.rttm.read_text().splitlines()):
            start, length, talker = float(fields[3]), float(fields[4]), fields[7].split("-")[0]
            span = slice(round(start * RATE), round((start + length) * RATE))
            turns.setdefault(int(talker), []).append(span)
        return [turns[talker] for talker in sorted(turns)]


class Turn(NamedTuple):
    talker: int
    start: int
    speech: np.ndarray
    file: Path


def rendered(
    name: str, data: Path, out: Path, seed: int, seconds: int, most: int | None = None
) -> Iterator[Case]:
    """A scene's cases, or the first `most`. Those that are already in `out` are left alone."""
    scene = SCENES[name]
    if scene.array in MEASURED and not any((data / "rooms" / scene.array).glob("*.wav")):
        click.echo(f"skipping {name}: {data} has no room {scene.array}", err=True)
        return
    for number, talkers in enumerate(scene.talkers[:most]):
        case = Case(scene, out / name, f"{number:02}")
        if not case.rttm.exists():
            render(case, talkers, seconds * RATE, data, _generator(seed, name, number))
        yield case


def used(name: str, data: Path, seed: int, seconds: int, number: int) -> set[Path]:
    """The files of speech that are heard in one of a scene's cases."""
    talkers, rng = SCENES[name].talkers[number], _generator(seed, name, number)
    return {turn.file for turn in _script(talkers, seconds * RATE, data, rng)[1]}


def _generator(seed: int, name: str, number: int) -> Generator:
    return np.random.default_rng([seed, list(SCENES).index(name), number])


def _phrases(files: Sequence[Path], rng: Generator) -> Phrases:
    """Runs of speech between pauses, from half a second to eight, at unit level."""
    for path in cycle(files):
        speech = soundfile.read(path)[0]
        level = np.pad(speech[: len(speech) // 160 * 160].reshape(-1, 160).std(axis=1), 30)
        spoken = binary_closing(level > 0.15 * speech.std(), np.ones(rng.integers(12, 30)))[30:-30]
        for (run,) in find_objects(label(spoken)[0]):
            phrase = speech[max(run.start - 3, 0) * 160 : (run.stop + 3) * 160][: 8 * RATE]
            if len(phrase) >= RATE // 2 and phrase.std() > 0.3 * speech.std():
                ramp = np.minimum(np.arange(len(phrase)) / 160, 1)
                yield phrase / speech.std() * ramp * ramp[::-1], path


def _converse(voices: Sequence[Phrases], length: int, rng: Generator) -> list[Turn]:
    """Turns with gaps, interruptions and asides. Some talk far more than others."""
    share = rng.uniform(1, 4, len(voices))
    turns, free, floor, last = [], np.zeros(len(voices), int), RATE, -1
    while True:
        odds = share * np.where(np.arange(len(voices)) == last, 0.5, 1)
        who = rng.choice(len(voices), p=odds / odds.sum())
        gap = rng.uniform(0.1, 1.2) if rng.random() < 0.45 else -rng.uniform(0.3, 2.5)
        start = max(floor + int(gap * RATE), free[who] + RATE // 3)
        speech, file = next(voices[who])
        if start + len(speech) > length - RATE:
            return turns
        turns.append(Turn(int(who), start, speech, file))
        free[who] = start + len(speech)
        floor, last = max(floor, free[who]), who


def _measured(
    scene: Scene, data: Path, places: int, rng: Generator
) -> tuple[list[Responses], Responses]:
    """The responses from each seat's postures, and those from the noise."""
    files = sorted((data / "rooms" / scene.array).glob("*.wav"))
    responses = [soundfile.read(file)[0][:, : scene.mics] for file in files]
    while True:
        seats = rng.choice(len(files), places, replace=False)
        if np.all(np.diff(sorted(int(files[seat].stem) for seat in seats)) >= LEAST_DEGREES_APART):
            step = -(-len(files) // NOISE_PLACES)
            return [[responses[seat]] for seat in seats], responses[::step]


def _simulated(scene: Scene, places: int, rng: Generator) -> tuple[list[Responses], Responses]:
    """The same for people round a table in a room of random size."""
    import pyroomacoustics as pra

    size = rng.uniform([5, 4.5, 2.6], [7.5, 6, 3.2])
    table = np.r_[size[:2] / 2 + rng.uniform(-0.3, 0.3, 2), 0.8]

    def around(
        angles: np.ndarray, radius: np.ndarray | float, height: np.ndarray | float = 0
    ) -> np.ndarray:
        flat = np.c_[np.cos(angles), np.sin(angles)] * np.reshape(radius, (-1, 1))
        return table + np.c_[flat, np.broadcast_to(height, len(flat))]

    arc = np.pi if scene.array == "pair" else 2 * np.pi  # A recorder faces the people.
    angles = (np.arange(places) + rng.uniform(0.25, 0.75, places)) * arc / places
    radius = rng.uniform(0.8, 1.6, places) / (2 if scene.array == "worn" else 1)
    seats = around(angles, radius, rng.uniform(0.3, 0.5, places))
    evenly, inwards = np.arange(scene.mics) * 2 * np.pi / max(scene.mics, 1), table - seats
    mics = {
        "ring": lambda: around(evenly, 0.043),
        "pair": lambda: around(evenly, 0.07),
        "spread": lambda: around(evenly + rng.uniform(0, 1, 4), rng.uniform(0.3, 0.7, 4)),
        "close": lambda: seats + 0.3 * inwards / np.linalg.norm(inwards, axis=1)[:, None],
        "worn": lambda: seats - [0, 0, 0.45],
    }[scene.array]()
    absorption, order = pra.inverse_sabine(scene.rt60, size)

    def hear(place: np.ndarray) -> np.ndarray:
        room = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 50))
        room.add_source(place).add_microphone_array(mics.T).compute_rir()
        taps = min(len(each[0]) for each in room.rir)
        return np.array([each[0][:taps] for each in room.rir]).T

    voices = [
        [hear(seat + rng.normal(0, scene.sway, 3)) for _ in range(scene.postures)] for seat in seats
    ]
    shape = NOISE_PLACES, 3
    walls = rng.choice([0.08, 0.92], shape) + rng.uniform(-0.05, 0.05, shape)
    return voices, [hear(place * size) for place in walls]


def _background(scene: Scene, data: Path, length: int, rng: Generator) -> np.ndarray:
    """What one noise source plays, (samples, 1): ventilation, or five people chatting."""
    if not scene.babble:
        return lfilter([1], [1, -0.95], rng.standard_normal(length))[:, None]
    pool = sorted((data / "speech" / "pool").rglob("*.flac"))
    chosen = rng.choice(len(pool), 5 * (length // (8 * RATE) + 2))
    clips = [soundfile.read(pool[index])[0] for index in chosen]
    return np.resize(np.concatenate([each / each.std() for each in clips]), (5, length, 1)).sum(0)


def _write(path: Path, audio: np.ndarray, rate: int = RATE, subtype: str = "PCM_16") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, subtype)


def _write_devices(folder: Path, mix: np.ndarray, rng: Generator) -> None:
    """Each device starts at another time, with its own clock, rate and gain."""
    _write(folder / "phone1.wav", mix[:, 0])
    for number, mic in enumerate(mix.T[1:], 2):
        rate, late = rng.choice([16_000, 44_100, 48_000]), int(rng.uniform(-8, 0.8) * RATE)
        own = mic[late:] if late > 0 else np.r_[np.resize(mic[: RATE // 2], -late), mic]
        own = soxr.resample(own, RATE, rate * (1 + rng.uniform(-80e-6, 80e-6)), "VHQ")
        _write(folder / f"phone{number}.wav", own * 10 ** rng.uniform(-0.5, 0), rate)


def _script(talkers: int, length: int, data: Path, rng: Generator) -> tuple[np.ndarray, list[Turn]]:
    """Who is there, and what they say."""
    speech = data / "speech"
    people = rng.choice(sorted(each.name for each in (speech / "test").iterdir()), talkers, False)
    voices = [
        _phrases(
            [f for part in ("test", "enrol") for f in sorted(speech.glob(f"{part}/{p}/*"))], rng
        )
        for p in people
    ]
    turns: list[Turn] = []
    while any(
        sum(len(turn.speech) for turn in turns if turn.talker == talker) < LEAST_SPEECH
        for talker in range(talkers)
    ):
        turns = _converse(voices, length, rng)
    return people, turns


def render(case: Case, talkers: int, length: int, data: Path, rng: Generator) -> None:
    scene, (people, turns) = case.scene, _script(talkers, length, data, rng)
    places, is_measured = talkers + scene.moves, scene.array in MEASURED
    seats, noises = (
        _measured(scene, data, places, rng) if is_measured else _simulated(scene, places, rng)
    )

    dry, images = np.zeros((talkers, length)), np.zeros((talkers, length, noises[0].shape[1]))
    levels = 10 ** rng.uniform(-0.2, 0.2, talkers)
    for who, start, said, _ in turns:
        postures = seats[who - (scene.moves and who < 2 and start > length // 2)]
        wet = oaconvolve(said[:, None], postures[rng.integers(len(postures))], axes=0)
        dry[who, start : start + len(said)] = said
        images[who, start : start + len(wet)] += levels[who] * wet[: length - start]
    if scene.array == "worn":  # A radio link lags, and by more once it has reconnected.
        for part, lag in zip(np.array_split(images, 2, axis=1), (80, 144), strict=True):
            part[..., 1] = np.roll(part[..., 1], lag, axis=1)
    noise = sum(
        oaconvolve(_background(scene, data, length, rng), each, axes=0)[:length] for each in noises
    )
    mix = images.sum(axis=0)
    mix += noise / noise.std() * mix.std() * 10 ** (-scene.snr_db / 20)
    mix += rng.standard_normal(mix.shape) * mix.std() * 10 ** (-45 / 20)
    gain = 0.7 / abs(mix).max()

    _write(case.mix, gain * mix)
    if case.devices:
        _write_devices(case.devices, gain * mix, rng)
    for talker, image in enumerate(images):
        mic = {"close": talker, "spread": slice(None), "worn": slice(None)}.get(scene.array, 0)
        _write(case.truth(talker), gain * image[:, mic], subtype="PCM_24")
        _write(case.truth(talker, "dry"), dry[talker] / abs(dry).max())
    # The turns come last, since they mark a case as whole.
    case.rttm.parent.mkdir(exist_ok=True)
    case.rttm.write_text(
        "".join(
            f"SPEAKER {case.name} 1 {start / RATE:.3f} {len(said) / RATE:.3f} <NA> <NA> "
            f"{who + 1}-{people[who]} <NA> <NA>\n"
            for who, start, said, _ in turns
        )
    )


only_option = click.option(
    "--only", type=click.Choice(list(SCENES)), multiple=True, help="A scene; by default, all."
)
seconds_option = click.option(
    "--seconds", type=click.IntRange(60), default=SECONDS, show_default=True
)


@click.command(help=__doc__)
@click.argument("out", type=FOLDER)
@data_option
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@seconds_option
@only_option
def main(out: Path, data: Path, seed: int, seconds: int, only: tuple[str, ...]) -> None:
    for name in only or SCENES:
        for case in rendered(name, data, out, seed, seconds):
            click.echo(case.devices or case.mix)


if __name__ == "__main__":
    main()
