"""Mains hum is subtracted, and nothing else is touched."""

import numpy as np
import pytest
import soxr

from acoustics import RATE, hum, scene, snr
from conversations import placed, tune
from ssbss.recording.hum import without_hum
from ssbss.recording.mixes import Opened


def opened(audio, rate, blocks=7):
    return without_hum(Opened(rate, audio.shape[1], lambda: np.array_split(audio, blocks)))


@pytest.mark.parametrize(("rate", "mains", "level"), [(16_000, 50, 1), (22_050, 60, 1e-8)])
def test_hum_as_loud_as_the_speech_goes_whatever_the_blocks(rate, mains, level):
    speech = level * soxr.resample(np.tile(scene(seconds=13)[0], (2, 1)), RATE, rate)
    audio = speech + speech.std() * hum(len(speech), rate, mains)
    audio[15 * rate : 17 * rate] = speech[15 * rate : 17 * rate] = 0
    one, many = (np.vstack([*opened(audio, rate, blocks).blocks()]) for blocks in (1, 40))
    assert opened(audio, rate).hum == mains
    assert snr(speech, one) > 20
    assert not one[round(15.2 * rate) : round(16.8 * rate)].any()
    np.testing.assert_array_equal(one, many)


def test_speech_notes_and_silence_are_no_hum():
    held = np.sin(2 * np.pi * 98 / RATE * np.arange(2 * RATE))
    for audio in scene()[0], placed(tune(5), 40), placed(held, 40), np.zeros((RATE, 2)):
        assert opened(audio, RATE).hum is None
