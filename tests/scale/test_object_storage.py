"""Databases by URL, from a real S3 server."""

import os
import shutil
import subprocess
import sys

import pytest

from scale.commands import assert_same_outputs, facts, refusal
from scale.servers import Servers, start_seaweed

URL = "s3://speech/voices.zarr"


@pytest.fixture(scope="module", autouse=True)
def storage(environment, s3_port, db, tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS is not installed")
    with Servers(tmp_path_factory.mktemp("seaweed")) as servers:
        start_seaweed(servers, weed, s3_port)
        files = s3fs.S3FileSystem(skip_instance_cache=True)
        files.mkdir("speech")
        files.put(db.location, URL, recursive=True, batch_size=1)
        yield files


def test_info_and_verify(db):
    assert facts("info", URL) == facts("info", db.location) | {"database": URL}
    assert facts("verify", URL) == facts("verify", db.location)


def test_query(corpus, db):
    audio = corpus / "mixes/0.wav"
    assert facts("query", URL, audio) == facts("query", db.location, audio)


def test_separate(corpus, separated, tmp_path):
    facts("separate", corpus / "mixes", "-o", tmp_path, "--db", URL, "--device=cpu")
    assert_same_outputs(tmp_path, separated)


def test_workers_read_the_url(cluster, corpus, db, separated, tmp_path):
    audio, where = corpus / "mixes/0.wav", ("--device=cpu", f"--scheduler={cluster.address}")
    assert facts("query", URL, audio, *where) == facts("query", db.location, audio, "--device=cpu")
    facts("separate", corpus / "mixes", "-o", tmp_path, "--db", URL, *where)
    assert_same_outputs(tmp_path, separated)


@pytest.mark.parametrize("url", ["s3://absent/voices.zarr", "s3://speech/absent.zarr"])
def test_a_missing_bucket_or_database(url):
    assert f"{url}: no database here" in refusal("info", url)


@pytest.mark.parametrize("state", ["missing", "empty", "corrupt"])
def test_a_damaged_object_is_named(storage, corpus, db, state):
    url, key = f"s3://speech/{state}.zarr", f"{db.recordings[0].segment}/power/c.0.0"
    storage.put(db.location, url, recursive=True, batch_size=1)
    if state == "missing":
        storage.rm_file(f"{url}/{key}")
    else:
        storage.pipe(f"{url}/{key}", b"noise" * (state == "corrupt"))
    assert f"{key} is {state}" in refusal("verify", url)
    assert f"{key} is {state}" in refusal("query", url, corpus / "mixes/0.wav")


def test_wrong_credentials():
    # A process keeps the first credentials that it reads.
    result = subprocess.run(
        [sys.executable, "-m", "ssdb.cli", "info", URL],
        env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"},
        capture_output=True,
        text=True,
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"{URL}: access is denied" in line


def test_writing_is_refused(storage, corpus, db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = storage.find("speech", detail=True)
    for command in [
        ("build", "s3://speech/new.zarr", corpus / "voices"),
        ("add", URL, corpus / "mixes"),
        ("remove", URL, "--label=john"),
        ("compact", URL),
        ("merge", URL, db.location),
        ("export", db.location, "s3://speech/audio"),
        ("separate", corpus / "mixes", "-o", "s3://speech/out"),
    ]:
        assert "a URL is read-only" in refusal(*command)
    storage.invalidate_cache()
    assert storage.find("speech", detail=True) == before
    assert not any(tmp_path.iterdir())
