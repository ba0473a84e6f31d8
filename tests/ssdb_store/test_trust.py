import asyncio
import errno
import itertools
import json
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import zarr
from numcodecs import Zstd

import ssdb
from ssdb_store.sounds import files, forge, save, table, voice

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


@posix_only
def test_kills_corruptions_and_crowds_lose_nothing():
    trials = "--kills=14", "--corruptions=40", "--repairs=6"
    line = [sys.executable, ROOT / "tools/torture.py", *trials]
    result = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("nothing lost") == 4
    assert all(stage in result.stdout for stage in ("old, with leftovers", "new"))


def test_a_disk_that_fills_at_any_step_leaves_a_whole_version(path, extra, monkeypatch):
    before, fsync = files(path), os.fsync
    for step in itertools.count():
        calls = itertools.count()

        def failing(descriptor, step=step, calls=calls):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", failing)
        with pytest.raises(ssdb.DatabaseError, match="No space left"):
            ssdb.add(path, extra)
        if ssdb.verify(path).version > 1:
            break
        assert files(path) == before
    assert step > 10
    assert len(ssdb.open(path).recordings) == 5


def test_no_write_outlives_the_one_that_filled_the_disk(path, tmp_path, monkeypatch):
    long = save(tmp_path / "cy/long.wav", np.tile(voice(170, seed=4), 20))
    before, write = files(path), zarr.storage.LocalStore.set

    async def filling(store, key, value):
        if key == "audio/c.0":
            raise OSError(errno.ENOSPC, "No space left on device")
        await asyncio.sleep(0.2 * key.startswith("audio/c."))
        await write(store, key, value)

    monkeypatch.setattr(zarr.storage.LocalStore, "set", filling)
    with pytest.raises(ssdb.DatabaseError, match="No space left"):
        ssdb.add(path, long)
    time.sleep(0.4)
    assert files(path) == before


@posix_only
def test_a_chunk_that_cannot_be_written_changes_nothing(path, extra):
    before = files(path)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))"
    line = [sys.executable, "-c", f"{limit}; from ssdb.cli import main; main()", "add", path, extra]
    result = subprocess.run(line, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert files(path) == before


def test_every_flipped_byte_of_the_manifest_is_caught(path):
    document = (path / "zarr.json").read_bytes()
    for position in range(len(document)):
        damaged = bytearray(document)
        damaged[position] ^= 1 << position % 8
        with pytest.raises(ssdb.DatabaseError):
            ssdb.store.manifest.decode(bytes(damaged), "db")


def test_sound_chunks_in_each_others_place_are_caught(path):
    first, second = path.glob("segment-*/power/c.0.0")
    first.write_bytes(second.read_bytes())
    with pytest.raises(ssdb.DatabaseError, match=f"{first.relative_to(path)} is corrupt"):
        table(ssdb.open(path))


def test_a_newer_format_and_other_zarr_are_refused(path, tmp_path, extra):
    root = {"zarr_format": 3, "node_type": "group", "attributes": {"ssdb_format": 2}}
    (path / "zarr.json").write_text(json.dumps(root))
    before = files(path)
    for use in (ssdb.open, ssdb.compact, lambda path: ssdb.add(path, extra)):
        with pytest.raises(ssdb.DatabaseError, match=r"format 2 is newer.*upgrade"):
            use(path)
    assert files(path) == before
    zarr.create_group(tmp_path / "plain")
    with pytest.raises(ssdb.DatabaseError, match="not an ssdb database"):
        ssdb.open(tmp_path / "plain")


def power_of(manifest):
    return manifest["parts"][manifest["recordings"][0]["segment"]]["arrays"]["power"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: power_of(m).update(shape=[2**40, 1025]),
        lambda m: power_of(m).update(shape=[2**40, 1025], rows=2**40),
        lambda m: power_of(m).update(dtype="object"),
        lambda m: power_of(m).update(compressed=True),
        lambda m: m["parts"].update({"../outside": {"metadata": 0, "arrays": {}}}),
        lambda m: m["recordings"][0].update(spans=[[0, 2**40]]),
        lambda m: m["recordings"][0].update(samples=2**40),
        lambda m: m["recordings"][1].update(first_id=0),
        lambda m: m.update(
            next_id=999, recordings=[*m["recordings"], m["recordings"][0] | {"first_id": 500}]
        ),
        lambda m: m["voices"].update(ana=m["voices"]["ben"]),
        lambda m: m["settings"]["framing"].update(frame=2**40),
    ],
)
def test_a_forged_manifest_is_refused_on_opening(path, edit):
    forge(path, lambda manifest: None)
    assert ssdb.open(path).labels == ("ana", "ben")
    forge(path, edit)
    with pytest.raises(ssdb.DatabaseError, match="damaged"):
        ssdb.open(path)


def test_a_chunk_that_unpacks_beyond_its_size_is_refused(path):
    length = ssdb.open(path).centroid_lengths[0]
    chunk = next(path.glob(f"centroids-*/{length}ms/c.0.0"))
    chunk.write_bytes(Zstd().encode(bytes(1 << 26)) + bytes(4))
    part, checksum = chunk.parents[1].name, zlib.crc32(chunk.read_bytes())
    forge(path, lambda m: m["parts"][part]["arrays"][f"{length}ms"].update(chunks=[checksum]))
    with pytest.raises(ssdb.DatabaseError, match="not the size"):
        ssdb.open(path).centroids(length)


def test_codecs_named_by_a_stranger_are_never_used(path):
    expected = table(ssdb.open(path))
    metadata = next(path.glob("segment-*/power/zarr.json"))
    metadata.write_text(metadata.read_text().replace('"crc32c"', '"numcodecs.pickle"'))
    assert table(ssdb.open(path)) == expected
    with pytest.raises(ssdb.DamageError, match=r"power/zarr\.json is corrupt"):
        ssdb.verify(path)


def test_plain_zarr_reads_every_array(built):
    db, root = ssdb.open(built), zarr.open(built, mode="r")
    manifest, length = root.attrs["manifest"], db.centroid_lengths[0]
    segment = root[manifest["recordings"][0]["segment"]]
    ana = db.select("ana")
    assert segment["power"][:].tobytes() == b"".join(table(ana).values())
    assert np.array_equal(segment["audio"][:16_000], next(db.waveform(db.recordings[0])))
    centroids = root[manifest["voices"]["ana"]["part"]][f"{length}ms"]
    assert np.array_equal(centroids[:], ana.centroids(length).spectra)


def test_a_url_opens_read_only(built, extra):
    store = pytest.importorskip("fsspec").filesystem("memory")
    store.put(str(built), "/voices.zarr", recursive=True)
    url = "memory://voices.zarr"
    assert table(ssdb.open(url)) == table(ssdb.open(built))
    assert ssdb.verify(url).parts == 4
    with pytest.raises(ssdb.DatabaseError, match="read-only"):
        ssdb.add(url, extra)
    store.rm(store.glob("/voices.zarr/segment-*/power/c.0.0")[0])
    with pytest.raises(ssdb.DatabaseError, match=r"power/c\.0\.0 is missing"):
        table(ssdb.open(url))
    store.rm("/voices.zarr", recursive=True)
    for nowhere in (url, "no-such-scheme://voices.zarr"):
        with pytest.raises(ssdb.DatabaseError):
            ssdb.open(nowhere)
