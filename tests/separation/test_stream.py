from functools import cache

import numpy as np
import pytest
import soxr
from numpy.testing import assert_array_equal

import ssbss
import ssdb
from acoustics import DEMO, RATE, gain, scene, snr
from conversations import CORI, JOHN, LJ, conversation, echoing, placed, snrs
from ssbss.live.hearing import _Speech
from ssbss.talkers.grouping import Grouping
from ssbss.talkers.linking import Piece, Talker
from ssbss.talkers.voice import Voice

MIXTURE, IMAGES = scene(seconds=6)
SCRIPT = [(JOHN, 30, 0.5, 3.5), (LJ, 95, 4, 7), (CORI, 150, 7.5, 10.5), (JOHN, 30, 9, 12.5)]
MEETING, SPOKEN = conversation(SCRIPT)


def streamed(stream, audio, sizes):
    parts, given = [], 0
    for chunk in np.split(audio, np.cumsum(sizes)):
        parts.append(stream.process(chunk))
        given += len(chunk)
        assert 0 <= given - sum(map(len, parts)) <= stream.delay * RATE
    return stream.joined([*parts, stream.finish()])


def test_chunks_of_any_size_give_one_result_within_the_delay():
    stream = ssbss.Stream(RATE, 2)
    assert stream.delay <= 0.5
    whole = streamed(stream, MIXTURE, np.array([], int))
    sizes = np.random.default_rng(0).choice([0, 1, 160, 700], 400)
    assert_array_equal(streamed(stream, MIXTURE, sizes), whole)
    late = slice(2 * RATE, None)
    filed = ssbss.separate(MIXTURE, RATE).sources
    truth = IMAGES[late, :, 0]
    assert gain(truth, whole[late], MIXTURE[late]) > gain(truth, filed[late], MIXTURE[late]) - 4
    assert snr(truth, whole[late]) > 12


@pytest.mark.parametrize("options", [{"method": "iva"}, {"delay": 0.15}, {"linear": True}], ids=str)
def test_silence_first_and_other_settings(options):
    audio = np.vstack([np.zeros((RATE, 2)), MIXTURE])
    sources = streamed(ssbss.Stream(RATE, 2, **options), audio, [3000] * 30)
    assert not sources[: RATE // 2].any()
    assert snr(IMAGES[-2 * RATE :, :, 0], sources[-2 * RATE :]) > 6


@pytest.mark.parametrize("samples", [0, 1, 100, 6160, 6161])
def test_a_short_stream_comes_back_whole(samples):
    sources = streamed(ssbss.Stream(RATE, 2), MIXTURE[5000 : 5000 + samples], [50])
    assert sources.shape == (samples, 2) and np.isfinite(sources).all()


def test_a_bad_chunk_is_refused_and_loses_nothing():
    stream = ssbss.Stream(RATE, 2)
    first = stream.process(MIXTURE[:9000])
    with pytest.raises(ssbss.InputError, match="samples, 2"):
        stream.process(MIXTURE[:10, :1])
    found = np.concatenate([first, stream.process(MIXTURE[9000:20_000]), stream.finish()])
    assert_array_equal(found, streamed(stream, MIXTURE[:20_000], [10]))


def test_a_nan_is_reported_and_keeps_its_place_as_silence():
    stream, audio = ssbss.Stream(RATE, 2, method="iva"), MIXTURE[:15_000].copy()
    audio[[11, 14_000], 1] = np.nan
    with pytest.raises(ssbss.InputError, match="sample 11 of channel 2 is nan"):
        stream.process(audio[:7000])
    middle = stream.process(audio[7000:8000])
    with pytest.raises(ssbss.InputError, match="sample 14000"):
        stream.process(audio[8000:])
    found = np.concatenate([middle, stream.finish()])
    assert_array_equal(found, streamed(stream, np.nan_to_num(audio), [10]))


def test_unusable_input_is_passed_through_with_the_reason():
    stream = ssbss.Stream(RATE, 2)
    sources = stream.process(MIXTURE[:RATE] * [0, 1])
    assert "only one microphone" in stream.problem
    assert snr(MIXTURE[: len(sources)] * [0, 1], sources) > 60
    stream.finish()
    stream.process(MIXTURE[:RATE])
    assert stream.problem is None


def wrongly_said(turns, script):
    """The share of the speech, with talkers numbered by first speech, away from turns' ends."""
    order, times = list(dict.fromkeys(said[0] for said in script)), np.arange(0, 20, 0.01)
    true, said = np.zeros((2, 16, len(times)), bool)
    for talker, _, start, end in script:
        true[order.index(talker)] |= (start <= times) & (times < end)
    for turn in turns:
        said[turn.source] |= (turn.start <= times) & (times < turn.end)
    scored = abs(times[:, None] - np.ravel([each[2:] for each in script])).min(axis=1) > 0.25
    return (true != said)[:, scored].sum() / true[:, scored].sum()


@cache
def followed():
    """The meeting's outputs, and what the stream said after each."""
    stream, parts, said = ssbss.Stream(RATE, 2, sources=None), [], []
    for chunk in np.array_split(MEETING, 100):
        parts.append(stream.process(chunk))
        said.append((sum(map(len, parts)) / RATE, stream.speaking, stream.turns, stream.names))
    return stream, [*parts, stream.finish()], said


def test_three_talkers_at_two_microphones_each_add_a_column():
    stream, parts, said = followed()
    widths = [part.shape[1] for part in parts]
    assert widths == sorted(widths) and {*widths} == {1, 2, 3}
    assert widths[:-1] == [len(names) for *_, names in said]
    assert stream.names == ("source1", "source2", "source3")
    assert wrongly_said(stream.turns, SCRIPT) < 0.1
    tracks, both = stream.joined(parts), slice(9 * RATE, round(10.5 * RATE))
    assert snrs(SPOKEN[..., 0], tracks).min() > 10
    assert snrs(SPOKEN[both, ::2, 0], tracks[both, ::2]).min() > 10


def test_who_speaks_is_said_at_the_time_and_never_revised():
    stream, _, said = followed()
    for seconds, speaking, turns, _ in said:
        assert turns == tuple(
            ssbss.Turn(t.start, min(t.end, seconds), t.source)
            for t in stream.turns
            if t.start < seconds
        )
        assert speaking == tuple(sorted(t.source for t in turns if t.end == seconds))
    assert {(), (0,), (1,), (2,), (0, 2)} <= {speaking for _, speaking, *_ in said}
    assert stream.speaking == ()


def test_finding_talkers_does_not_depend_on_the_chunks_or_an_earlier_use():
    stream = ssbss.Stream(RATE, 2, sources=None)
    streamed(stream, MEETING[-2 * RATE :], [100])
    first, parts, _ = followed()
    assert_array_equal(streamed(stream, MEETING, [0, 1, 70_000]), stream.joined(parts))
    assert stream.turns == first.turns


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [({"max_sources": 2}, 1, 2), ({"min_sources": 4}, 4, 4), ({"sources": 1}, 1, 1)],
    ids=str,
)
def test_bounds_hold_the_columns_and_lose_no_speech(options, least, most):
    stream, audio = ssbss.Stream(RATE, 2, delay=1, **options), MEETING[: 9 * RATE]
    assert stream.process(audio[:0]).shape == (0, least)
    tracks = streamed(stream, audio, [10])
    assert tracks.shape[1] == most
    assert snrs(audio[:, :1], tracks.sum(axis=1, keepdims=True)) > 12


def test_two_sources_by_default_take_turns_under_their_names(tmp_path):
    database = ssdb.build(tmp_path / "voices.zarr", DEMO / "voices", frames=False)
    script = [(LJ, 30, 0.2, 3), (JOHN, 130, 3.5, 7), (LJ, 30, 6, 9)]
    (mixture, images), stream = conversation(script), ssbss.Stream(RATE, 2, database=database)
    assert stream.names == ("source1", "source2")
    tracks = streamed(stream, mixture, [10])
    assert stream.names == ("ljspeech", "john") and min(stream.confidences) > 0.5
    assert wrongly_said(stream.turns, script) < 0.1
    assert snrs(images[..., 0], tracks).min() > 10


def test_talkers_are_found_at_another_rate_and_level_with_a_dead_channel():
    audio = soxr.resample(np.pad(MEETING[: 7 * RATE], [(0, 0), (0, 1)]), RATE, 44_100) * 1e-4
    stream = ssbss.Stream(44_100, 3, sources=None)
    tracks = stream.joined([stream.process(audio), stream.finish()])
    assert wrongly_said(stream.turns, SCRIPT[:2]) < 0.1
    assert snrs(SPOKEN[: 7 * RATE, :2, 0], 1e4 * soxr.resample(tracks, 44_100, RATE)).min() > 10


def test_a_talker_keeps_their_column_over_a_long_digital_silence():
    audio = np.vstack([MEETING[: 7 * RATE], np.zeros((13 * RATE, 2)), MEETING[4 * RATE : 7 * RATE]])
    stream = ssbss.Stream(RATE, 2, delay=1, sources=None)
    tracks = streamed(stream, audio, [10])
    assert not tracks[8 * RATE : 19 * RATE].any()
    assert [turn.source for turn in stream.turns] == [0, 1, 1]
    assert snrs(SPOKEN[5 * RATE : 7 * RATE, 1:2, 0], tracks[-2 * RATE :, 1:]) > 15


@pytest.mark.parametrize("mics", [2, 3])
def test_a_microphone_that_is_out_for_a_while_makes_no_new_talker(mics):
    script = [*SCRIPT[:2], (JOHN, 30, 7.5, 11), (LJ, 95, 11.5, 14)]
    audio, stream = conversation(script, mics)[0], ssbss.Stream(RATE, mics, sources=None)
    audio[8 * RATE : 10 * RATE, 1] = 0
    stream.process(audio[: round(8.6 * RATE)])
    assert stream.problem == "channel 2 is dead"
    stream.process(audio[round(8.6 * RATE) :])
    assert stream.finish().shape[1] == 2 and stream.problem is None
    assert wrongly_said(stream.turns, script) < 0.1


def test_talkers_who_are_found_are_cleaned():
    script = [(JOHN, 40, 0.3, 4), (LJ, 140, 4.5, 8)]
    audio, direct = (conversation(script, place=place) for place in (echoing, placed))
    wet, dry = (
        streamed(ssbss.Stream(RATE, 2, sources=None, clean=clean), audio[0], [10])
        for clean in (False, True)
    )
    before, after = (ssbss.evaluate(direct[1][..., 0], each).sdr for each in (wet, dry))
    assert (after > before + 1).all()


@pytest.mark.parametrize("options", [{"images": True}, {"turns": [(0, 1, 0)]}, {"delay": 5}])
def test_what_a_stream_cannot_do_is_refused(options):
    with pytest.raises(ssbss.InputError, match=next(iter(options))):
        ssbss.Stream(RATE, 2, **options)


def test_old_scraps_are_forgotten_unless_they_hold_a_column():
    def part(seconds, frame):
        return Talker(Voice(np.full((3, 65), seconds)), [Piece(frame, 0, 0.3)], ())

    parts = [part(9, 0), part(0.2, 1), part(0.4, 2), part(3, 3), part(0.2, 900)]
    tallies = np.array([[9, 0], [0.1, 0], [0, 0.4], [1, 0], [0.1, 0]])
    kept = _Speech(Grouping.of(parts, np.zeros((5, 5))), tallies).without_scraps(500)
    assert [each.pieces[0].middle for each in kept.grouping.parts] == [0, 2, 3, 900]
    assert kept.tallies.tolist() == tallies[[0, 2, 3, 4]].tolist()
