"""Many microphones and high rates, and stopping. tools/bench_limits.py measures the corners."""

import os
import signal
import subprocess
import sys
import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile
import soxr

import ssbss
from acoustics import DEMO, RATE, scene
from conversations import JOHN, LJ, conversation, snrs
from ssbss.pipeline import blind, rendering
from ssbss.recording import channels, reduction
from ssbss.recording.mixes import Opened
from ssbss.search import movement

SCRIPT = [(JOHN, 30, 0.3, 2.6), (LJ, 130, 2.2, 4.5)]
TURNS = [(start, end, talker) for talker, _, start, end in SCRIPT]


@pytest.fixture
def three_are_enough(monkeypatch):
    """Which saves compiling kernels for eight."""
    monkeypatch.setattr(channels, "ENOUGH_MICS", 3)
    monkeypatch.setattr(reduction, "FEW", 2)


def checked(audio, rate, **options):
    driver = ssbss.Separator(device="cpu", **options).driver
    return driver, driver.checked(Opened(rate, audio.shape[1], lambda: [audio]))


@cache
def wide():
    """Six microphones at 48 kHz. The images have speech up to 16 kHz, by being played faster."""
    images = conversation([(t, angle, 2 * a, 2 * b) for t, angle, a, b in SCRIPT], 6)[1]
    images = soxr.resample(images.reshape(len(images), -1), 2 * RATE, 48_000)[:-1].reshape(-1, 2, 6)
    return images.sum(axis=1) + np.random.default_rng(0).normal(0, 1e-5, images[:, 0].shape), images


@pytest.mark.parametrize(
    ("mics", "rate", "sources", "solved"),
    [
        (2, 48_000, 2, (2, 48_000)),
        (7, 16_000, 7, (7, 16_000)),
        (2, 176_400, 2, (2, 44_100)),
        (8, 48_000, 8, (8, 24_000)),
        (32, 192_000, 3, (8, 24_000)),
        (32, 44_100, 12, (12, 14_700)),
    ],
)
def test_what_is_solved_is_bounded(mics, rate, sources, solved):
    audio = np.random.default_rng(0).normal(size=(rate // 5 + 1, mics))
    whole = checked(audio, rate)[1]
    part = reduction.reduced(whole, sources, mics - 1, images=False, linear=False, any_rate=True)
    assert (part.mics, part.rate) == solved
    assert {0, mics - 1} <= set(part.channels.used)
    assert np.hstack([*part.normalised()]).shape == (part.mics, part.samples)


def test_each_talkers_own_microphone_is_kept():
    rng, owned = np.random.default_rng(0), [0, 3, 4, 7, 9, 12, 13, 14, 15]
    gains = rng.uniform(0.05, 0.1, (9, 16))
    gains[range(9), owned] = 1
    audio = rng.normal(size=(9 * 4000, 16)) * gains.repeat(4000, axis=0)
    assert checked(audio, RATE)[1].channels.fewest(9, None).used == owned


@pytest.mark.usefixtures("three_are_enough")
def test_tracks_have_the_whole_band_and_images_every_microphone():
    mixture, images = wide()
    result = ssbss.separate(mixture, 48_000, turns=TURNS, images=True, reference=4, device="cpu")
    assert (result.channels, result.references) == (tuple(range(6)), (4, 4))
    np.testing.assert_allclose(result.sources, result.images[..., 4], atol=1e-6)
    assert min(snrs(images[..., m], result.images[..., m]).min() for m in range(6)) > 15
    high = np.fft.rfftfreq(len(mixture), 1 / 48_000) > 12_000
    spectra = [np.fft.rfft(each, axis=0)[high] for each in (images[..., 4], result.sources)]
    assert snrs(*(np.vstack([each.real, each.imag]) for each in spectra)).min() > 12
    assert snrs(images[..., 4], result.filters.apply(mixture)).min() > 12


@pytest.mark.usefixtures("three_are_enough")
@pytest.mark.parametrize("option", ["--clean", "--report"])
def test_the_command_on_a_reduced_recording(command, option):
    mixture, images = wide()
    soundfile.write("mix.wav", mixture, 48_000, "FLOAT")
    assert command("separate", "mix.wav", "-o", "out", "--sources=2", option).exit_code == 0
    for talker in range(2):
        track, rate = soundfile.read(f"out/mix/source{talker + 1}.wav")
        assert rate == 48_000
        assert np.corrcoef(track, images[:, talker, 0])[0, 1] > 0.8


def test_digital_silence_stays_silent_at_a_high_rate(separators):
    audio = soxr.resample(scene(seconds=1.5)[0], RATE, 96_000)
    audio[48_000:96_000] = 0
    sources = separators("search", sources=2).separate(audio, 96_000).sources
    assert not sources[52_000:92_000].any()
    assert snrs(audio[:, :1], sources.sum(axis=1, keepdims=True)) > 15


@pytest.mark.usefixtures("three_are_enough")
def test_memory_does_not_follow_the_size_of_the_images():
    audio = soxr.resample(scene(2, 32, 0.6)[0].astype(np.float32), RATE, 192_000)
    driver, recording = checked(audio, 192_000, sources=2, images=True, effort="low")
    sizes = [piece.images.size for piece in driver.job(recording).pieces()]
    assert sum(sizes) == 2 * audio.size
    assert max(sizes) <= rendering.MOST_SAMPLES


def test_rendering_in_parts_changes_nothing(separators, monkeypatch):
    mixture, separator = scene(2, 3)[0], separators("search", sources=2, images=True)
    whole = separator.separate(mixture, RATE)
    for module in blind, rendering:
        monkeypatch.setattr(module, "MOST_SAMPLES", 70_000)
    parts = separator.separate(mixture, RATE)
    np.testing.assert_allclose(parts.images, whole.images, atol=1e-5)


def test_looking_for_moves_among_many_sources_takes_little_memory(separators, monkeypatch):
    """With three taken for many."""
    signal = scene(3, 3, 8)[0].T[None].astype(np.float32) * 10
    first = separators("search", sources=3, effort="low").method(RATE).first_rung(signal)

    def peak(terms):
        monkeypatch.setattr(movement, "_TERMS", terms)
        tracemalloc.start()
        try:
            assert movement.cuts(*first) == [[]]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)  # Compiles.
    assert peak(4) < peak(64) / 2


DEAF = """
import contextlib, time
from ssbss.cli import main
from ssbss.pipeline.driver import Driver

def compiling(*_):
    print("busy", flush=True)
    for _ in range(600):
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(0.1)

Driver.job = compiling
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_is_obeyed_by_a_step_that_swallows_it(tmp_path):
    line = [sys.executable, "-c", DEAF, "separate", DEMO / "mixture.flac", "-o", tmp_path]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "busy\n"
        assert list(tmp_path.iterdir())
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 1
    assert not list(tmp_path.iterdir())


def test_filters_give_the_linear_output_at_a_high_rate():
    audio = soxr.resample(scene(seconds=1)[0], 3 * RATE, 96_000)
    result = ssbss.separate(audio, 96_000, sources=2, linear=True, device="cpu")
    assert snrs(result.sources, result.filters.apply(audio)).min() > 60
