"""From settings to a method that is ready for one sample rate."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

import ssdb
from ssdb import Centroids, Database, Framing, InputError, Strategy
from ssdb.devices import Device
from ssdb.search.tables import LowBins, as_table

from . import published
from .extended import Extended, file_centroids
from .loop import Fit, Update
from .method import Method
from .search.bands import Band, make_bands
from .search.ladder import EFFORTS, Ladder, Rung, Step
from .settings import Settings

BUILT_IN = Path(__file__).parent / "data" / "speech.zarr"

MOST_CENTROIDS = 4096
"""Of a user's database, per frame length. More would cost time and gain nothing."""
MOST_LABELS = 64
"""A database with more is mostly of strangers, so it only names: reading it would gain nothing."""

_ITERATIONS = {"iva": 30, "ica": 30, "ilrma": 60, "paper": 30}
_HEAD = Update(pairwise=False, sweeps=3)
"""The paper repeats eq. 10 and 11 "a few times"."""

Source = Database | np.ndarray | None


def assemble(settings: Settings, database: Source, rate: int, device: Device) -> Method:
    if settings.method == "search":
        return _ladder(settings, database, rate, device)
    iterations = settings.iterations or _ITERATIONS[settings.method]
    if settings.method == "paper":
        return _paper(settings, database, rate, device, iterations)
    algorithms: dict[str, Callable[..., Fit]] = {
        "iva": published.iva,
        "ica": published.ica,
        "ilrma": partial(published.ilrma, rank=settings.rank or 2),
    }
    update, framing = (
        Update(settings.update != "ip"),
        Framing.lasting(settings.frame_ms or 128, rate),
    )
    algorithm = partial(algorithms[settings.method], update=update, iterations=iterations)
    return published.Published(framing, settings.sources or 2, algorithm)


def _paper(
    settings: Settings, database: Source, rate: int, device: Device, iterations: int
) -> Method:
    search: Any = settings.search
    if is_strategy(search):
        strategy, framing = search, _framing_of(search.bins, database, rate)
        if strategy.bins > framing.bins:
            raise InputError(
                f"at {rate} Hz there are too few bins for this strategy: pass a factory"
            )
    elif database is None:
        raise InputError("method paper needs a database: make one with ssdb build")
    else:
        table = as_table(database)
        framing = _framing_of(table.shape[1], database, rate)
        table = table if table.shape[1] <= framing.bins else LowBins(table, framing.bins)
        strategy = ssdb.searcher(table, search, device=device)
    if settings.variant not in (None, "printed"):
        if not isinstance(database, Database):
            raise InputError(f"variant {settings.variant} needs a database made with ssdb build")
        centroids = file_centroids(database)[:, : strategy.bins]
        strategy = Extended(strategy, ssdb.searcher(centroids, device=device))
    update = Update(pairwise=True) if settings.update == "ip2" else _HEAD
    chosen = published.ilrma_then_ssbss if settings.variant == "ilrma" else published.ssbss
    algorithm = partial(chosen, update=update, iterations=iterations, strategy=strategy)
    return published.Published(framing, settings.sources or 2, algorithm, strategy.bins)


def is_strategy(search: object) -> TypeGuard[Strategy]:
    if isinstance(search, str | type) or (callable(search) and not hasattr(search, "bins")):
        return False
    if not isinstance(search, Strategy):
        raise InputError("search must be a name, a factory, or have bins, search and spectra")
    return True


def _framing_of(bins: int, database: Source, rate: int) -> Framing:
    """Frames at this rate whose bins lie where the entries' do."""
    if not isinstance(database, Database):
        frame = 2 * (bins - 1)
        return Framing(rate, frame, max(1, frame // 4))
    if database.framing.rate == rate:
        return database.framing
    return Framing.lasting(database.framing.milliseconds, rate)


def _ladder(settings: Settings, database: Source, rate: int, device: Device) -> Ladder:
    if isinstance(database, np.ndarray):
        raise InputError("method search needs a database made with ssdb build, not an array")
    effort = EFFORTS[settings.effort]
    rungs = [_rung(settings, database, step, rate, device) for step in effort.steps]
    given = settings.search
    if is_strategy(given) and not any(rung.bands[0].strategy is given for rung in rungs):
        sizes = ", ".join(str(rung.framing.bins) for rung in rungs)
        raise InputError(f"a strategy for method search must have {sizes} bins: got {given.bins}")
    return Ladder(rungs, settings.sources or 2, effort.realignments)


def guided_rung(settings: Settings, database: Source, ladder: Ladder, device: Device) -> Rung:
    """A strategy that is ready to search has its own frame length, which is then kept to."""
    step = EFFORTS[settings.effort].guided
    for rung in ladder.rungs:
        if rung.bands[0].strategy is settings.search:
            step = replace(step, milliseconds=rung.step.milliseconds)
    assert not isinstance(database, np.ndarray)
    return _rung(settings, database, step, ladder.framing.rate, device)


def cleaning_rung(settings: Settings, database: Source, rate: int, device: Device) -> Rung:
    assert not isinstance(database, np.ndarray)
    return _rung(settings, database, EFFORTS[settings.effort].cleaning, rate, device)


def _rung(
    settings: Settings, database: Database | None, step: Step, rate: int, device: Device
) -> Rung:
    unit = min(128, step.milliseconds)
    shortest, times = Framing.lasting(unit, rate), step.milliseconds // unit
    framing = Framing(rate, shortest.frame * times, shortest.hop * times)
    given = settings.search if is_strategy(settings.search) else None
    own = database if database is not None and len(database.labels) <= MOST_LABELS else None
    if given and _framing_of(given.bins, database, rate).frame == framing.frame:
        bands = [Band(slice(0, min(given.bins, framing.bins)), given)]
    elif own is None and isinstance(settings.search, str):
        bands = _built_in_bands(step, framing, settings.search, device)
    else:
        bands = _bands(own, step, framing, "exact" if given else settings.search, device)
    return Rung(replace(step, iterations=settings.iterations or step.iterations), framing, bands)


def _bands(
    database: Database | None, step: Step, framing: Framing, search: Any, device: Device
) -> list[Band]:
    centroids = [_built_in(_nearest_length(_built_in_database(), step))]
    if database is not None and database.labels:
        centroids.append(_most_used(database.centroids(_nearest_length(database, step))))
    searcher = partial(ssdb.searcher, strategy=search, device=device)
    return make_bands(centroids, framing, step.edges, searcher, device)


@lru_cache(maxsize=16)
def _built_in_bands(step: Step, framing: Framing, search: str, device: Device) -> list[Band]:
    return _bands(None, step, framing, search, device)


@cache
def _built_in_database() -> Database:
    return ssdb.open(BUILT_IN)


@cache
def _built_in(milliseconds: int) -> Centroids:
    return _built_in_database().centroids(milliseconds)


def _nearest_length(database: Database, step: Step) -> int:
    return min(database.centroid_lengths, key=lambda length: abs(length - step.milliseconds))


def _most_used(centroids: Centroids) -> Centroids:
    kept = np.sort(np.argsort(-centroids.counts, kind="stable")[:MOST_CENTROIDS])
    labels = tuple(centroids.labels[row] for row in kept)
    return Centroids(centroids.spectra[kept], labels, centroids.counts[kept], centroids.framing)
