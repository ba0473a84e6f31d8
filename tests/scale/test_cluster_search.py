"""Search over shards on two workers gives the results of one process."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ssdb
from scale.commands import facts
from scale.servers import until
from ssdb.testing import Conformance, speechlike


class TestSharded(Conformance):
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def connected(cls, environment, servers):
        servers.staff(2)
        cls.address = servers.address

    def make(self, table):
        return ssdb.searcher(table, "dask", device="cpu", scheduler=self.address)


def assert_same_hits(found, db, power, k):
    expected = ssdb.searcher(db, device="cpu").search(power, k)
    np.testing.assert_equal(vars(found), vars(expected))


@pytest.fixture
def power(corpus, db):
    return ssdb.sample_queries(corpus / "mixes", db.framing, 50)


def test_a_query_reads_as_in_one_process(cluster, corpus, db):
    command = "query", db.location, corpus / "mixes/0.wav", "--device=cpu", "--label=ljspeech"
    assert facts(*command, f"--scheduler={cluster.address}") == facts(*command)


def test_shards_stay_resident_and_keep_their_ids(cluster, db, power, tmp_path):
    path = shutil.copytree(db.location, tmp_path / "db.zarr")
    gapped = ssdb.remove(path, files=["john/02.flac"])
    search = ssdb.searcher(gapped, "dask", device="cpu", scheduler=cluster.address)
    path.rename(tmp_path / "away")
    hits = search.search(power, 5)
    (tmp_path / "away").rename(path)
    assert_same_hits(hits, gapped, power, 5)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_table_beyond_the_workers_memory_is_streamed(cluster):
    entries, power = speechlike(6000, 1025), speechlike(9, 1025, seed=1)
    search = ssdb.searcher(
        entries, "dask", device="cpu", scheduler=cluster.address, memory=32 << 20
    )
    assert_same_hits(search.search(power, 3), entries, power, 3)


def test_compare_measures_it_only_with_a_scheduler(cluster, corpus, db):
    command = "compare", db.location, corpus / "mixes", "--search=dask", "--frames=20"
    _, sharded = facts(*command, f"--scheduler={cluster.address}")["strategies"]
    assert (sharded["name"], sharded["recall_at_k"], sharded["excess"]) == ("dask", 1, 0)
    assert "--scheduler" in facts(*command)["skipped"]["dask"]


def test_a_search_outlives_a_worker(cluster, db, power):
    search = ssdb.searcher(db, "dask", device="cpu", scheduler=cluster.address)
    with cluster.client() as client, ThreadPoolExecutor() as pool:
        holding = client.has_what()
        assert all(holding[address] for address in cluster.workers)
        victim = next(iter(cluster.workers))
        cluster.workers[victim].suspend()
        try:
            searching = pool.submit(search.search, power, 5)
            until(lambda: client.processing()[victim])
            assert not searching.done()
        finally:
            cluster.kill_worker(victim)
    assert_same_hits(searching.result(), db, power, 5)
    ids = searching.result().ids
    np.testing.assert_array_equal(search.spectra(ids), ssdb.searcher(db, device="cpu").spectra(ids))
