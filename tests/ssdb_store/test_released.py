"""Databases that release 0.1.0 wrote open whole. Zarr itself says what is in them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import zarr
from numpy.testing import assert_array_equal

import ssdb
from ssdb_store.sounds import save, table, voice

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = FIXTURES / "format-1.zarr"


def test_settings_places_and_attachments():
    db = ssdb.open(RELEASED)
    assert ssdb.verify(RELEASED).parts == 5
    assert (db.framing, db.labels) == (ssdb.Framing(2000, 64, 16), ("high", "low"))
    assert (db.credit, db.version, list(db.centroid_lengths)) == (
        "Synthetic tones",
        2,
        [64, 128, 256],
    )
    assert db.locate([40]) == [ssdb.Place("low", "low/tone.wav", 0.04)]
    assert db.spectra([10, 40]).argmax(1).tolist() == [16, 8]
    assert db.attachment("example").arrays["values"].tolist() == [1, 2, 3]
    assert db.attachment("example").attributes == {"note": "plain"}


@pytest.mark.parametrize(("index", "label"), list(enumerate(["high", "low"])))
def test_every_entry_sample_and_centroid(index, label, tmp_path):
    db, root = ssdb.open(RELEASED).select(label), zarr.open(RELEASED, mode="r")
    manifest = root.attrs["manifest"]
    segment, stored = root[manifest["recordings"][index]["segment"]], manifest["voices"][label]
    assert table(db) == dict(enumerate(map(np.ndarray.tobytes, segment["power"][:]), 34 * index))
    ssdb.export(db, tmp_path)
    assert_array_equal(soundfile.read(tmp_path / label / "tone.wav")[0], segment["audio"][:])
    for length, counts in stored["counts"].items():
        centroids = db.centroids(int(length))
        assert_array_equal(centroids.spectra, root[stored["part"]][f"{length}ms"][:])
        assert list(centroids.counts) == counts


def test_it_can_be_merged_and_changed(tmp_path):
    before, path = ssdb.open(RELEASED), shutil.copytree(RELEASED, tmp_path / "db")
    assert table(ssdb.merge(tmp_path / "copy", RELEASED)) == table(before)
    ssdb.add(path, save(tmp_path / "more.wav", voice(150)), label="low")
    ssdb.remove(path, labels=["high"])
    after = ssdb.compact(path)
    assert after.labels == ("low",) and not ssdb.verify(path).leftovers
    assert table(after).items() > table(before.select("low")).items()


def test_its_faiss_index_is_used():
    pytest.importorskip("faiss")
    db = ssdb.open(FIXTURES / "format-1-indexed.zarr")
    search = ssdb.searcher(db, "faiss", device="cpu")
    assert search.effort == 8  # With no index, so few entries would be searched exactly.
    assert_array_equal(search.search(db.spectra(np.arange(68)), 1).ids[:, 0], np.arange(68))
