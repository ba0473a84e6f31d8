"""Every installed strategy against exact search, on the same queries."""

import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import psutil
from numpy.typing import ArrayLike

from ..clusters import cluster_search
from ..devices import choose_device
from ..errors import InputError, UnavailableError
from .divergence import checked_k, checked_power
from .protocol import Hits, Table
from .registry import searcher, strategies
from .tables import as_table


@dataclass(frozen=True)
class Measured:
    """How one strategy did."""

    name: str
    recall_at_1: float
    """The share of queries whose true best entry was found."""
    recall_at_k: float
    """The share of the true best k that were found."""
    excess: float
    """The mean divergence of the first hit, over that of the true best, minus 1."""
    latency: float
    """Seconds per query."""
    memory: int
    """Bytes that preparing added to a process, libraries included. GPU memory is not counted."""
    build: float
    """Seconds to prepare: loading, and indexing if no index is stored."""


@dataclass(frozen=True)
class Comparison:
    entries: int
    queries: int
    k: int
    strategies: list[Measured]
    """Exact search first."""
    skipped: dict[str, str]
    """Why each of the others could not run."""


def recalled(hits: Hits, truth: Hits) -> np.ndarray:
    """Which hits belong among the true ones, (queries, k). An entry that ties with one does."""
    listed = np.array([np.isin(*pair) for pair in zip(hits.ids, truth.ids, strict=True)])
    return listed | (hits.divergences <= truth.divergences[:, -1:] * (1 + 1e-6) + 1e-3)


def compare(
    db: Table | ArrayLike,
    power: ArrayLike,
    *,
    k: int = 1,
    names: Iterable[str] | None = None,
    batch: int = 256,
    device: str = "auto",
    scheduler: str | None = None,
    watch: Callable[[str], object] = str,
) -> Comparison:
    """Search for the rows of `power`, a batch at a time, with each named or installed strategy.

    Each runs in a fresh process, so that it meets no other's memory or threads. A script
    must therefore call this under `if __name__ == "__main__"`. `watch` is told each name.
    The strategy that runs on a cluster is skipped unless there is a `scheduler`.
    """
    table, device = as_table(db), choose_device(device)
    queries = checked_power(np.asarray(power), "query", table.shape[1])
    if not len(queries) or not table.shape[0] or batch < 1:
        raise InputError("a comparison needs at least one entry and one query in a batch")
    k, wanted = checked_k(k, table.shape[0]), ["exact", *(names or strategies())]
    if unknown := {*wanted}.difference(strategies()):
        raise InputError(f"unknown search {min(unknown)!r}: choose {', '.join(strategies())}")
    runs, skipped = {}, {}
    for name in dict.fromkeys(wanted):
        options = {"scheduler": scheduler} if name == cluster_search() else {}
        if options and scheduler is None:
            skipped[name] = "it needs a cluster: give --scheduler"
            continue
        watch(name)
        run = partial(_run, table, name, device, queries, k, batch, **options)
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                runs[name] = pool.submit(run).result()
        except (UnavailableError, BrokenProcessPool) as error:
            if name == "exact":
                raise UnavailableError(f"exact search could not run: {error}") from error
            skipped[name] = str(error)
    truth = runs["exact"][0]
    measured = [
        Measured(name, *_quality(hits, truth), *costs) for name, (hits, costs) in runs.items()
    ]
    return Comparison(table.shape[0], len(queries), k, measured, skipped)


def _quality(hits: Hits, truth: Hits) -> tuple[float, float, float]:
    first, best = (Hits(*(each[:, :1] for each in vars(of).values())) for of in (hits, truth))
    found = recalled(first, best)
    excess = (first.divergences - best.divergences)[~found].sum() / max(best.divergences.sum(), 1)
    return float(found.mean()), float(recalled(hits, truth).mean()), float(excess)


def _run(
    table: Table, name: str, device: str, queries: np.ndarray, k: int, batch: int, **options: Any
) -> tuple[Hits, tuple[float, int, float]]:
    """One strategy's hits, and its latency, memory and build time."""
    # Start the compiler or the GPU, whose cost is not that of any one strategy.
    searcher(queries[:1], device=device).search(queries[:1])
    process = psutil.Process()
    before, began = process.memory_info().rss, time.perf_counter()
    strategy = searcher(table, name, device=device, **options)
    build, memory = time.perf_counter() - began, max(0, process.memory_info().rss - before)
    strategy.search(np.ones_like(queries[:batch]), k)  # Warms its code, and not its caches.
    began = time.perf_counter()
    parts = [strategy.search(queries[at : at + batch], k) for at in range(0, len(queries), batch)]
    latency = (time.perf_counter() - began) / len(queries)
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return Hits(*map(np.concatenate, fields)), (latency, memory, build)
