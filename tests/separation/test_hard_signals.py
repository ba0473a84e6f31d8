"""Signals that break other separators. `run` is every method, by API and by command line."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, sosfiltfilt

import ssbss
from acoustics import RATE, demo, gain, hum, scene, snr
from conversations import CORI, JOHN, LJ, conversation, snrs

MIXTURE, TRUTH = demo()
LEFT = MIXTURE[:, :1]


def spoiled(value):
    audio = MIXTURE.copy()
    audio[1234, 1] = value
    return audio


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (LEFT, "two or more microphones"),
        (LEFT * [1, 1], "only one microphone"),
        (np.round(LEFT * [0.9, -0.3] * 2**15) / 2**15, "only one microphone"),
        (MIXTURE * [0, 1], "only one microphone"),
        (MIXTURE * 0, "all zeros"),
        (MIXTURE * 0 + 0.25, "constant"),
        (MIXTURE[:0], "no samples"),
        (MIXTURE[:2000], "shorter than one frame"),
        (np.pad(MIXTURE[9000:9100], ((9000, 9000), (0, 0))), "shorter than one frame"),
        (spoiled(np.nan), "sample 1234 .*channel 2 is nan"),
        (spoiled(-np.inf), "sample 1234 .*channel 2 is -inf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_with_the_cause(run, audio, cause):
    with pytest.raises(ssbss.InputError, match=cause):
        run(audio)


def test_more_sources_than_microphones(run, method):
    audio, images = conversation([(JOHN, 40, 0, 3), (LJ, 140, 2, 5), (CORI, 90, 4, 7)])
    if method == "search":
        assert snrs(images[..., 0], run(audio, sources=3)).min() > 15
        return
    with pytest.raises(ssbss.InputError, match="3 sources need as many microphones"):
        run(audio, sources=3)


def test_dead_and_copied_channels_are_passed_over(run):
    audio = np.hstack([0 * LEFT, LEFT, -0.5 * LEFT, MIXTURE[:, 1:]])
    assert snr(run(MIXTURE), run(audio)) > 25


def test_digital_silence_stays_silent_and_costs_nothing(run, method):
    # Any change in its frames sends Algorithm 1 to another local minimum, so it gets whole hops.
    hop = 512 if method == "paper" else 1
    pause, middle, end = (count // hop * hop for count in (2 * RATE, 27_680, len(MIXTURE)))
    gap = np.zeros((pause, 2))
    audio, truth = (np.vstack([gap, a[:middle], gap, a[middle:end], gap]) for a in (MIXTURE, TRUTH))
    sources, without = run(audio), gain(TRUTH[:end], run(MIXTURE[:end]), MIXTURE[:end])
    assert gain(truth, sources, audio) > without - 1.2
    for start in (0, len(gap) + middle, len(audio) - len(gap)):
        assert not sources[start + 11_000 : start + len(gap) - 11_000].any()


def test_empty_bands(run, method):
    telephone = butter(12, [300, 3400], "bandpass", fs=RATE, output="sos")
    audio, truth = (sosfiltfilt(telephone, each, axis=0) for each in (MIXTURE, TRUTH))
    sources = soxr.resample(run(soxr.resample(audio, RATE, 48_000), 48_000), 48_000, RATE)
    assert snr(truth, sources) > snr(truth, audio[:, [0, 0]]) + {"search": 9}.get(method, 2)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-8, 0), (1e4, 0), (1, [0.3, -0.1]), ([1, 0.1], 0), ([1, -1], 0)]
)
def test_level_offset_and_polarity_change_nothing(run, method, clean, scale, offset):
    sources = run(MIXTURE * scale + offset) / np.ravel(scale)[0]
    assert snr(TRUTH, sources) == pytest.approx(snr(TRUTH, clean(method).sources), abs=0.2)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 96_000])
def test_any_rate(run, method, rate):
    audio, truth = (soxr.resample(each, RATE, rate) for each in (MIXTURE, TRUTH))
    assert snr(truth, run(audio, rate)) > {"search": 10}.get(method, 2)


@pytest.mark.parametrize("method", ["search", "paper"])
def test_sound_above_the_database_goes_to_the_right_talker(method, separators):
    """Each voice's upper octave is mirrored to 8-12 kHz, and reaches the microphones delayed."""
    rate, high = 48_000, butter(10, 8500, "highpass", fs=48_000, output="sos")
    truth = soxr.resample(TRUTH, RATE, rate)
    carrier = np.cos(2 * np.pi * 16_000 / rate * np.arange(len(truth)))[:, None]
    hiss = sosfiltfilt(butter(8, 3000, "highpass", fs=rate, output="sos"), truth, axis=0)
    truth = truth + sosfiltfilt(high, hiss * carrier, axis=0)
    second = np.roll(truth[:, 0], 7) + np.roll(truth[:, 1], -5)
    audio = np.stack([truth.sum(axis=1), second], axis=1)
    sources = separators(method).separate(audio, rate).sources
    sources = sources[:, ssbss.evaluate(truth, sources).order]
    wanted, found = (sosfiltfilt(high, each, axis=0) for each in (truth, sources))
    error = ((wanted - found) ** 2).sum() / (wanted**2).sum()
    assert 10 * np.log10(error) < {"search": -10}.get(method, -4)


@pytest.mark.parametrize("length", [2048, 2049, 5000, 16_001])
def test_any_length_comes_back_whole(run, method, length):
    audio = MIXTURE[8000 : 8000 + length]
    sources = run(audio, sources=2)
    assert sources.shape == (length, 2)
    assert snr(audio[:, :1], sources.sum(axis=1, keepdims=True)) > {"search": 6}.get(method, 25)


def test_spare_microphones_are_all_used(method, separators):
    mixture, images = scene(2, 4, seconds=4)
    result = separators(method).separate(mixture, RATE)
    assert abs(result.filters.matrices).mean(axis=-1).min() > 0.01
    if method == "search":  # In noise they are worth the most.
        noisy = mixture + np.random.default_rng(0).normal(0, 0.04, mixture.shape)
        told = separators(method, sources=2)
        two, four = (told.separate(noisy[:, :m], RATE).sources for m in (2, 4))
        assert gain(images[..., 0], four, noisy) > gain(images[..., 0], two, noisy) + 1


def test_arrays_as_people_hold_them(method, separators, clean):
    separator = separators(method)
    with pytest.raises(ssbss.InputError, match=rf"got \(2, {len(MIXTURE)}\); transpose"):
        separator.separate(MIXTURE.T, RATE)
    for audio in (np.round(MIXTURE * 2**15).astype(np.int16), np.asfortranarray(MIXTURE, "f4")):
        before = audio.copy()
        assert snr(clean(method).sources, separator.separate(audio, RATE).sources) > 25
        assert_array_equal(audio, before)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ilmra"},
        {"sources": 0},
        {"sources": 17},
        {"sources": 1, "method": "iva"},
        {"sources": 2.5},
        {"iterations": 0},
        {"device": "gpu"},
        {"search": "exakt"},
        {"search": object()},
        {"effort": "max"},
        {"rank": 3},
        {"method": "paper"},
        {"reference": 2},
        {"channels": [0, 0]},
        {"channels": 2},
        {"linear": "no"},
        {"target": "ana"},
    ],
    ids=str,
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ssbss.InputError):
        ssbss.separate(MIXTURE, RATE, **options)


def test_a_mistyped_keyword_or_rate_is_refused():
    with pytest.raises(TypeError, match="n_iter"):
        ssbss.separate(MIXTURE, RATE, n_iter=3)
    with pytest.raises(ssbss.InputError, match="sample rate"):
        ssbss.separate(MIXTURE, 16)


@pytest.mark.parametrize("seconds", [3, 42])
def test_the_filters_give_the_linear_output(method, separators, seconds):
    audio = np.tile(scene(2, 3, seconds=3)[0] * [3, 0.2, 1] + 0.01, (seconds // 3, 1))
    result = separators(method, linear=True, iterations=3).separate(audio, RATE)
    assert (len(result.filters.starts) > 1) == (seconds > 30)
    assert_allclose(result.filters.apply(audio), result.sources, atol=1e-4)


_inherited = {}


def _in_child():
    return _inherited["separator"].separate(MIXTURE, RATE).sources


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_one_separator_twice_from_threads_and_after_a_fork(method, separators, clean):
    separator = _inherited["separator"] = separators(method)
    separator.separate(scene(seconds=12)[0], RATE)  # Long enough to start the thread pool.
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: _in_child(), range(3)))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results.append(pool.apply_async(_in_child).get(60))
    for sources in results:
        assert_array_equal(sources, clean(method).sources)


@pytest.mark.parametrize("channel", [0, 2])
def test_a_channel_that_dies_is_dropped_if_it_can_be_spared(run, channel):
    audio = scene(2, 3, seconds=4)[0]
    audio[2 * RATE :, channel] = 0
    assert snr(run(np.delete(audio, channel, axis=1)), run(audio)) > 25


def test_a_short_dropout_spoils_only_its_own_moment(method, separators, clean):
    audio, before = MIXTURE.copy(), slice(0, 2 * RATE)
    audio[44_000:48_000, 1] = 0
    sources = separators(method).separate(audio, RATE).sources
    assert (
        snr(TRUTH[before], sources[before])
        > snr(TRUTH[before], clean(method).sources[before]) - 2.5
    )


def test_sixteen_microphones_with_few_frames():
    mixture, images = scene(2, 16, seconds=2)
    assert gain(images[..., 0], ssbss.separate(mixture, RATE, sources=2).sources, mixture) > 10


def test_mains_hum_leaves_the_speech_separated(clean):
    result = ssbss.separate(MIXTURE + MIXTURE.std() * hum(len(MIXTURE), RATE, 50), RATE)
    assert result.notes == ("mains hum at 50 Hz was taken out",)
    assert gain(TRUTH, result.sources, MIXTURE) > gain(TRUTH, clean("search").sources, MIXTURE) - 3


def test_steps_are_not_sound():
    steps = np.random.default_rng(0).normal(size=(8, 2)).repeat(4096, axis=0)
    with pytest.raises(ssbss.InputError, match="constant"):
        ssbss.separate(steps, RATE)


def test_a_wide_array_with_chosen_channels(clean):
    result = ssbss.separate(np.tile(MIXTURE, 20), RATE, channels=[2, 39])
    assert snr(clean("search").sources, result.sources) > 40
