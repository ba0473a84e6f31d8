"""Outputs get their speakers' names, and strangers get none."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import butter, sosfilt

import ssbss
import ssdb
from ssbss.cli.demo import AUDIO
from ssbss.naming import Listener, Voices
from ssbss.naming.likeness import Query
from ssbss.naming.sample import Sample, Speech
from ssbss.naming.timbre import BANDS, VIEWS
from ssbss.naming.voices import SHORTLIST

RATE = 16_000
BOTH = ["john", "ljspeech"]
JOHN, LJ = (soundfile.read(AUDIO / "references" / f"{n}.flac", dtype="float32")[0] for n in BOTH)
MIXTURE = soundfile.read(AUDIO / "mixture.flac")[0]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return ssdb.build(tmp_path_factory.mktemp("db") / "db", AUDIO / "voices", frames=False)


@pytest.fixture(scope="module")
def voices(database):
    return Voices(database)


def heard(voices, *outputs, rate=RATE, target=None, piece=1 << 30):
    listener, outputs = Listener(voices, len(outputs), rate, target), np.stack(outputs)
    for start in range(0, outputs.shape[1], piece):
        listener.hear(outputs[:, start : start + piece])
    return listener.names()


def names(*arguments, **options):
    return [each.name for each in heard(*arguments, **options)]


def enrolled(voice):
    return np.concatenate([soundfile.read(f)[0] for f in ssdb.audio.find(AUDIO / "voices" / voice)])


def relabelled(path, **labels):
    first, *others = labels.items()
    database = ssdb.build(path, AUDIO / "voices" / first[0], label=first[1], frames=False)
    for voice, label in others:
        database = ssdb.add(path, AUDIO / "voices" / voice, label=label)
    return Voices(database)


def test_separated_outputs_carry_their_speakers_names(database):
    result = ssbss.separate(MIXTURE, RATE, database=database, device="cpu")
    order = ssbss.evaluate(np.stack([JOHN, LJ], axis=1), result.sources).order
    assert [result.names[source] for source in order] == BOTH
    assert all(0.9 < confidence < 1 for confidence in result.confidences)


def test_without_a_database_outputs_are_numbered():
    assert names(None, JOHN, LJ) == ["source1", "source2"]


@pytest.mark.parametrize(
    ("label", "expected"), [("john", ["john", "source2"]), ("ljspeech", ["source1", "ljspeech"])]
)
def test_one_label_names_its_voice_and_not_the_stranger(database, label, expected):
    named = heard(Voices(database.select(label)), JOHN, LJ)
    assert [each.name for each in named] == expected
    assert [each.confidence is None for each in named] == [name != label for name in expected]


@pytest.mark.parametrize("rate", [8000, 11_025, 22_050, 44_100, 96_000])
def test_any_sample_rate(voices, rate):
    assert names(voices, *(soxr.resample(x, RATE, rate) for x in (JOHN, LJ)), rate=rate) == BOTH


def test_telephone_speech_saved_at_a_high_rate(voices):
    narrow = (soxr.resample(soxr.resample(x, RATE, 8000), 8000, 48_000) for x in (JOHN, LJ))
    assert names(voices, *narrow, rate=48_000) == BOTH


@pytest.mark.parametrize("rate", [8000, 12_000, 48_000])
def test_a_database_of_another_rate(tmp_path, rate):
    framing = ssdb.Framing.lasting(128, rate)
    database = ssdb.build(tmp_path / "db", AUDIO / "voices", framing=framing, frames=False)
    assert names(Voices(database), JOHN, LJ) == BOTH


@pytest.mark.parametrize("rate", [8000, 11_025, 14_000])
def test_one_voice_enrolled_with_its_band_cut(tmp_path, rate):
    for voice, own in zip(BOTH, (rate, RATE), strict=True):
        (tmp_path / "voices" / voice).mkdir(parents=True)
        narrow = soxr.resample(enrolled(voice), RATE, own)
        soundfile.write(tmp_path / "voices" / voice / "a.wav", narrow, own)
    database = ssdb.build(tmp_path / "db", tmp_path / "voices", frames=False)
    assert names(Voices(database), JOHN, LJ) == BOTH


@pytest.mark.parametrize(("gain", "piece"), [(1e-12, 1 << 30), (1e8, 1 << 30), (1, 777)])
def test_level_and_piece_size_change_nothing(voices, gain, piece):
    short = JOHN[:12_000], LJ[:12_000]
    plain, other = heard(voices, *short), heard(voices, *(gain * x for x in short), piece=piece)
    assert any(each.confidence and each.confidence < 0.99 for each in plain)
    assert [e.confidence for e in other] == pytest.approx([e.confidence for e in plain], abs=1e-3)


def test_a_coloured_microphone_is_allowed_for(voices):
    assert names(voices, *(np.convolve(x, [1, -0.5]) for x in (JOHN, LJ))) == BOTH


@pytest.mark.parametrize("gain", [0, 1e-3])
def test_a_nearly_empty_output_has_no_name(voices, gain):
    assert names(voices, JOHN, gain * LJ) == ["john", "source2"]


def test_sounds_that_are_not_speech_have_no_name(database):
    time, voices = np.arange(len(JOHN)) / RATE, Voices(database.select("ljspeech"))
    noise = np.random.default_rng(0).standard_normal(len(time))
    for sound in noise, np.sin(2800 * time), np.sin(2800 * time * (1 + time)), 0 * time + 1:
        assert names(voices, sound, 0 * sound) == ["source1", "source2"]


def test_a_sound_that_repeats_like_a_tune_has_no_name(voices):
    """The loop is cut from an enrolled voice, so only its repetition tells it from speech."""
    loop = np.tile(LJ[16_000:22_000], 16)
    assert names(voices, loop, 0 * loop) == ["source1", "source2"]


def test_a_band_that_is_not_trusted_has_no_say():
    random = np.random.default_rng(0)
    voice = random.normal(size=(VIEWS, 20, BANDS))
    spoilt, trust = voice.copy(), np.ones((20, VIEWS, BANDS))
    spoilt[..., :40] = random.normal(size=(VIEWS, 20, 40))

    def likeness(frames):
        return Query(frames, Speech(frames, trust, np.full(20, 0.05), 7600)).likeness(voice)

    perfect = likeness(voice)
    assert likeness(spoilt) < 0.6 * perfect
    trust[..., :40] = 0
    assert likeness(spoilt) == pytest.approx(perfect, rel=1e-3)


def test_trust_is_low_where_the_other_output_is_loud():
    noise = np.random.default_rng(0).normal(size=(2, 2 * RATE)) * (np.arange(2 * RATE) > RATE)
    sample = Sample(2, RATE)
    sample.add(np.stack([noise[0], 5 * sosfilt(butter(8, 0.1, output="sos"), noise[1])]))
    trust = sample.speech()[0].trust[:, 0].mean(axis=0)
    assert trust[:6].max() < 0.5 < 0.95 < trust[30:].min()


def test_one_voice_in_two_outputs_names_only_one(voices):
    named = names(voices, JOHN, JOHN[::-1])
    assert named in (["john", "source2"], ["source1", "john"])


def test_labels_that_differ_only_in_case_get_different_files(tmp_path):
    named = names(relabelled(tmp_path / "db", john="Sam", ljspeech="sam"), JOHN, LJ)
    assert named in (["Sam", "sam-2"], ["Sam-2", "sam"])


def test_a_stranger_never_takes_a_label_that_looks_neutral(tmp_path):
    voices = relabelled(tmp_path / "db", john="Source2")
    assert names(voices, JOHN, LJ) == ["Source2", "source3"]
    assert names(voices, 0 * JOHN, LJ) == ["source1", "source3"]


def test_a_target_is_given_alone_or_reported_absent(voices):
    (only,) = heard(voices, JOHN, LJ, target="ljspeech")
    assert (only.source, only.name) == (1, "ljspeech")
    with pytest.raises(ssbss.TargetAbsentError, match=r"'ljspeech' is not there.*'john'"):
        heard(voices, JOHN, 0 * LJ, target="ljspeech")


def test_many_labels_are_shortlisted(tmp_path):
    """The crowd is the two voices played at other speeds."""
    for voice in BOTH:
        speech = enrolled(voice)
        for rate in (RATE, *range(9000, 14_000, 1000), *range(19_000, 24_000, 1000)):
            folder = tmp_path / "crowd" / (voice if rate == RATE else f"{voice}{rate}")
            folder.mkdir(parents=True)
            soundfile.write(folder / "a.wav", speech if rate == RATE else speech[:100_000], rate)
    database = ssdb.build(tmp_path / "db", tmp_path / "crowd", frames=False)
    assert len(database.labels) > SHORTLIST
    assert names(Voices(database), JOHN, LJ) == BOTH


def test_a_few_words_in_a_long_recording_are_found_in_flat_memory(voices):
    listener, hiss = Listener(voices, 2, RATE, None), np.random.default_rng(0).normal(size=len(LJ))
    usual, held = np.stack([JOHN, 0.02 * JOHN + 1e-4 * hiss]), []
    tracemalloc.start()
    for turn in range(120):
        listener.hear(np.stack([0.02 * LJ, LJ]) if turn == 70 else usual)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[10] + 100_000
    assert [each.name for each in listener.names()] == BOTH


def test_threads_share_unprepared_voices(database, voices):
    fresh = Voices(database)
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda _: heard(fresh, JOHN, LJ), range(4)))
            == [heard(voices, JOHN, LJ)] * 4
        )
