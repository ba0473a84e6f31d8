"""Whole meetings: who is there, when they speak, and a track for each."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve

import ssbss
import ssdb
from acoustics import DEMO, METHODS, RATE, gain, scene
from conversations import (
    BOY,
    CORI,
    JOHN,
    LJ,
    assert_turns,
    beats,
    conversation,
    echoing,
    fan,
    placed,
    snrs,
    tune,
)
from ssbss.talkers.listening import CHUNK

ONE = ((JOHN, 40, 0.5, 5), (JOHN, 40, 7, 12))
THREE = (
    (LJ, 140, 0.5, 4),
    (JOHN, 40, 3, 7),
    (CORI, 90, 6, 10),
    (LJ, 140, 10.5, 13),
    (CORI, 90, 12, 15),
    (JOHN, 40, 14, 17),
)
FOUR = (*THREE, (BOY, 115, 17.5, 22), (JOHN, 40, 21, 24))

SEPARATOR = ssbss.Separator(device="cpu")
MIXTURE, IMAGES = conversation(THREE)
GIVEN = [(start, end, ("ben", "ana", "eve")[talker]) for talker, _, start, end in THREE]


@pytest.fixture(scope="module")
def result():
    return SEPARATOR.separate(MIXTURE, RATE)


@pytest.fixture
def on_disk(command):
    soundfile.write("talk.wav", MIXTURE, RATE, "DOUBLE")


def assert_separated(script, least, **options):
    mixture, images = conversation(script, **options)
    found = SEPARATOR.separate(mixture, RATE)
    assert_turns(found.turns, script)
    assert snrs(images[..., 0], found.sources).min() > least
    return found


@pytest.mark.parametrize(("script", "count"), [(ONE, 1), (THREE, 3), (FOUR, 4)])
def test_each_talker_on_two_microphones_gets_a_track_in_order_of_first_speech(script, count):
    found = assert_separated(script, 18)
    assert found.names == tuple(f"source{number + 1}" for number in range(count))


@pytest.mark.parametrize(("talkers", "mics"), [(1, 2), (2, 2), (2, 3), (3, 3)])
def test_a_clip_of_people_who_all_talk_at_once_is_counted(talkers, mics):
    mixture, images = scene(talkers, mics, seconds=3)
    sources = SEPARATOR.separate(mixture, RATE).sources
    assert sources.shape[1] == talkers == len(SEPARATOR.listen(mixture, RATE).names)
    assert ssbss.evaluate(images[..., 0], sources).sdr.min() > 12


@pytest.mark.parametrize(
    ("bounds", "count"),
    [
        ({"sources": 3}, 3),
        ({"sources": 2}, 2),
        ({"sources": 1}, 1),
        ({"max_sources": 2}, 2),
        ({"min_sources": 2, "max_sources": 5}, 3),
    ],
    ids=str,
)
def test_bounds_hold_and_lose_nobody(bounds, count):
    found = ssbss.separate(MIXTURE, RATE, **bounds)
    assert found.sources.shape[1] == count == len({turn.source for turn in found.turns})
    assert snrs(MIXTURE[:, 0], found.sources.sum(axis=1)) > 15


def test_a_track_that_was_asked_for_beyond_the_talkers_takes_nothing_from_them():
    sources = ssbss.separate(MIXTURE, RATE, min_sources=4).sources
    assert sources.shape[1] == 4
    assert snrs(IMAGES[..., 0], sources[:, :3]).min() > 18


def test_every_way_in_gives_the_same_turns(command, on_disk, result):
    assert ssbss.listen(MIXTURE, RATE) == ssbss.Meeting(result.turns, result.names)
    (done,) = json.loads(command("separate", "talk.wav", "-o", "out", "--json").stdout)
    heard = json.loads(command("turns", "talk.wav", "--json").stdout)
    assert done["turns"] == heard["turns"]
    assert_turns([ssbss.Turn(t["start"], t["end"], t["source"]) for t in done["turns"]], THREE)
    for each in (done, heard):
        assert_allclose([source["seconds"] for source in each["sources"]], [6, 7, 7], atol=0.6)
    line = "SPEAKER talk 1 {:.3f} {:.3f} <NA> <NA> source{} <NA> <NA>"
    lines = [line.format(t.start, t.end - t.start, t.source + 1) for t in result.turns]
    assert Path(done["rttm"]) == Path("out/talk/turns.rttm")
    assert Path(done["rttm"]).read_text().splitlines() == lines
    assert command("turns", "talk.wav").stdout.splitlines() == lines
    tracks = np.stack([soundfile.read(source["file"])[0] for source in done["sources"]], axis=1)
    assert snrs(result.sources, tracks).min() > 60


def test_given_turns_are_kept_and_name_the_tracks():
    found = ssbss.separate(MIXTURE, RATE, turns=GIVEN[::-1])
    assert found.names == ("ana", "ben", "eve")
    assert_turns(found.turns, THREE, within=0)
    assert snrs(IMAGES[..., 0], found.sources).min() > 18


def test_a_corrected_file_of_turns_overrules_listening(command, on_disk):
    lines = [f"SPEAKER talk 1 {a} {b - a} <NA> <NA> {name} <NA> <NA>" for a, b, name in GIVEN]
    lines[3] = lines[3].replace("ana", "zoë")
    lines += [";; another recording", "SPEAKER other 1 0 9 <NA> <NA> max <NA> <NA>"]
    Path("given.rttm").write_bytes("\r\n".join(lines).replace(" ", "\t").encode("utf-8-sig"))
    done = command("separate", "talk.wav", "-o", "out", "--turns", "given.rttm")
    seconds = {"ana": 3.5, "ben": 7.0, "eve": 7.0, "zoë": 2.5}
    assert done.stdout.splitlines()[:-1] == [
        f"{Path('out/talk', name)}.wav  (talks for {time} s)" for name, time in seconds.items()
    ]
    later = IMAGES[:, 0, 0] * (np.arange(len(IMAGES)) > 10 * RATE)
    assert snrs(later, soundfile.read("out/talk/zoë.wav")[0]) > 15


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"turns": []}, "are empty"),
        ({"turns": "absent.rttm"}, "absent.rttm: No such file"),
        ({"turns": [(0, 5, "ana"), (500, 9000, "ben")]}, "'ben' speak only after .* 17.50 s"),
        ({"turns": GIVEN, "sources": 2}, "of 3 talkers, but 2 were asked for"),
        ({"turns": GIVEN, "method": "iva"}, "turns is for search"),
        ({"min_sources": 3, "max_sources": 2}, "must not be above"),
        ({"sources": 4, "max_sources": 3}, "outside its bounds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_turns_and_counts_that_cannot_be_right_are_refused(options, cause):
    with pytest.raises(ssbss.InputError, match=cause):
        ssbss.separate(MIXTURE, RATE, **options)


def test_somebody_who_changes_seats_keeps_one_track():
    before = (JOHN, 40, 0.5, 6), (LJ, 140, 5, 11)
    assert_separated((*before, (JOHN, 90, 12, 18), (LJ, 140, 17, 21)), 18)


def test_two_people_who_use_one_seat_get_a_track_each():
    before = (JOHN, 40, 0.5, 8), (LJ, 140, 7, 12)
    assert_separated((*before, (CORI, 40, 13, 21), (LJ, 140, 20, 24)), 18)


def test_somebody_who_first_speaks_after_minutes_is_found():
    rounds = [
        said
        for at in range(0, 120, 20)
        for said in ((JOHN, 40, at + 1, at + 6), (LJ, 140, at + 5, at + 10))
    ]
    assert rounds[-1][-1] > CHUNK
    assert_separated((*rounds, (CORI, 90, 111, 116)), 18)


def test_digital_silence_between_turns_stays_silent():
    script = (JOHN, 40, 0.5, 5), (LJ, 140, 4, 8), (JOHN, 40, 14, 17)
    assert not assert_separated(script, 18, noise=0).sources[9 * RATE : 13 * RATE].any()


@pytest.mark.parametrize("seconds", [6, 14])
def test_nobody_is_invented_in_the_noise_of_a_fan(command, seconds):
    audio = placed(fan(seconds), 130)
    audio += np.random.default_rng(1).normal(0, 1e-3, audio.shape)
    assert SEPARATOR.listen(audio, RATE) == ssbss.Meeting((), ())
    soundfile.write("fan.wav", audio, RATE)
    heard = command("turns", "fan.wav")
    assert (heard.exit_code, heard.stdout) == (0, "") and "nobody speaks" in heard.stderr
    done = command("separate", "fan.wav", "-o", "out")
    assert done.exit_code == 1 and "fan.wav: nobody speaks" in done.stderr
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize(("bleed", "noise"), [(0, 0), (0.2, 1e-4)], ids=["call", "close"])
@pytest.mark.parametrize("pace", [0.5, 1], ids=["clip", "meeting"])
def test_talkers_with_a_channel_of_their_own_are_heard_at_its_level(bleed, noise, pace):
    def near(dry, own, mics):
        return 0.05 * np.column_stack([dry, bleed * np.roll(dry, 30)])[:, [own, 1 - own]] * [1, 0.5]

    script = (LJ, 1, 0.5, 5), (JOHN, 0, 4, 9), (LJ, 1, 10, 13), (JOHN, 0, 12, 16)
    script = [(talker, own, pace * start, pace * end) for talker, own, start, end in script]
    mixture, images = conversation(script, noise=noise, place=near)
    found = SEPARATOR.separate(mixture, RATE)
    assert found.references == (1, 0)
    assert snrs(images[:, [0, 1], [1, 0]], found.sources).min() > 20


def test_a_reference_changes_nothing_but_the_microphone(result):
    second, both = (
        ssbss.separate(MIXTURE, RATE, **o) for o in ({"reference": 1}, {"images": True})
    )
    assert (result.references, second.references) == ((0, 0, 0), (1, 1, 1))
    assert second.turns == result.turns
    assert snrs(IMAGES[..., 1], second.sources).min() > 18
    for mic, each in enumerate((result, second)):
        assert snrs(both.images[..., mic], each.sources).min() > 60


@pytest.mark.parametrize(
    ("sound", "seconds"),
    [(fan, 6), (tune, 6), (fan, 40), (tune, 40), (beats, 20)],
)
def test_a_sound_from_one_place_is_kept_out_of_the_talker(sound, seconds):
    script = [(JOHN, 40, at + 0.5, min(at + 8, seconds - 0.5)) for at in range(0, seconds, 10)]
    mixture, images = conversation(script)
    mixture += 0.4 * placed(sound(seconds), 130)[: len(mixture)]
    sources = SEPARATOR.separate(mixture, RATE).sources
    before = snrs(images[:, 0, 0], mixture[:, 0])
    assert max(snrs(images[:, 0, 0], track) for track in sources.T) > before + 10
    assert sources.shape[1] == 1


@pytest.mark.parametrize("seconds", [6, 40])
def test_instruments_are_separated_given_their_number(seconds):
    images = np.stack([placed(tune(seconds, 0), 40), placed(tune(seconds, 1), 130)], axis=1)
    mixture = images.sum(axis=1) + np.random.default_rng(0).normal(0, 1e-4, (len(images), 2))
    assert gain(images[..., 0], ssbss.separate(mixture, RATE, sources=2).sources, mixture) > 9


def test_the_filters_give_the_linear_output_and_the_trace_covers_it():
    audio = MIXTURE * [3, 0.2] + 0.01
    found = ssbss.separate(audio, RATE, linear=True)
    assert len(found.filters.starts) > len(THREE)
    assert_allclose(found.filters.apply(audio), found.sources, atol=1e-4)
    assert snrs(3 * IMAGES[..., 0], found.sources).min() > 15
    talking = found.trace.variances.any(axis=2)[:, found.trace.seconds.searchsorted([2, 3.5, 9])]
    assert_array_equal(talking.T, [[1, 0, 0], [1, 1, 0], [0, 0, 1]])


def test_a_target_has_its_own_track_turns_and_filters(tmp_path):
    database = ssdb.build(tmp_path / "voices.zarr", DEMO / "voices", frames=False)
    found = ssbss.separate(MIXTURE, RATE, database=database, target="john", linear=True)
    assert found.names == ("john",)
    assert_turns(found.turns, [said for said in THREE if said[0] == JOHN])
    assert snrs(IMAGES[:, [1], 0], found.sources) > 15
    assert_allclose(found.filters.apply(MIXTURE), found.sources, atol=1e-4)


@pytest.mark.parametrize("linear", [False, True])
def test_joins_do_not_click(linear):
    def band(audio, low, high):
        spectrum, hertz = np.fft.rfft(audio, axis=0), np.fft.rfftfreq(len(audio), 1 / RATE)
        return np.fft.irfft(spectrum * ((low <= hertz) & (hertz <= high))[:, None], axis=0)

    # A click would be all that is heard above 5 kHz.
    sources = ssbss.separate(band(MIXTURE, 0, 4000), RATE, linear=linear, turns=GIVEN).sources
    assert abs(band(sources, 5000, 8000)).max() < 1e-2 * sources.std()


@pytest.mark.parametrize("method", [*METHODS[1:], "stream"])
def test_what_does_not_count_gives_two_tracks_and_keeps_a_lone_talker_whole(separators, method):
    mixture = conversation([(JOHN, 40, 0, 3)])[0]
    if method == "stream":
        stream = ssbss.Stream(RATE, 2)
        sources = np.concatenate([stream.process(mixture), stream.finish()])
    else:
        sources = separators(method).separate(mixture, RATE).sources
    assert sources.shape[1] == 2
    assert max(snrs(mixture[:, 0], track) for track in sources.T) > 17


@pytest.mark.skipif("SSBSS_DATA" not in os.environ, reason="needs real speech and rooms")
def test_three_real_voices_in_a_measured_room():
    data = Path(os.environ["SSBSS_DATA"])
    script = [(k % 3, (30, 150, 90)[k % 3], 1 + 4 * k, 6 + 4 * k) for k in range(9)]
    images = np.zeros((39 * RATE, 3, 2))
    for talker, angle, start, end in script:
        files = sorted((data / "speech" / "enrol" / ("1580", "1089", "1995")[talker]).iterdir())
        dry = np.concatenate([soundfile.read(file)[0] for file in files])
        room = soundfile.read(data / "rooms" / "head" / f"{angle:03}.wav")[0]
        wet = fftconvolve(dry[start * RATE : end * RATE, None] / dry.std(), room, axes=0)
        images[start * RATE :, talker][: len(wet)] += wet[: len(images) - start * RATE]
    mixture = images.sum(axis=1)
    mixture += np.random.default_rng(0).normal(0, 0.01 * mixture.std(), mixture.shape)
    found = SEPARATOR.separate(mixture, RATE)
    assert snrs(images[:, range(3), found.references], found.sources).min() > 12


def test_a_quiet_word_under_the_other_party_of_a_call_is_kept():
    call = scene(seconds=16)[1][..., 0].copy()
    call[12 * RATE :, 0] = call[4 * RATE : 7 * RATE, 1] = 0
    call[: 3 * RATE, 1] = call[9 * RATE : 11 * RATE, 1] = 0
    call[7 * RATE : 9 * RATE, 1] *= 0.12
    word = slice(7 * RATE + 2000, 9 * RATE - 2000)
    assert snrs(call[word, 1], SEPARATOR.separate(call, RATE).sources[word, 1]) > 20


def test_with_one_microphone_left_talkers_go_by_their_voices():
    mixture, images = scene(seconds=21)
    for talker, start in enumerate([0, 5, 10, 15]):
        images[start * RATE : (start + 6 - (start < 15)) * RATE, 1 - talker % 2] = 0
    mixture = images.sum(axis=1) + np.random.default_rng(0).normal(0, 1e-4, mixture.shape)
    mixture[10 * RATE :, 1] = 0
    result = SEPARATOR.separate(mixture, RATE)
    assert result.notes == ("channel 2 is dead from 10.0 to 21.0 s",)
    late = slice(10 * RATE, None)
    assert min(snrs(images[late, n, 0], result.sources[late, n]) for n in range(2)) > 6


def test_a_source_too_many_costs_the_talkers_nothing():
    mixture, images = scene(2, 3, seconds=16)
    images[9 * RATE :, 0] = images[: 7 * RATE, 1] = 0
    mixture = images.sum(axis=1) + np.random.default_rng(0).normal(0, 1e-4, mixture.shape)
    result = ssbss.separate(mixture, RATE, sources=3)
    np.testing.assert_allclose(result.sources[:, :2], SEPARATOR.separate(mixture, RATE).sources)
    assert result.notes == ("speech was found in only 2 of the 3 tracks asked for",)


@pytest.mark.parametrize("out", [(5, 5.4), (3, 9)])
def test_a_microphone_that_is_out_for_a_while_adds_nobody(out):
    script = (JOHN, 40, 0.5, 7), (LJ, 130, 7.5, 13), (JOHN, 40, 13.5, 18)
    mixture = conversation(script, mics=4, place=echoing)[0]
    mixture[round(out[0] * RATE) : round(out[1] * RATE), 2] = 0
    assert_turns(SEPARATOR.listen(mixture, RATE).turns, script)
