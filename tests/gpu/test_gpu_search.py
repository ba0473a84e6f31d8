"""Exact search on the GPU against float64."""

from collections import Counter
from typing import Any

import numpy as np
import pytest

import ssdb
from gpu.emulator import RawModule
from ssdb import testing
from ssdb.cuda import program
from ssdb.devices import to_device
from ssdb.search import cuda
from ssdb.search.exact import Streamed
from ssdb.search.tables import ArrayTable
from ssdb.testing import check, speechlike

pytestmark = pytest.mark.usefixtures("cupy")


class TestResident(testing.Conformance):
    def make(self, table: ssdb.Table) -> ssdb.Strategy:
        return ssdb.searcher(table, device="cuda")


def exact(queries: np.ndarray, entries: np.ndarray, k: int) -> bool:
    return check(ssdb.searcher(entries, device="cuda").search(queries, k), queries, entries, k) == 1


def nearest(weights: np.ndarray, queries: np.ndarray, k: int) -> list[np.ndarray]:
    """Rows, and mean products."""
    entries = weights.astype(np.float32), np.ones(len(weights)), np.arange(len(weights))
    scanner = cuda.Scanner(*(to_device(each, "cuda") for each in entries))
    hits = scanner.search(to_device(queries, "cuda"), k)
    return [hits.ids.get(), hits.gains.get()]


@pytest.mark.parametrize(
    ("count", "entries", "bins", "k"),
    [
        (33, 65, 17, 1),
        (32, 64, 16, 64),
        (5, 130, 1025, 4),
        (3, 17_000, 9, 2),
        (3, 700, 31, 256),
        (3, 700, 31, 257),
        (2, 700, 31, 700),
    ],
)
def test_any_shape(count: int, entries: int, bins: int, k: int) -> None:
    assert exact(speechlike(count, bins, seed=1), speechlike(entries, bins), k)


def test_extreme_ranges() -> None:
    rng = np.random.default_rng(0)
    spectra = 10 ** (rng.uniform(-14, 0, (340, 40)) + rng.uniform(-30, 38, (340, 1)))
    spectra = spectra.astype(np.float32)
    assert exact(spectra[:40], spectra[40:], 3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_largest_float32_is_a_level_like_any_other(device: str) -> None:
    entries, queries = np.full((2, 3), np.finfo(np.float32).max), speechlike(2, 3)
    assert check(ssdb.searcher(entries, device=device).search(queries, 2), queries, entries, 2) == 1


@pytest.mark.parametrize("k", [1, 5])
def test_entries_that_bfloat16_cannot_tell_apart(k: int) -> None:
    steps = np.random.default_rng(0).permutation(1000)
    rows, _ = nearest(np.ones((1000, 33)) + 4e-6 * steps[:, None], np.ones((2, 33)), k)
    assert rows.tolist() == [np.argsort(steps)[:k].tolist()] * 2


def test_the_worst_rounding_does_not_hide_the_winner() -> None:
    """The loser's factors both lose nearly 2^-7, and the winner's lose nothing."""
    almost = 1 + 2.0**-7 - 2.0**-20
    weights = np.array([[2 * almost, 1e-9], [1e-9, 1 + 2.0**-6]])
    assert nearest(weights, np.array([[almost / 2, 1]]), 1)[0].tolist() == [[1]]


def test_equal_entries_come_in_order() -> None:
    rows, products = nearest(np.ones((300, 20)), np.ones((2, 20)), 7)
    assert rows.tolist() == [list(range(7))] * 2
    assert (products == 1).all()


@pytest.fixture
def allocated(cupy: Any, monkeypatch: pytest.MonkeyPatch) -> list[Any]:
    arrays, empty = [], cupy.empty

    def recorded(*args: Any, **options: Any) -> Any:
        arrays.append(empty(*args, **options))
        return arrays[-1]

    monkeypatch.setattr(cupy, "empty", recorded)
    return arrays


def test_scratch_memory_is_bounded(allocated: list[Any], monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cuda, "SCRATCH_BYTES", 200_000)
    assert exact(speechlike(300, 9, seed=1), speechlike(256, 9), 2)
    assert max(array.nbytes for array in allocated) < 200_000


@pytest.mark.usefixtures("emulated")
def test_the_bound_leaves_few_entries_to_score(allocated: list[Any]) -> None:
    assert exact(speechlike(20, 65, seed=1), speechlike(5000, 65), 4)
    (room,) = (array.get() for array in allocated if array.dtype == np.uint64)
    assert 4 <= (room.view(np.int64) != -1).sum(axis=1).mean() < 8


def test_a_streamed_table() -> None:
    queries, entries = speechlike(9, 17, seed=1), speechlike(1000, 17)
    table = testing.GappedTable(entries)
    hits = Streamed(table, "cuda", part_bytes=1).search(queries, 3)
    assert check(hits, queries, entries, 3, table.ids) == 1


@pytest.mark.parametrize("value", [np.nan, np.inf, -1.0])
def test_a_bad_query_on_the_device_spoils_only_its_own_hits(value: float) -> None:
    queries, entries = speechlike(3, 40, seed=1), speechlike(100, 40)
    queries[1, 35] = value
    strategy = ssdb.searcher(entries, device="cuda")
    with pytest.raises(ssdb.InputError, match="query 1, bin 35"):
        strategy.search(queries)
    hits = strategy.search(to_device(queries, "cuda"), 2)
    ids, divergences, gains = (each.get() for each in vars(hits).values())
    assert np.isnan(divergences[1]).all() and np.isnan(gains[1]).all()
    assert np.isin(ids, range(100)).all()
    assert check(ssdb.Hits(ids[::2], divergences[::2], gains[::2]), queries[::2], entries, 2) == 1


def test_a_cpu_strategy_refuses_a_bad_query_from_the_device() -> None:
    with pytest.raises(ssdb.InputError, match="query 0, bin 0"):
        ssdb.searcher(speechlike(9, 4), device="cpu").search(to_device(-np.ones((1, 4)), "cuda"))


def test_the_host_never_waits(transfers: Counter[str]) -> None:
    strategy = ssdb.searcher(ArrayTable(speechlike(100, 17)), device="cuda")
    queries, before = to_device(speechlike(5, 17), "cuda"), transfers.copy()
    assert strategy.spectra(strategy.search(queries, 2).ids).shape == (5, 2, 17)
    assert transfers == before


@pytest.mark.usefixtures("emulated")
def test_without_tensor_cores(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(RawModule, "architecture", 750)
    monkeypatch.setattr(cuda, "program", program.__wrapped__)
    older = cuda.kernels()
    monkeypatch.setattr(cuda, "kernels", lambda: older)
    assert exact(speechlike(40, 37, seed=1), speechlike(200, 37), 3)
