"""Clean voices, on every way in."""

from functools import cache

import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose, assert_array_equal

import ssbss
from acoustics import RATE, gain, scene
from conversations import JOHN, LJ, conversation, echoing, placed, snrs, tune
from ssbss.pipeline import cleaned
from ssbss.talkers.audition import Audition
from ssbss.talkers.cells import framing_at
from ssbss.talkers.sorting import sorted_out

SCRIPT = ((JOHN, 40, 0.5, 6), (LJ, 140, 4.5, 10), (JOHN, 40, 10.5, 13), (LJ, 140, 12, 14))
TURNS = [(start, end, talker) for talker, _, start, end in SCRIPT]
TOGETHER = ((JOHN, 40, 0, 4), (LJ, 140, 0, 4))


@cache
def room(script=SCRIPT, mics=2):
    """The mixture, and each talker at the first microphone with no room around them."""
    return conversation(script, mics, place=echoing)[0], conversation(script, mics)[1][..., 0]


def dryness(truth, tracks):
    return ssbss.evaluate(truth, tracks).sdr.mean()


def separate(audio, rate=RATE, **options):
    return ssbss.separate(audio, rate, device="cpu", **{"clean": True} | options)


@pytest.fixture(scope="module")
def meeting():
    return separate(room()[0], turns=TURNS)


@pytest.mark.parametrize("linear", [False, True])
def test_a_meeting_is_drier_with_the_same_turns_and_in_time(linear):
    mixture, truth = room()
    before, after = (separate(mixture, clean=each, linear=linear) for each in (False, True))
    assert dryness(truth, after.sources) > dryness(truth, before.sources) + 4
    assert (snrs(truth, after.sources) > snrs(truth, before.sources) + 2).all()
    assert after.turns == before.turns


@pytest.mark.parametrize(("script", "mics"), [(TOGETHER, 2), (TOGETHER, 4), (TOGETHER[:1], 2)])
def test_a_clip_is_drier(script, mics):
    mixture, truth = room(script, mics)
    before, after = (separate(mixture, clean=c, sources=len(script)) for c in (False, True))
    assert dryness(truth, after.sources) > dryness(truth, before.sources) + 2


def test_a_dry_voice_is_hardly_changed():
    mixture, images = conversation(SCRIPT)
    assert snrs(images[..., 0], separate(mixture, turns=TURNS).sources).min() > 14


def test_blocks_join_up(meeting, monkeypatch):
    monkeypatch.setattr(cleaned, "BLOCK", 3.0)
    tracks = separate(room()[0], turns=TURNS).sources
    assert 12 < snrs(meeting.sources, tracks).min() < 100


def test_images_hold_the_sources(meeting):
    result = separate(room()[0], turns=TURNS, images=True)
    assert_allclose(result.sources, meeting.sources, atol=1e-6)
    assert_array_equal(result.images[..., 0], result.sources)
    assert snrs(conversation(SCRIPT)[1][..., 1], result.images[..., 1]).min() > 4


@pytest.mark.parametrize("level", [1e-8, 1e4])
def test_any_level(meeting, level):
    tracks = separate(room()[0] * level, turns=TURNS).sources.astype(float)
    assert snrs(meeting.sources, tracks / level).min() > 35


@pytest.mark.parametrize("rate", [4000, 44_100])
def test_any_rate(rate):
    mixture, truth = room()
    audio = soxr.resample(mixture, RATE, rate)
    before, after = (separate(audio, rate, turns=TURNS, clean=c).sources for c in (False, True))
    assert after.shape == before.shape
    truth = soxr.resample(truth, RATE, rate)
    assert (snrs(truth, after) > snrs(truth, before) + 2).all()


def test_a_click_and_a_dropout_harm_only_their_moments(meeting):
    mixture, truth = room()
    mixture = mixture.copy()
    mixture[13 * RATE], mixture[11 * RATE : 12 * RATE] = 30, 0
    tracks, early = separate(mixture, turns=TURNS).sources, slice(10 * RATE)
    assert not tracks[11 * RATE + 800 : 12 * RATE - 800].any()
    assert dryness(truth[early], tracks[early]) > dryness(truth[early], meeting.sources[early]) - 3


def test_music_still_gets_no_track():
    mixture = conversation([(JOHN, 40, 0.5, 6), (JOHN, 40, 9, 13)])[0]
    mixture += 0.5 * placed(tune(13.5), 130)
    assert separate(mixture).names == ("source1",)


def test_there_are_no_filters_to_apply(meeting):
    with pytest.raises(ssbss.InputError, match="without clean"):
        meeting.filters.apply(room()[0])


@pytest.mark.parametrize("options", [{"method": "iva"}, {"clean": "yes"}])
def test_refusals(options):
    with pytest.raises(ssbss.InputError, match="clean"):
        separate(room()[0], **options)


def test_the_command(command):
    mixture = room(TOGETHER)[0]
    soundfile.write("mix.wav", mixture, RATE, "DOUBLE")
    done = command("separate", "mix.wav", "-o", "out", "--clean", "--sources=2", "--device=cpu")
    assert done.exit_code == 0
    tracks = np.column_stack([soundfile.read(f"out/mix/source{n}.wav")[0] for n in (1, 2)])
    assert snrs(separate(mixture, sources=2).sources, tracks).min() > 40


def test_a_stream_is_drier_however_it_is_cut():
    mixture, truth = room(((JOHN, 40, 0.5, 7), (LJ, 140, 0.5, 7)))
    mixture = mixture * (np.arange(len(mixture)) >= RATE // 2)[:, None]

    def streamed(audio, clean, chunks):
        stream = ssbss.Stream(RATE, 2, delay=1, clean=clean, device="cpu", effort="low")
        parts = [stream.process(chunk) for chunk in np.array_split(audio, chunks)]
        return np.vstack([*parts, stream.finish()])

    before, after = (streamed(mixture, clean, 1) for clean in (False, True))
    late, early = slice(4 * RATE, None), slice(2 * RATE)
    assert dryness(truth[late], after[late]) > dryness(truth[late], before[late]) + 1.5
    assert not after[: RATE // 4].any()
    assert_array_equal(after[early], streamed(mixture[: 3 * RATE], True, 37)[early])


@pytest.mark.parametrize("clean", [False, True])
def test_three_at_once_on_two_microphones(clean):
    mixture, images = scene(3, 2, seconds=5, angles=[20, 90, 150])
    result = separate(mixture, sources=3, clean=clean)
    assert gain(images[..., 0], result.sources, mixture) > 6
    assert {turn.source for turn in result.turns} == {0, 1, 2}


@pytest.mark.parametrize("block", [35.0, 3.0])
def test_somebody_who_changes_seats_is_as_loud_and_dry_in_each(block, monkeypatch):
    monkeypatch.setattr(cleaned, "BLOCK", block)
    script = (JOHN, 40, 0.5, 5), (JOHN, 140, 5.5, 9), (JOHN, 40, 9.5, 13)
    mixture, truth = room(script, 4)
    track = separate(mixture, turns=[(start, end, 0) for *_, start, end in script]).sources
    for *_, start, end in script:
        stay = slice(round(start * RATE), round(end * RATE))
        assert snrs(truth[stay], track[stay]) > 7


def test_short_answers_are_no_music():
    audition, note = Audition(RATE, 1), tune(0.5)
    noise = np.random.default_rng(0).normal(0, 1e-3, 3 * RATE)
    for _ in range(4):
        audition.hear(np.pad(note, RATE + RATE // 4)[None] + noise)
    assert audition.musicality(0, beats=False) < 0


@pytest.mark.parametrize(("fall", "is_talker"), [(1, True), (6, False)])
def test_curt_words_begin_like_claps_but_go_on(fall, is_talker):
    framing, shares, mass = framing_at(RATE), np.zeros((200, 1)), np.full(200, 0.01)
    power = np.random.default_rng(0).exponential(1e-6, (200, framing.bins)).astype(np.float32)
    for start in 30, 90, 150:
        shares[start : start + 2], mass[start : start + 2] = 1, 0.8
        power[start : start + 7] *= 10 ** (4 - fall / 10 * np.arange(7)[:, None])
    people, music = sorted_out(shares, mass, power, framing)
    assert (people[0], music[0]) == (is_talker, not is_talker)
