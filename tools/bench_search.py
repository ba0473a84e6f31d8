"""Time search on the CPU against FAISS IndexFlatIP and a NumPy float32 product.

\b
    python tools/bench_search.py FOLDER/*.zarr --queries SCENE

tools/make_search_data.py makes the databases. The queries are a .npy file of power spectra, or
those of the separated mixtures in a folder. A million entries need 12 GB of memory.
"""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import faiss
import numpy as np

import ssdb
import ssdb_faiss
from bench_build import command
from ssdb.framing import power
from ssdb.search.tables import ArrayTable
from ssdb_faiss import stored

Search = Callable[[np.ndarray, int], Any]

BATCH = 158
"""The queries in one iteration of the paper's experiment."""

CASES = [(BATCH, 1), (BATCH, 8), (1, 1), (2000, 1)]
CAP = 64 << 20


def read_queries(path: Path) -> np.ndarray:
    if path.is_file():
        return np.load(path)
    import ssbss

    spectra = []
    for file in ssdb.audio.find(path / "mix" if (path / "mix").is_dir() else path):
        sources = ssbss.separate(*ssdb.audio.read(file), sources=2).sources
        spectra += list(power(ssdb.Framing().analyse(sources.T)))
    return np.concatenate(spectra)


def baselines(table: ssdb.Table) -> dict[str, Search]:
    """Both find the k smallest products of raw queries and weights, which is all they must do."""
    flat = faiss.IndexFlatIP(table.shape[1])
    flat.add(np.concatenate([ssdb.weights_and_levels(rows)[0] for _, rows in table.blocks()]))
    weights = faiss.rev_swig_ptr(flat.get_xb(), flat.ntotal * flat.d).reshape(table.shape)

    def product(queries: np.ndarray, k: int) -> None:
        for start in range(0, len(queries), 256):
            scores = queries[start : start + 256] @ weights.T
            scores.argmin(axis=1) if k == 1 else scores.argpartition(k, axis=1)

    return {"IndexFlatIP": lambda queries, k: flat.search(-queries, k), "NumPy": product}


def race(
    searches: dict[str, Search],
    queries: np.ndarray,
    count: int,
    k: int,
    repeats: int,
    budget: float,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """Print each search's median time, over other queries each time while they last."""
    batches = np.resize(queries, (repeats + 1, count, queries.shape[1]))
    medians = {}
    for name, search in searches.items():
        time.sleep(0.5)  # The last contender's BLAS threads spin for a while.
        search(batches[0, :BATCH], k)
        seconds: list[float] = []
        while len(seconds) < repeats and sum(seconds) < budget:
            began = clock()
            search(batches[1 + len(seconds)], k)
            seconds.append(clock() - began)
        medians[name] = statistics.median(seconds)
    line = ", ".join(f"{name} {1e3 * each:.2f} ms" for name, each in medians.items())
    line += f"; exact {min(medians['IndexFlatIP'], medians['NumPy']) / medians['exact']:.1f}x"
    line += " the quicker baseline"
    if "faiss" in medians:
        line += f"; faiss {medians['IndexFlatIP'] / medians['faiss']:.1f}x IndexFlatIP"
        line += f", {medians['exact'] / medians['faiss']:.1f}x exact"
    click.echo(f"  {count} x k={k}: {line}")


def approximate(db: ssdb.Database, queries: np.ndarray, reindex: bool) -> ssdb.Database:
    """Report on the index, and return the database with one."""
    if reindex or not stored.load(db):
        began = time.perf_counter()
        ssdb_faiss.index(db, device="cpu")
        click.echo(f"  indexed in {time.perf_counter() - began:.1f} s")
        db = db.latest()
    result = ssdb.compare(db, queries[:2000], k=8, names=["faiss"], device="cpu").strategies[1]
    click.echo(
        f"  faiss: recall@1 {result.recall_at_1:.3f}, recall@8 {result.recall_at_k:.3f}, "
        f"excess {result.excess:.3%}, loaded in {result.build:.1f} s, {result.memory / 1e6:.0f} MB "
        f"({result.memory / (4 * db.shape[0] * db.shape[1]):.3f} of the float32 table)"
    )
    return db


def capped(db: ssdb.Database, queries: np.ndarray, truth: ssdb.Hits) -> None:
    tracemalloc.start()
    hits = ssdb.searcher(db, device="cpu", memory=CAP).search(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    same = np.mean(hits.ids == truth.ids)
    click.echo(f"  capped at {CAP >> 20} MB: peak {peak >> 20} MB, {same:.0%} the same hits")


def exact_with_baselines(table: ssdb.Table) -> dict[str, Search]:
    return baselines(table) | {"exact": ssdb.searcher(table, device="cpu").search}


@click.command(help=__doc__)
@click.argument("databases", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--queries", "source", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--audio", type=click.Path(exists=True), help="Time a one-off query of this file.")
@click.option("--repeats", type=click.IntRange(1), default=9, show_default=True)
@click.option("--budget", default=5.0, show_default=True, help="Seconds after which repeats stop.")
@click.option("--reindex", is_flag=True, help="Time indexing even where there is an index.")
@click.option("--exact", is_flag=True, help="Only exact search and the baselines, in CPU time.")
def main(
    databases: tuple[str, ...],
    source: Path,
    audio: str | None,
    repeats: int,
    budget: float,
    reindex: bool,
    exact: bool,
) -> None:
    queries, timed = read_queries(source), partial(race, repeats=repeats, budget=budget)
    for db in sorted(map(ssdb.open, databases), key=lambda each: each.shape):
        click.echo(f"{db.shape[0]:,} entries")
        if exact:
            searches = exact_with_baselines(db)
            for count, k in CASES[:3]:
                timed(searches, queries, count, k, clock=time.process_time)
            continue
        db = approximate(db, queries, reindex)
        if audio:
            seconds = min(command("query", db.location, audio)[0] for _ in range(3))
            click.echo(f"  one-off ssdb query: {seconds:.2f} s")
        searches = exact_with_baselines(db)
        capped(db, queries[:BATCH], searches["exact"](queries[:BATCH], 1))
        for count, k in CASES:
            # A new strategy for each case has none of the last one's winners in its cache.
            fresh = {"faiss": ssdb.searcher(db, "faiss", device="cpu").search}
            timed(searches | fresh, queries, count, k)
            del fresh
        del searches
    if exact:
        return
    click.echo("30,000 nearly identical entries, which no bound can tell apart")
    alike = queries[0] * np.random.default_rng(0).uniform(1, 1.001, (30_000, queries.shape[1]))
    searches = exact_with_baselines(ArrayTable(alike))
    for count, k in CASES:
        timed(searches, queries, count, k)


if __name__ == "__main__":
    main()
