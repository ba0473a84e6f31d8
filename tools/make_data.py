"""Make the data folder of the benchmarks from LibriSpeech.

\b
    python tools/make_data.py LIBRISPEECH OUT
    export SSBSS_DATA=OUT

LIBRISPEECH holds the folders test-clean and train-clean-100 (https://www.openslr.org/12).

\b
    speech/test/SPEAKER    three clips of 8 s from each of 16 speakers: the talkers of the scenes
    speech/enrol/SPEAKER   60 s of their other utterances: the paper's open database
    speech/pool            up to 10 s from each training speaker: the built-in database
    rooms/small            a simulated room, RT60 0.2 s, four microphones in a line 5 cm apart

The documented figures come from the same room, speakers and test utterances, but from a partial
copy of LibriSpeech, with other choices for enrol and 223 speakers in pool. Expect figures that
are close to them, not identical.

Two rooms are measured, and scenes in a room that is absent are skipped. To add one, write a
16 kHz WAV file per talker position, with a channel per microphone, named by the angle in degrees
from one side (000.wav) to the other (180.wav):

\b
    rooms/head   Room A of RealRoomBRIRs (Institute of Sound Recording, University of Surrey,
                 MIT licence): two ears, every 10 degrees
    rooms/lab    R3VIVAL (Meta, CC BY 4.0) with all panels absorbing: seven microphones,
                 at 1.5 m, every 30 degrees, cut to 0.7 s
"""

from pathlib import Path

import click
import numpy as np
import pyroomacoustics as pra
import soundfile

from scenes import EXISTING_FOLDER, FOLDER, RATE, write

TEST_UTTERANCES = {
    "121": ("123852-0000", "123852-0002", "123859-0000"),
    "237": ("126133-0000", "126133-0001", "126133-0002"),
    "260": ("123286-0002", "123288-0003", "123288-0005"),
    "672": ("122797-0001", "122797-0002", "122797-0004"),
    "908": ("157963-0000", "157963-0004", "157963-0007"),
    "1089": ("134686-0000", "134686-0005", "134686-0006"),
    "1188": ("133604-0000", "133604-0001", "133604-0002"),
    "1221": ("135766-0000", "135766-0001", "135766-0003"),
    "1284": ("1181-0001", "134647-0000", "134647-0001"),
    "1320": ("122612-0000", "122612-0001", "122612-0003"),
    "1580": ("141083-0000", "141083-0001", "141083-0006"),
    "1995": ("1826-0000", "1826-0001", "1836-0000"),
    "2094": ("142345-0000", "142345-0002", "142345-0003"),
    "2300": ("131720-0001", "131720-0002", "131720-0003"),
    "2830": ("3979-0001", "3979-0007", "3979-0008"),
    "2961": ("960-0000", "960-0002", "960-0003"),
}
LEADING_SILENCE = RATE // 2
TEST_SAMPLES, ENROL_SAMPLES, POOL_SAMPLES = 8 * RATE, 60 * RATE, 10 * RATE

RT60 = 0.2
ROOM_METRES = 4.45, 3.55, 2.5
ARRAY_CENTRE = np.array([2.1, 1.6, 1.2])
MIC_OFFSETS = -0.075, -0.025, 0.025, 0.075
TALKER_DISTANCE = 1.2
ANGLES = range(30, 151, 10)


def small_room(rt60: float = RT60, rate: int = RATE) -> dict[int, np.ndarray]:
    """For each angle, the responses (taps, microphones), by the image-source method."""
    absorption, order = pra.inverse_sabine(rt60, ROOM_METRES)
    walls, responses = pra.Material(absorption), {}
    for degrees in ANGLES:
        room = pra.ShoeBox(ROOM_METRES, fs=rate, materials=walls, max_order=order)
        room.add_microphone_array((ARRAY_CENTRE + np.outer(MIC_OFFSETS, [1, 0, 0])).T)
        turn = np.exp(1j * np.radians(degrees))
        room.add_source(ARRAY_CENTRE + TALKER_DISTANCE * np.array([turn.real, turn.imag, 0]))
        room.compute_rir()
        responses[degrees] = np.column_stack([h[: round(1.5 * rt60 * rate)] for (h,) in room.rir])
    return responses


def utterances(speaker: Path) -> list[Path]:
    if not (files := sorted(speaker.glob("*/*.flac"))):
        raise click.ClickException(f"no LibriSpeech utterances in {speaker}")
    return files


def copy(file: Path, folder: Path, samples: int, start: int = 0) -> int:
    """Copy up to that many samples, and return how many there were."""
    audio = soundfile.read(file, samples, start, dtype="int16")[0]
    write(folder / file.name, audio)
    return len(audio)


def split(speaker: Path, speech: Path) -> None:
    """One speaker's test clips, and then the other utterances in order until enrol is full."""
    others, left = {file.stem: file for file in utterances(speaker)}, ENROL_SAMPLES
    for utterance in TEST_UTTERANCES[speaker.name]:
        if not (file := others.pop(f"{speaker.name}-{utterance}", None)):
            raise click.ClickException(f"{speaker} lacks utterance {utterance}")
        copy(file, speech / "test" / speaker.name, TEST_SAMPLES, LEADING_SILENCE)
    for file in others.values():
        if left:
            left -= copy(file, speech / "enrol" / speaker.name, left)


@click.command(help=__doc__)
@click.argument("librispeech", type=EXISTING_FOLDER)
@click.argument("out", type=FOLDER)
def main(librispeech: Path, out: Path) -> None:
    test, train = librispeech / "test-clean", librispeech / "train-clean-100"
    if not test.is_dir() or not train.is_dir():
        raise click.ClickException(f"{librispeech} must hold {test.name} and {train.name}")
    for name in TEST_UTTERANCES:
        split(test / name, out / "speech")
    for speaker in filter(Path.is_dir, train.iterdir()):
        copy(utterances(speaker)[0], out / "speech" / "pool", POOL_SAMPLES)
    for degrees, response in small_room().items():
        write(out / "rooms" / "small" / f"{degrees:03}.wav", response)


if __name__ == "__main__":
    main()
