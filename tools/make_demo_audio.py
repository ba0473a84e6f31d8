#!/usr/bin/env python3
"""Make the synthetic speech that `ssbss demo` ships: make_demo_audio.py [OUT]

Needs piper-tts, huggingface_hub, pyroomacoustics, numpy, scipy and soundfile.
The two voices are downloaded from Hugging Face on the first run.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pyroomacoustics as pra
import soundfile as sf
from huggingface_hub import hf_hub_download
from piper import PiperVoice
from scipy.signal import resample_poly

RATE = 16_000
SEED = 0
PEAK = 0.5
ROOM_METRES = (5.0, 4.2, 2.7)
ARRAY_CENTRE = np.array([2.4, 1.7, 1.4])
MIC_SPACING = 0.08
TALKER_DISTANCE = 1.3
RT60 = 0.25
SNR_DB = 50
COMMENT = "Synthetic speech made with Piper text-to-speech; not a recording of a person."


class Talker(NamedTuple):
    degrees: float  # from the line through the microphones
    mixed: str
    enrolled: tuple[str, ...]


TALKERS = {
    "ljspeech": Talker(
        50,
        "We are taking the early morning train to the coast.",
        (
            "A jar of orange marmalade stood open on the kitchen shelf.",
            "We should measure the window before choosing any new curtains.",
            "Thick fog drifted through the valley and hid the old bridge.",
            "Her youngest brother plays the violin every Thursday night.",
            "Could you put those five books back where you found them?",
            "The children enjoyed watching the geese cross the yard.",
            "It was much too cold to swim in June.",
        ),
    ),
    "john": Talker(
        125,
        "Please bring some fresh bread and a bag of green apples.",
        (
            "The harbor was quiet until the fishing boats came home.",
            "I usually walk to the village when the weather is good.",
            "Nobody thought the little engine would make so much noise.",
            "Just sharpen your pencil and draw a large yellow circle.",
            "How many chairs will we need for the show this evening?",
            "A sudden gust of wind blew his hat over the garden wall.",
            "They painted the fence blue.",
        ),
    ),
}


def load_voice(name: str) -> PiperVoice:
    model = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    return PiperVoice.load(
        hf_hub_download("rhasspy/piper-voices", model),
        hf_hub_download("rhasspy/piper-voices", f"{model}.json"),
    )


def speak(voice: PiperVoice, sentence: str) -> np.ndarray:
    """One dry sentence, without the silence before and after it."""
    audio = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence)])
    audio = resample_poly(audio, RATE, voice.config.sample_rate)
    audio /= np.abs(audio).max()
    audible = np.flatnonzero(np.abs(audio) > 0.01)
    margin = RATE // 25
    return PEAK * audio[max(audible[0] - margin, 0) : audible[-1] + margin]


def images(utterances: list[np.ndarray]) -> np.ndarray:
    """Each talker at each microphone, equally loud, shape (talkers, samples, microphones)."""
    absorption, order = pra.inverse_sabine(RT60, ROOM_METRES)
    room = pra.ShoeBox(ROOM_METRES, fs=RATE, materials=pra.Material(absorption), max_order=order)
    offset = np.array([MIC_SPACING / 2, 0, 0])
    room.add_microphone_array(np.column_stack([ARRAY_CENTRE - offset, ARRAY_CENTRE + offset]))
    for talker, utterance in zip(TALKERS.values(), utterances, strict=True):
        angle = np.radians(talker.degrees)
        direction = np.array([np.cos(angle), np.sin(angle), 0])
        room.add_source(ARRAY_CENTRE + TALKER_DISTANCE * direction, signal=utterance)
    length = max(map(len, utterances)) + RATE // 10
    wet = room.simulate(return_premix=True).transpose(0, 2, 1)[:, :length]
    return wet / wet.std(axis=(1, 2), keepdims=True)


def write(path: Path, audio: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    channels = 1 if audio.ndim == 1 else audio.shape[1]
    with sf.SoundFile(path, "w", RATE, channels, "PCM_16", compression_level=1.0) as file:
        file.comment = COMMENT
        file.write(audio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[1] / "ssbss" / "data" / "demo"
    parser.add_argument("out", type=Path, nargs="?", default=default)
    out = parser.parse_args().out
    onnxruntime.set_seed(SEED)  # Piper draws its timing and timbre inside the model
    utterances = []
    for name, talker in TALKERS.items():
        voice = load_voice(name)
        utterances.append(speak(voice, talker.mixed))
        for number, sentence in enumerate(talker.enrolled, 1):
            write(out / "voices" / name / f"{number:02}.flac", speak(voice, sentence))
    wet = images(utterances)
    mixture = wet.sum(axis=0)
    noise = np.random.default_rng(SEED).standard_normal(mixture.shape)
    mixture += noise * mixture.std() * 10 ** (-SNR_DB / 20)
    gain = PEAK / np.abs(mixture).max()
    write(out / "mixture.flac", gain * mixture)
    for name, image in zip(TALKERS, wet, strict=True):
        write(out / "references" / f"{name}.flac", gain * image[:, 0])


if __name__ == "__main__":
    main()
