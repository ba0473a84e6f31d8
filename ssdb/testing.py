"""The conformance suite for search strategies. It needs pytest.

class TestMine(ssdb.testing.Conformance):
    def make(self, table):
        return ssdb.searcher(table, "mine", device="cpu")
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from .errors import InputError
from .search.divergence import FLOOR, SILENCE
from .search.protocol import Hits, Strategy, Table
from .search.tables import ArrayTable


def speechlike(count: int, bins: int, seed: int = 0) -> np.ndarray:
    """float32 power spectra (count, bins) with formants, random nulls and any level."""
    rng = np.random.default_rng(seed)
    shapes = np.cos(np.arange(6)[:, None] * np.linspace(0, np.pi, bins))
    envelopes = np.exp(rng.normal(0, 1.5, (count, len(shapes))) @ shapes)
    looks = rng.choice([1, 1, 1, 2, 4], (count, 1))
    return (envelopes * rng.gamma(looks, size=(count, bins))).astype(np.float32)


def _lifted(power: np.ndarray) -> np.ndarray:
    power = np.asarray(power, np.float64)
    return np.maximum(power, np.maximum(FLOOR * power.max(axis=-1, keepdims=True), SILENCE))


def reference(queries: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divergences (eq. 20) and gains (eq. 22) as printed, in float64, each (queries, entries)."""
    spectra = _lifted(entries)
    divergences, gains = np.empty((2, len(queries), len(entries)))
    for row, query in enumerate(_lifted(queries)):
        gains[row] = (query / spectra).mean(axis=1)
        ratios = query / (gains[row, :, None] * spectra)
        divergences[row] = (ratios - np.log(ratios) - 1).sum(axis=1)
    return divergences, gains


def check(
    hits: Hits, queries: np.ndarray, entries: np.ndarray, k: int, ids: np.ndarray | None = None
) -> float:
    """Assert that hits are well formed and rightly scored, and return their recall@k, ties aside.

    `ids` are the entries' rising ids, by default their rows.
    """
    ids = np.arange(len(entries)) if ids is None else ids
    assert {each.shape for each in vars(hits).values()} == {(len(queries), k)}, "wrong shape"
    assert hits.ids.dtype == np.int64, "ids must be int64"
    assert np.isin(hits.ids, ids).all(), "a hit is not in the table"
    assert np.diff(np.sort(hits.ids)).all(), "a query has the same hit twice"
    divergences, gains = reference(queries, entries)
    at = np.arange(len(queries))[:, None], ids.searchsorted(hits.ids)
    slack = 2e-5 * entries.shape[1]  # A float32 error in a logarithm, times the bins.
    np.testing.assert_allclose(hits.divergences, divergences[at], 0, slack, err_msg="divergences")
    np.testing.assert_allclose(hits.gains, gains[at], 1e-4, err_msg="gains")
    assert (np.diff(divergences[at]) >= -slack).all(), "hits must come best first"
    best = np.sort(divergences)[:, :k]
    # A hit that ties with the k-th is right only if no better entry was passed over for it.
    right = (divergences[at] <= best[:, -1:] + slack).sum(axis=1)
    clear = [(each < best[:, -1:] - slack).sum(axis=1) for each in (best, divergences[at])]
    missed = np.maximum(k - right, clear[0] - clear[1])
    return 1 - missed.sum() / max(hits.ids.size, 1)


class GappedTable(ArrayTable):
    """A table like a database after removals: ids that are not rows, in uneven blocks."""

    def __init__(self, spectra: np.ndarray) -> None:
        super().__init__(spectra)
        self.ids = (1 << 33) + 3 * np.arange(len(spectra))

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for ids in np.split(self.ids, range(1, len(self.ids), 333)):
            yield ids, self.spectra(ids)

    def spectra(self, ids: np.ndarray) -> np.ndarray:
        if not np.isin(ids, self.ids).all():
            raise InputError("no entry has that id")
        return super().spectra(self.ids.searchsorted(ids))


class Conformance:
    """Subclass this under a name that starts with `Test`, and define `make`."""

    recall = 1.0
    """The least recall@k that is accepted. Whatever is returned must be scored exactly."""
    shape = 1500, 65
    """The main table's entries and bins. Make it large enough to reach your real code."""

    def make(self, table: Table) -> Strategy:
        """The strategy under test."""
        raise NotImplementedError

    @pytest.fixture(scope="class")
    @classmethod
    def entries(cls) -> np.ndarray:
        return speechlike(*cls.shape)

    @pytest.fixture(scope="class")
    @classmethod
    def strategy(cls, entries: np.ndarray) -> Strategy:
        return cls().make(ArrayTable(entries.copy()))

    @pytest.fixture
    def queries(self) -> np.ndarray:
        return speechlike(61, self.shape[1], seed=1)

    def test_it_follows_the_protocol(self, strategy: Strategy) -> None:
        assert isinstance(strategy, Strategy)
        assert strategy.bins == self.shape[1]

    @pytest.mark.parametrize("k", [1, 8, 100])
    def test_it_finds_the_best_entries(
        self, strategy: Strategy, entries: np.ndarray, queries: np.ndarray, k: int
    ) -> None:
        assert check(strategy.search(queries, k), queries, entries, k) >= self.recall

    @pytest.mark.parametrize("count", [0, 1])
    def test_it_takes_few_queries(
        self, strategy: Strategy, entries: np.ndarray, queries: np.ndarray, count: int
    ) -> None:
        check(strategy.search(queries[:count]), queries[:count], entries, 1)

    @pytest.mark.parametrize("gain", [1e-15, 1, 1e15])
    def test_an_entry_finds_itself_at_any_level(
        self, strategy: Strategy, entries: np.ndarray, gain: float
    ) -> None:
        rows = np.arange(0, len(entries), len(entries) // 40 + 1)
        hits = strategy.search(gain * entries[rows])
        np.testing.assert_array_equal(hits.ids[:, 0], rows)
        np.testing.assert_allclose(hits.gains, gain, 1e-4)

    def test_zeros_and_silence_are_floored(self, entries: np.ndarray, queries: np.ndarray) -> None:
        holed = entries.copy()
        holed[::7, ::3] = holed[5] = queries[::2, ::5] = queries[1] = 0
        strategy = self.make(ArrayTable(holed))
        hits = strategy.search(queries, 2)
        assert check(hits, queries, holed, 2) >= self.recall
        np.testing.assert_allclose(strategy.spectra(np.arange(9)), _lifted(holed[:9]), 1e-5)

    def test_queries_may_have_any_layout_and_are_left_alone(
        self, strategy: Strategy, queries: np.ndarray
    ) -> None:
        before = queries.copy()
        expected = strategy.search(queries, 3).ids
        np.testing.assert_array_equal(queries, before)
        queries.flags.writeable = False
        for other in (queries, np.asfortranarray(queries, np.float64)):
            np.testing.assert_array_equal(strategy.search(other, 3).ids, expected)

    def test_ids_are_the_table_s_own(self, entries: np.ndarray, queries: np.ndarray) -> None:
        table = GappedTable(entries)
        strategy = self.make(table)
        hits = strategy.search(queries, 3)
        assert check(hits, queries, entries, 3, table.ids) >= self.recall
        spectra = strategy.spectra(hits.ids)
        assert spectra.dtype == np.float32
        np.testing.assert_allclose(spectra, _lifted(table.spectra(hits.ids)), 1e-5)
        with pytest.raises(InputError):
            strategy.spectra(table.ids[:1] + 1)

    def test_duplicates_are_separate_hits(self, entries: np.ndarray) -> None:
        repeated = np.concatenate([entries, entries[:2], entries[:2]])
        hits = self.make(ArrayTable(repeated)).search(entries[:2], 3)
        assert check(hits, entries[:2], repeated, 3) == 1

    @pytest.mark.parametrize("shape", [(1, 1), (2, 3), (17, 2)], ids=str)
    def test_k_may_be_all_of_a_tiny_table(self, shape: tuple[int, int]) -> None:
        entries, queries = speechlike(*shape), speechlike(5, shape[1], seed=1)
        hits = self.make(ArrayTable(entries)).search(queries, len(entries))
        assert check(hits, queries, entries, len(entries)) == 1

    @pytest.mark.parametrize("value", [np.nan, np.inf, -1.0])
    def test_a_bad_value_is_refused(
        self, strategy: Strategy, queries: np.ndarray, value: float
    ) -> None:
        queries[-1, -1] = value
        with pytest.raises(InputError):
            strategy.search(queries)

    def test_bad_shapes_and_types_are_refused(
        self, strategy: Strategy, queries: np.ndarray
    ) -> None:
        for bad in (queries[0], queries[:, 1:], queries[None], queries.astype(complex)):
            with pytest.raises(InputError):
                strategy.search(bad)

    def test_a_bad_k_is_refused(self, strategy: Strategy, queries: np.ndarray) -> None:
        bad: list[Any] = [0, -1, 1.5, self.shape[0] + 1]
        for k in bad:
            with pytest.raises(InputError):
                strategy.search(queries, k)

    def test_threads_may_share_it(self, strategy: Strategy, queries: np.ndarray) -> None:
        batches = [queries[start:] for start in range(0, 48, 4)]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(strategy.search, batches))
        for batch, hits in zip(batches, together, strict=True):
            np.testing.assert_array_equal(hits.ids, strategy.search(batch).ids)
