import numpy as np
import pytest

import ssdb
from ssdb.search import cpu
from ssdb.search.exact import Streamed
from ssdb.testing import Conformance, check, speechlike


class TestExact(Conformance):
    def make(self, table):
        return ssdb.searcher(table, "exact", device="cpu")


class TestExactWithPairedBound(TestExact):
    shape = cpu._SMALL + 1, 33


class TestStreamed(Conformance):
    def make(self, table):
        return Streamed(table, "cpu", part_bytes=50_000)


class TestFaiss(Conformance):
    recall = 0.9

    def make(self, table):
        pytest.importorskip("faiss")
        return ssdb.searcher(table, "faiss", device="cpu", smallest=0)


def test_the_check_notices_wrong_hits():
    entries, queries = speechlike(50, 9), speechlike(4, 9, seed=1)
    ids, divergences, gains = vars(ssdb.searcher(entries).search(queries, 3)).values()
    assert (
        check(ssdb.Hits(ids[:, 1:], divergences[:, 1:], gains[:, 1:]), queries, entries, 2) == 0.5
    )
    for wrong in [
        (ids, divergences + 0.01, gains),
        (ids, divergences, gains * 1.01),
        (ids[:, ::-1], divergences[:, ::-1], gains[:, ::-1]),
        (np.where(ids == ids[0, 0], -1, ids), divergences, gains),
    ]:
        with pytest.raises(AssertionError):
            check(ssdb.Hits(*wrong), queries, entries, 3)
