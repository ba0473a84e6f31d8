import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import ssdb
from ssdb.store import clips, segments
from ssdb_store.sounds import RATE, files, save, table, voice


def spectra(db):
    return np.concatenate([rows for _, rows in db.blocks()])


def test_entries_are_the_frames_of_the_files_and_lead_back_to_them(built, voices):
    db = ssdb.open(built)
    assert isinstance(db, ssdb.Table)
    assert db.labels == ("ana", "ben")
    assert list(table(db)) == list(range(db.shape[0]))
    recording, sound = db.recordings[2], voice(120, seed=1)
    frames = recording.frames(np.arange(recording.entries))
    assert len(frames) >= db.framing.count(len(sound)) - 1
    expected = abs(db.framing.analyse(sound - sound.mean()))[frames] ** 2
    ids = recording.first_id + np.arange(recording.entries)
    np.testing.assert_allclose(db.spectra(ids), expected, rtol=1e-3, atol=1e-6)
    assert db.locate([ids[10]]) == [ssdb.Place("ben", f"{voices}/ben/take1.wav", 0.288)]
    assert np.array_equal(db.spectra([[9, 2], [9, 70]])[:, 1], spectra(db)[[2, 70]])
    assert db.spectra(np.empty((0, 3), int)).shape == (0, 3, 1025)
    assert table(pickle.loads(pickle.dumps(db))) == table(db)


@pytest.mark.parametrize("ids", [[-1], [10**9], [0.5], [0]])
def test_an_id_outside_a_view_is_refused(built, ids):
    with pytest.raises(ssdb.InputError, match="id"):
        ssdb.open(built).select(["ben"]).spectra(ids)


def test_a_long_file_streams_to_the_same_entries(tmp_path, monkeypatch):
    sound = np.random.default_rng(0).normal(0, 0.1, 75 * RATE).astype(np.float32)
    monkeypatch.setattr(clips, "_KEPT_VALUES", 0)
    db = ssdb.build(tmp_path / "db", save(tmp_path / "a.wav", sound), centroids=2)
    expected = abs(db.framing.analyse(sound - sound.mean()))[: db.shape[0]] ** 2
    np.testing.assert_allclose(spectra(db), expected, rtol=1e-3, atol=1e-5)
    assert np.array_equal(np.concatenate([*db.waveform(db.recordings[0])]), sound)


@pytest.mark.parametrize(("gain", "offset"), [(1e-8, 0), (1e4, 0), (1, 0.4)])
def test_level_and_offset_change_only_the_scale(tmp_path, gain, offset):
    sound = np.concatenate([np.zeros(RATE), voice(220), np.zeros(RATE), voice(220), np.zeros(RATE)])
    plain = ssdb.build(tmp_path / "a", save(tmp_path / "a.wav", sound))
    db = ssdb.build(tmp_path / "b", save(tmp_path / "b.wav", gain * sound + offset))
    assert db.recordings[0].spans == plain.recordings[0].spans
    np.testing.assert_allclose(spectra(db) / gain**2, spectra(plain), rtol=0.01, atol=1e-5)
    seconds = np.array([place.seconds for place in db.locate(range(db.shape[0]))])
    assert np.minimum(abs(seconds - 1.5), abs(seconds - 3.5)).max() < 0.5 + 0.064


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 96_000])
def test_other_rates_are_resampled_from_the_first_channel_with_sound(tmp_path, rate):
    sound = np.stack([np.zeros(rate), voice(250, rate=rate), voice(100, rate=rate)], axis=1)
    db = ssdb.build(tmp_path / "db", save(tmp_path / "a.wav", sound + 0.3, rate))
    assert db.recordings[0].samples == RATE
    assert spectra(db).mean(0).argmax() == 250 * 2048 // RATE


def test_a_file_shorter_than_a_frame_is_padded(tmp_path):
    db = ssdb.build(tmp_path / "db", save(tmp_path / "a.wav", voice(220, 0.05)))
    assert db.shape[0] > 0
    assert all(len(db.centroids(length).spectra) == 1 for length in db.centroid_lengths)


def test_bad_files_are_refused_after_the_others_are_stored(tmp_path, extra):
    folder = extra.parent
    save(folder / "a-zeros.wav", np.zeros(RATE))
    save(folder / "b-empty.wav", np.zeros(0))
    save(folder / "c-loud.wav", 1e30 * voice(220))
    (folder / "d.m4a").write_bytes(b"ftyp")
    with pytest.raises(ssdb.RefusedError) as refusal:
        ssdb.build(tmp_path / "db", folder)
    causes = ["silent", "no samples", "level", "not audio"]
    assert all(c in p for c, p in zip(causes, refusal.value.problems, strict=True))
    assert [each.file for each in ssdb.open(tmp_path / "db").recordings] == [str(extra)]
    with pytest.raises(ssdb.RefusedError, match="no such file"):
        ssdb.build(tmp_path / "none", tmp_path / "absent.wav")
    assert not (tmp_path / "none").exists()


def test_the_same_audio_twice_changes_nothing(path, voices, tmp_path):
    before, seen = files(path), []
    copy = save(tmp_path / "cy/copy.wav", voice(220, seed=1), format="WAVEX")
    ssdb.add(path, [voices, copy], watch=seen.append)
    assert files(path) == before
    assert seen[-1] == ssdb.Outcome(str(copy), "duplicate", "ana")


def test_a_duplicate_within_a_build_is_not_left_on_the_disk(tmp_path):
    secret = voice(220)
    for name, sound in [("ana/a", secret), ("ben/a", secret), ("ben/b", voice(120))]:
        save(tmp_path / f"in/{name}.wav", sound)
    assert len(ssdb.build(tmp_path / "db", tmp_path / "in").recordings) == 2
    ssdb.remove(tmp_path / "db", labels="ana")
    assert not any(secret[:16].tobytes() in data for data in files(tmp_path / "db").values())


def test_build_touches_nothing_that_it_did_not_make(path, voices, tmp_path, extra):
    (path.parent / "headless").mkdir()
    (path.parent / "headless/segment-0123456789abcdef").write_text("all that is left")
    before = files(tmp_path)
    for target in (path, extra, extra.parent, path.parent / "headless"):
        with pytest.raises(ssdb.DatabaseError, match=r"already exists|run ssdb repair"):
            ssdb.build(target, voices)
    with pytest.raises(ssdb.DatabaseError, match="no database here"):
        ssdb.add(extra.parent, voices)
    assert files(tmp_path) == before
    (path / "notes.txt").write_text("mine")
    ssdb.remove(path, labels=["ana", "ben"])
    ours = {"ssdb.lock", "spare.json"}
    assert {each.name for each in path.iterdir()} - ours == {"notes.txt", "zarr.json"}


def test_an_interrupted_build_resumes_without_reading_finished_files(
    tmp_path, voices, built, monkeypatch
):
    def interrupt(outcome):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ssdb.build(tmp_path / "db", voices, mapper=map, watch=interrupt)
    with pytest.raises(ssdb.DatabaseError, match="run it again to resume"):
        ssdb.open(tmp_path / "db")
    read, blocks = [], ssdb.audio.blocks
    monkeypatch.setattr(ssdb.audio, "blocks", lambda p, *rest: read.append(p) or blocks(p, *rest))
    assert table(ssdb.build(tmp_path / "db", voices)) == table(ssdb.open(built))
    assert {each.parent.name for each in read} == {"ben"}
    assert ssdb.verify(tmp_path / "db").leftovers == ()


def test_jobs_can_be_pickled_and_repeated(tmp_path, voices, built, monkeypatch):
    def elsewhere(function, jobs):
        for job in jobs:
            function, job = pickle.loads(pickle.dumps((function, job)))
            function(job)
            yield pickle.loads(pickle.dumps(function(job)))

    monkeypatch.setattr(segments, "SECONDS", 1)
    db, expected = ssdb.build(tmp_path / "db", voices, mapper=elsewhere), ssdb.open(built)
    assert len({each.segment for each in db.recordings}) == 4
    assert table(db) == table(expected)
    length = db.centroid_lengths[0]
    assert np.array_equal(db.centroids(length).spectra, expected.centroids(length).spectra)


def test_centroids_alone_keep_no_audio_and_no_paths(tmp_path, voices, built, extra):
    db = ssdb.build(tmp_path / "db", voices, frames=False, credit="Synthetic")
    length = db.centroid_lengths[0]
    assert (db.shape, db.credit, table(db)) == ((0, 1025), "Synthetic", {})
    assert np.array_equal(db.centroids(length).spectra, ssdb.open(built).centroids(length).spectra)
    assert not list((tmp_path / "db").glob("segment-*"))
    assert b"voices/" not in (tmp_path / "db/zarr.json").read_bytes()
    with pytest.raises(ssdb.InputError, match="cannot grow"):
        ssdb.add(db.location, extra)
    with pytest.raises(ssdb.InputError, match="keeps no audio"):
        ssdb.remove(db.location, files="take1.wav", labels="ana")
    ssdb.add(db.location, extra, label="cy")
    assert ssdb.remove(db.location, labels="ana").labels == ("ben", "cy")


@pytest.mark.parametrize(
    "options",
    [
        {"centroids": 0},
        {"centroids": 10**6},
        {"label": " "},
        {"framing": ssdb.Framing(16_000, 2**20)},
    ],
)
def test_unusable_settings_are_refused_before_anything_is_written(tmp_path, voices, options):
    with pytest.raises(ssdb.InputError):
        ssdb.build(tmp_path / "db", voices, **options)
    assert not (tmp_path / "db").exists()


def test_a_file_name_that_is_not_unicode_is_stored_as_text(tmp_path, extra):
    try:
        odd = extra.rename(extra.with_name(os.fsdecode(b"caf\xe9.wav")))
    except OSError:
        pytest.skip("this file system takes only Unicode names")
    assert Path(ssdb.build(tmp_path / "db", odd).recordings[0].file).name == r"caf\xe9.wav"
    assert ssdb.remove(tmp_path / "db", files=odd).labels == ()


def test_the_first_add_makes_the_database(tmp_path, extra):
    with pytest.raises(ssdb.InputError):
        ssdb.add(tmp_path / "new.zarr", tmp_path / "absent.wav")
    assert not (tmp_path / "new.zarr").exists()
    added = ssdb.add(tmp_path / "new.zarr", extra, label="Ana")
    assert added.labels == ("Ana",)
    assert table(added) == table(ssdb.build(tmp_path / "built.zarr", extra))
