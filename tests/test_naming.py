"""Outputs get their speakers' names, and strangers get none."""

import shlex
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from scipy.signal import butter, sosfilt

import ssbss
import ssdb
import ssdb.cli
from conversations import CORI, conversation, speech
from ssbss import naming
from ssbss.cli import main
from ssbss.cli.demo import AUDIO
from ssbss.naming import Listener, Voices
from ssbss.naming.sample import Sample
from ssbss.naming.voices import SHORTLIST
from ssbss.talkers.cells import cells_of, framing_at
from ssbss.talkers.voice import Voice, features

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


@pytest.mark.parametrize("label", BOTH)
def test_a_tune_has_no_name(database, label):
    time, voices = np.arange(RATE // 3) / RATE, Voices(database.select(label))
    for lowest in 110, 220:
        pitches = lowest * 2 ** (np.random.default_rng(0).integers(0, 12, (24, 1, 1)) / 12)
        harmonics = np.arange(1, 16)[:, None]
        notes = np.sin(2 * np.pi * pitches * harmonics * time) / harmonics * np.exp(-12 * time)
        assert names(voices, notes.sum(axis=1).ravel()) == ["source1"]


def test_bands_in_which_the_other_output_is_loud_count_less(voices, monkeypatch):
    """Above 4 kHz, both outputs hold a good part of the other voice."""
    high = sosfilt(butter(8, 0.5, "high", output="sos"), 3 * LJ)

    def lead():
        sample = Sample(2, RATE)
        sample.add(np.stack([JOHN + high, 0.1 * LJ + 2 * high]))
        return voices.leads(sample.voices()[0])["john"]

    wary = lead()
    monkeypatch.setattr("ssbss.naming.sample._CROSSTALK", 0)
    assert wary > lead() + 0.005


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


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """The two voices, and both played at other speeds."""
    root = tmp_path_factory.mktemp("crowd")
    for voice in BOTH:
        said = enrolled(voice)
        for rate in (RATE, *range(10_000, 14_000, 1000), *range(19_000, 24_000, 1000)):
            folder = root / "crowd" / (voice if rate == RATE else f"{voice}{rate}")
            folder.mkdir(parents=True)
            soundfile.write(folder / "a.wav", said if rate == RATE else said[:100_000], rate)
    return ssdb.build(root / "db", root / "crowd", frames=False)


def test_many_labels_are_shortlisted(crowd):
    assert len(crowd.labels) > SHORTLIST
    assert names(Voices(crowd), JOHN, LJ) == BOTH


def test_labels_are_found_by_the_users_own_search(crowd):
    def blind_to_john(table, *, device):
        exact = ssdb.searcher(table, device=device)
        if table.shape[1] == 1120 and table.shape[0] > 2:  # The prints.
            search = exact.search

            def other_hits(power, k=1):
                hits = search(power, k)
                return replace(hits, ids=np.maximum(hits.ids, crowd.labels.index("john") + 1))

            exact.search = other_hits
        return exact

    result = ssbss.separate(MIXTURE, RATE, database=crowd, search=blind_to_john, device="cpu")
    assert {*result.names} & {*BOTH} == {"ljspeech"}


def test_an_index_gives_the_same_names_without_reading_centroids(crowd, monkeypatch):
    expected = heard(Voices(crowd), JOHN[:9000], LJ[:9000])
    assert CliRunner().invoke(ssdb.cli.main, ["index", crowd.location]).exit_code == 0
    centroids = ssdb.Database.centroids

    def of_others(database, milliseconds):
        assert database.location != crowd.location
        return centroids(database, milliseconds)

    monkeypatch.setattr(ssdb.Database, "centroids", of_others)
    assert heard(Voices(crowd.latest()), JOHN[:9000], LJ[:9000]) == expected
    monkeypatch.setattr("ssbss.assembly.MOST_LABELS", len(crowd.labels) - 1)
    result = ssbss.separate(MIXTURE, RATE, database=crowd.latest(), device="cpu")
    assert sorted(result.names) == BOTH


def test_an_index_of_another_model_is_passed_over_and_a_forged_one_refused(database):
    view = database.select("john")
    ((name, made),) = naming.attachments(view).items()
    forged = {key: rows[:, :9] for key, rows in made.arrays.items()}
    assert names(Voices(ssdb.attach(view, name, forged, {"model": 0})), JOHN) == ["john"]
    with pytest.raises(ssdb.DatabaseError, match="index is damaged"):
        names(Voices(ssdb.attach(view, name, forged, made.attributes)), JOHN)


def test_prints_follow_a_growing_database_and_do_not_pile_up(tmp_path):
    path = tmp_path / "db"
    for label in BOTH:
        grown = ssdb.add(path, AUDIO / "references" / f"{label}.flac", label=label)
        voice = JOHN if label == "john" else LJ
        assert names(Voices(grown), voice) == [label]
        naming.index(grown)
    ssdb.compact(path)
    assert len(list(path.glob("attachment-*"))) == 1


def test_a_track_named_once_is_known_at_the_next_meeting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monday = conversation([(0, 30, 0, 3), (1, 120, 2.5, 14), (0, 30, 13, 16)])[0]
    later = [(1, 160, 0, 14), (CORI, 60, 14.5, 21), (1, 160, 20.5, 26)]
    soundfile.write("it's monday.wav", monday, RATE)
    soundfile.write("tuesday.wav", conversation(later)[0][14 * RATE :], RATE)

    def run(command, *line):
        result = CliRunner().invoke(command, line)
        assert result.exit_code == 0
        return result.stdout

    summary = run(main, "separate", "it's monday.wav", "--out=-o $ut").splitlines()
    program, *line, _ = shlex.split(next(each for each in summary if "ssdb add" in each))
    assert (program, line[2]) == ("ssdb", "./-o $ut/it's monday/source2.wav")
    run(ssdb.cli.main, *line, "Ana")
    assert "ssdb add voices.zarr out/tuesday/source1.wav" in run(
        main, "separate", "tuesday.wav", "-o", "out", "--db", "voices.zarr"
    )
    assert {each.name for each in Path("out/tuesday").glob("*.wav")} == {"Ana.wav", "source1.wav"}
    listened = run(main, "turns", "tuesday.wav", "--db", "voices.zarr")
    for rttm in listened, Path("out/tuesday/turns.rttm").read_text():
        assert [each.split()[7] for each in rttm.splitlines()][-1] == "Ana"


def test_enrolled_voices_link_one_persons_speech_and_part_two_peoples(voices):
    def voice(talker, start):
        said = speech(talker)[None, start * RATE : (start + 5) * RATE]
        found = features(cells_of(said, framing := framing_at(RATE)).power, framing)
        return Voice.of(found, np.ones(len(found)))

    assert voices.kinship(voice(0, 0), voice(0, 10)) > 2
    assert voices.kinship(voice(0, 0), voice(1, 10)) < -2
    assert voices.kinship(voice(CORI, 0), voice(CORI, 10)) == pytest.approx(0, abs=0.5)


def test_a_few_words_in_a_long_recording_are_found_in_flat_memory(voices):
    listener, hiss = Listener(voices, 2, RATE, None), np.random.default_rng(0).normal(size=len(LJ))
    usual, held = np.stack([JOHN, 0.02 * JOHN + 1e-4 * hiss]), []
    tracemalloc.start()
    for turn in range(120):
        listener.hear(np.stack([0.02 * LJ, LJ]) if turn == 70 else usual)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[40] + 100_000
    assert [each.name for each in listener.names()] == BOTH


def test_threads_share_unprepared_voices(database, voices):
    fresh = Voices(database)
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda _: heard(fresh, JOHN, LJ), range(4)))
            == [heard(voices, JOHN, LJ)] * 4
        )
