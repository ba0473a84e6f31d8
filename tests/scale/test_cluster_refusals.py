"""A cluster that cannot do the work is one line of error, and never a wait without end."""

import subprocess
import sys
from pathlib import Path

import pytest

import ssdb
from scale.commands import facts, refusal
from scale.servers import HOST, Cluster, free_ports, kill


@pytest.fixture
def impatient(monkeypatch):
    connection = pytest.importorskip("ssdb_dask.connection")
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(connection, "RESTART_SECONDS", 0)


@pytest.fixture
def without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "ssdb_dask.connection", raising=False)


@pytest.fixture
def query(corpus, db):
    return "query", db.location, corpus / "mixes/0.wav"


def test_with_no_scheduler_the_search_is_exact_and_needs_no_dask(query, without_dask):
    assert facts(*query, "--search=dask") == facts(*query)


def test_a_missing_extra(corpus, query, tmp_path, without_dask):
    for command in [
        query,
        ("build", tmp_path / "db", corpus / "voices"),
        ("separate", corpus / "mixes", "-o", tmp_path / "out"),
    ]:
        assert "pip install '.[dask]'" in refusal(*command, f"--scheduler={HOST}:1")
    assert not any(tmp_path.iterdir())


def test_a_search_that_takes_no_scheduler(query):
    assert "'scheduler'" in refusal(*query, "--search=exact", f"--scheduler={HOST}:1")


@pytest.mark.parametrize("address", [f"{HOST}:{{}}", f"pigeon://{HOST}:{{}}", f"{HOST}:port"])
def test_no_scheduler_at_the_address(query, impatient, address):
    assert "no scheduler answers" in refusal(*query, "--scheduler", address.format(*free_ports(1)))


def test_losing_every_worker_and_then_the_scheduler(query, impatient, tmp_path):
    with Cluster(tmp_path) as small:
        small.staff(1)
        with ssdb.cluster(small.address) as mapper:
            assert list(mapper(abs, [-1, -2])) == [1, 2]
            small.kill_worker(*small.workers)
            with pytest.raises(ssdb.UnavailableError, match="has no workers"):
                list(mapper(abs, [-1]))
            assert "has no workers" in refusal(*query, f"--scheduler={small.address}")
            kill(small.scheduler)
            for _ in range(2):
                with pytest.raises(ssdb.UnavailableError, match="lost the scheduler"):
                    list(mapper(abs, [-1]))


def test_workers_that_cannot_see_the_files(cluster, corpus, db, tmp_path, monkeypatch):
    private = Path("/proc/self/cwd")  # Another folder for each process.
    if not private.exists():
        pytest.skip("needs Linux")
    monkeypatch.chdir(tmp_path)
    Path("in").symlink_to(corpus)
    for command in [
        ("build", tmp_path / "a.zarr", private / "in/voices"),
        ("build", private / "b.zarr", corpus / "voices"),
        ("query", private / "in/voices.zarr", corpus / "mixes/0.wav"),
        ("separate", private / "in/mixes", "-o", tmp_path / "out"),
        ("separate", corpus / "mixes", "-o", private / "out"),
        ("separate", corpus / "mixes", "-o", "out", "--db", private / "in/voices.zarr"),
    ]:
        assert f"cannot see {private}" in refusal(*command, f"--scheduler={cluster.address}")
    assert not any(Path("out").iterdir())


def test_help_loads_neither_dask_nor_numpy():
    command = sys.executable, "-X", "importtime", "-m", "ssdb.cli", "separate", "--help"
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--scheduler" in result.stdout
    assert not {"distributed", "dask", "numpy"} & set(result.stderr.split())


@pytest.mark.parametrize("address", ["", ":1", f"foo://{HOST}:1", f"tcp://{HOST}:abc"])
def test_a_malformed_address_is_refused_before_connecting(address, monkeypatch):
    connection = pytest.importorskip("ssdb_dask.connection")
    monkeypatch.setattr(connection, "Client", lambda *_, **__: pytest.fail("it connected"))
    with pytest.raises(ssdb.UnavailableError, match="give the address"), ssdb.cluster(address):
        pass
