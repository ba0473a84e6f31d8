import json
import multiprocessing
import os
import platform
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ssdb
from ssdb.cli import main
from ssdb.search import cpu
from ssdb.search.exact import LEAST_MEMORY, Streamed
from ssdb.testing import check, speechlike

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def assert_exact(entries, queries, k, *, paired):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "_SMALL", 0 if paired else len(entries))
        hits = ssdb.searcher(entries, device="cpu").search(queries, k)
    assert check(hits, queries, entries, k) == 1


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("bins", [1, 2, 3, 5, 16, 17, 63, 1025])
@pytest.mark.parametrize(("entries", "queries", "k"), [(1, 7, 1), (65, 1, 65), (401, 13, 4)])
def test_odd_shapes(entries, queries, k, bins, paired):
    assert_exact(speechlike(entries, bins), speechlike(queries, bins, seed=1), k, paired=paired)


@pytest.mark.parametrize("entries", [cpu._SMALL, cpu._SMALL + 1])
@pytest.mark.parametrize("queries", [1, 200])
def test_work_is_split_among_threads(entries, queries, monkeypatch):
    monkeypatch.setattr(cpu, "cores", lambda: 5)
    monkeypatch.setattr(cpu, "_WORK_PER_THREAD", 1)
    table, power = speechlike(entries, 20), speechlike(queries, 20, seed=1)
    assert check(ssdb.searcher(table, device="cpu").search(power, 8), power, table, 8) == 1


@seeded
@given(st.data(), st.integers(1, 40), st.booleans())
def test_any_float32_power(data, bins, paired):
    def spectra(most):
        values = st.floats(0, float(np.finfo(np.float32).max), width=32)
        shape = st.tuples(st.integers(1, most), st.just(bins))
        return data.draw(arrays(np.float32, shape, elements=values))

    entries = spectra(150)
    assert_exact(entries, spectra(8), data.draw(st.integers(1, len(entries))), paired=paired)


@seeded
@given(st.integers(0, 2**32), st.sampled_from([1e-3, 0.1, 3, 30]), st.integers(1, 9), st.booleans())
def test_extreme_dynamic_range(seed, spread, k, paired):
    """Spectra lie within `spread` decades of a shape that spans up to 14."""
    rng = np.random.default_rng(seed)
    shape = rng.uniform(-7, 7, rng.integers(2, 70)) * rng.random()
    decades = shape + rng.uniform(-spread, spread, (407, len(shape))) + rng.normal(0, 9, (407, 1))
    power = (10 ** decades.clip(-46, 38)).astype(np.float32)
    assert_exact(power[7:], power[:7], k, paired=paired)


@pytest.mark.parametrize("paired", [False, True])
def test_differences_too_fine_for_16_bits_decide(paired):
    entries = 1 + np.random.default_rng(0).uniform(0, 2**-14, (3000, 64))
    queries = speechlike(20, 64)
    assert_exact(entries, queries, 5, paired=paired)


def test_equal_entries_come_in_the_order_of_their_ids():
    hits = ssdb.searcher(np.ones((300, 8)), device="cpu").search(speechlike(3, 8), 4)
    assert hits.ids.tolist() == [[0, 1, 2, 3]] * 3


def test_a_label_filter_keeps_the_ids(db, guest):
    view = db.select(["ana", "cy"])
    ids, entries = map(np.concatenate, zip(*view.blocks(), strict=True))
    hits = ssdb.searcher(view, device="cpu").search(guest, 5)
    assert check(hits, guest, entries, 5, ids) == 1
    assert {place.label for place in db.locate(hits.ids)} <= {"ana", "cy"}


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ([[1, 2], [3, np.nan]], {}, "entry 1, bin 1 is nan"),
        ([[1e39, 1]], {}, "float32's range"),
        (np.ones((0, 4)), {}, "no entries"),
        ([1, 2], {}, "one entry per row"),
        ([[1, 2]], {"strategy": "psychic"}, "unknown search 'psychic'"),
        ([[1, 2]], {"memory": 1000}, "at least 32 MB"),
        ([[1, 2]], {"colour": 1}, "cannot take these options.*colour"),
    ],
)
def test_refusals(entries, options, message):
    with pytest.raises(ssdb.InputError, match=message):
        ssdb.searcher(entries, **options)


@pytest.mark.parametrize(("k", "queries"), [(1, 158), (8, 1000)])
@pytest.mark.parametrize("source", ["array", "blocks"])
def test_streaming_stays_within_its_cap(source, k, queries):
    entries, power = np.tile(speechlike(1000, 1025), (16, 1)), speechlike(queries, 1025, seed=1)
    entries[:, 0] *= np.linspace(1, 2, len(entries))

    class Copied:
        """Like a database, it makes each block afresh."""

        shape, spectra = entries.shape, entries.__getitem__

        def blocks(self):
            for ids in np.array_split(np.arange(len(entries)), 16):
                yield ids, entries[ids]

    expected = ssdb.searcher(entries, device="cpu").search(power, k)
    tracemalloc.start()
    try:
        table = entries if source == "array" else Copied()
        strategy = ssdb.searcher(table, device="cpu", memory=LEAST_MEMORY)
        hits = strategy.search(power, k)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert isinstance(strategy, Streamed)
    assert peak < LEAST_MEMORY < entries.nbytes
    np.testing.assert_array_equal(hits.divergences, expected.divergences)


def test_the_command_passes_on_a_memory_cap(db, choir):
    def query(*options):
        line = ["query", db.location, str(choir / "guest.wav"), "--json", *options]
        return CliRunner().invoke(main, line)

    assert json.loads(query("--memory", "32").stdout) == json.loads(query().stdout)
    assert "at least 32 MB" in query("--memory", "31").stderr


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("options", [{}, {"strategy": "faiss", "smallest": 0}], ids=str)
def test_a_forked_process_can_search(options):
    if options:
        pytest.importorskip("faiss")
    strategy = ssdb.searcher(speechlike(2000, 129), device="cpu", **options)
    queries = speechlike(1200, 129, seed=1)
    expected = strategy.search(queries).ids
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(strategy.search(queries).ids, expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


WITHOUT_AVX512 = """
import sys, numpy, ssdb
from ssdb.search import scan
assert scan.VECTORS == 1
given = numpy.load(sys.argv[1])
tables = given["entries"], given["entries"][:999]
found = [ssdb.searcher(each, device="cpu").search(given["queries"], 8).ids for each in tables]
numpy.save(sys.argv[2], found)
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")
def test_a_cpu_without_avx512_gives_the_same_answers(tmp_path):
    from llvmlite.binding import get_host_cpu_features

    if not get_host_cpu_features()["avx2"]:
        pytest.skip("needs AVX2")
    entries, queries = speechlike(cpu._SMALL + 77, 67), speechlike(31, 67, seed=1)
    np.savez(tmp_path / "in.npz", entries=entries, queries=queries)
    haswell = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    line = [sys.executable, "-c", WITHOUT_AVX512, tmp_path / "in.npz", tmp_path / "out.npy"]
    subprocess.run(line, env=os.environ | haswell, check=True)
    for table, ids in zip((entries, entries[:999]), np.load(tmp_path / "out.npy"), strict=True):
        np.testing.assert_array_equal(
            ids, ssdb.searcher(table, device="cpu").search(queries, 8).ids
        )


def test_a_host_tensor_whose_class_can_also_live_on_a_gpu():
    entries = ssdb.testing.speechlike(9, 17)

    class Tensor:
        """As PyTorch's is."""

        @property
        def __cuda_array_interface__(self):
            raise AttributeError

        def __array__(self, dtype=None, copy=None):
            return entries[3:5]

    assert ssdb.searcher(entries, device="cpu").search(Tensor()).ids.tolist() == [[3], [4]]
