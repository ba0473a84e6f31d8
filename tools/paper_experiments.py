"""The experiments behind Figures 1 to 4 of the paper. tools/paper_figures.py runs and draws them.

Each returns arrays by the name under which they are drawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from scipy.signal import fftconvolve

import ssbss
import ssdb
from make_data import ANGLES, RT60, small_room
from measuring import Watched, quality
from scenes import RATE, SCENES, TAIL, Case, render, write
from ssbss.loop import Fit, Update, iterate
from ssbss.mixture import Mixture, project_back
from ssbss.models import Nearest
from ssdb.framing import power

Arrays = dict[str, np.ndarray]

SCENE = SCENES["paper"]
CLOSE, OPEN = "SSBSS (close)", "SSBSS (open)"
IDEAL = "SSBSS (close), ideal start"
DEFAULT = "default"
REVERBERATION_TIMES = 0, 0.1, RT60, 0.4
"""Of the databases, in seconds; 0 stands for dry speech."""

EXAMPLE_SECONDS = 6
EXAMPLES = 8
"""How many mixtures are followed through their iterations."""
LONGEST_RUN = 60


@dataclass(frozen=True)
class Databases:
    open: ssdb.Database
    """Other utterances of the same speakers."""
    close: ssdb.Strategy
    """The same entries, and those of every source of every mixture."""


def databases(data: Path, cases: Sequence[Case], rt60: float, folder: Path) -> Databases:
    """Speech as the first microphone hears it in the mixtures' room, with other walls."""
    room, rng = small_room(rt60) if rt60 else None, np.random.default_rng(0)

    def heard(dry: np.ndarray, degrees: int) -> np.ndarray:
        if room is None:
            return dry
        return fftconvolve(dry, room[degrees][:, SCENE.mics[0]])[: len(dry) + TAIL]

    for file in ssdb.audio.find(data / "speech" / "enrol"):
        wet = heard(ssdb.audio.read(file)[0][:, 0], rng.choice(ANGLES))
        write(folder / "speech" / file.parent.name / f"{file.stem}.wav", wet)
    database = ssdb.build(folder / "open.zarr", folder / "speech")
    entries = [spectra for _, spectra in database.blocks()]
    for talker in (talker for case in cases for talker in case.talkers):
        own = power(database.framing.analyse(heard(talker.dry, int(talker.walk[0].stem))))
        entries.append(own[own.any(axis=1)])
    click.echo(
        f"RT60 {rt60:g} s: {database.shape[0]:,} entries in open, "
        f"{sum(map(len, entries)):,} in close",
        err=True,
    )
    return Databases(database, ssdb.searcher(np.concatenate(entries), device="cpu"))


def variances(data: Path, seed: int) -> Arrays:
    """Figure 1: each method's (sources, frames, bins) for one longer mixture."""
    (case,) = render(replace(SCENE, seconds=EXAMPLE_SECONDS), data, seed, most=1)

    def found(**options: Any) -> np.ndarray:
        result = ssbss.separate(case.mixture, RATE, sources=2, device="cpu", **options)
        return result.trace.variances[ssbss.evaluate(case.references, result.sources).order]

    # The figure shows the permutation problem, which `ica` goes on to solve.
    with patch("ssbss.published.reordered", lambda rows, order: rows):
        unaligned = found(method="ica", update="ip")
    return {
        "IVA": found(method="iva", update="ip"),
        "ICA, bins not aligned": unaligned,
        "ILRMA (5)": found(method="ilrma", rank=5, update="ip"),
        DEFAULT: found(),
        "true power": power(ssdb.Framing().analyse(case.references.T)),
    }


def _by_database(given: Databases) -> dict[str, dict[str, Any]]:
    return {
        CLOSE: {"method": "paper", "search": given.close},
        OPEN: {"method": "paper", "database": given.open},
    }


def from_ideal_start(case: Case, strategy: ssdb.Strategy) -> float:
    """The SDR improvement of Algorithm 1 if its first filters come from the true power spectra."""
    truth = power(ssdb.Framing().analyse(case.references.T))[None]
    truth += 1e-3 * truth.mean(axis=2, keepdims=True)

    def started(mixture: Mixture, update: Update, iterations: int, **_: object) -> Fit:
        identity, sources = mixture.identity(), mixture.sources
        ideal = Update(pairwise=True)(mixture.covariances(identity, truth), identity, sources)
        return iterate(mixture, project_back(ideal, sources), Nearest(strategy), update, iterations)

    with patch("ssbss.published.ssbss", started):
        return quality([case], method="paper", search=strategy)[0]


def methods(cases: Sequence[Case], matched: Databases) -> Arrays:
    """Figure 2: each method's SDR improvement in each case."""
    known = _by_database(matched)
    settings = {
        "IVA": {"method": "iva", "update": "ip"},
        "ILRMA (1)": {"method": "ilrma", "rank": 1, "update": "ip"},
        "ILRMA (5)": {"method": "ilrma", "rank": 5, "update": "ip"},
        CLOSE: known[CLOSE],
        OPEN: known[OPEN],
        "SSBSS (open+c)": known[OPEN] | {"variant": "centroids"},
        "ILRMA (1), SSBSS (open+c)": known[OPEN] | {"variant": "ilrma"},
        DEFAULT: {},
    }
    results = {name: quality(cases, **options) for name, options in settings.items()}
    return results | {IDEAL: np.array([from_ideal_start(case, matched.close) for case in cases])}


def convergence(cases: Sequence[Case], matched: Databases) -> Arrays:
    """Figure 3, with the close database.

    "objective" is (cases, iterations), "divergences" is (iterations, frames) for the first output
    of the first case, and each method has rows of iterations and mean SDR improvement.
    """
    cases, watched = cases[:EXAMPLES], Watched(matched.close)
    separator = ssbss.Separator(
        method="paper", search=watched, iterations=LONGEST_RUN, device="cpu"
    )
    objective = [separator.separate(case.mixture, RATE).objective for case in cases]
    divergences = [hits.divergences.reshape(SCENE.talkers, -1)[0] for hits in watched.hits]

    def progress(counts: Sequence[int], **options: Any) -> np.ndarray:
        once = ssbss.separate(cases[0].mixture, RATE, sources=2, iterations=1, **options)
        means = [quality(cases, iterations=count, **options).mean() for count in counts]
        return np.column_stack([np.multiply(counts, len(once.objective)), means])

    return {
        "objective": np.array(objective),
        "divergences": np.array(divergences[:LONGEST_RUN]),
        CLOSE: progress((1, 3, 10, 30, LONGEST_RUN), **_by_database(matched)[CLOSE]),
        DEFAULT: progress((1, 2, 3, 10, 20)),
    }


def reverberation(data: Path, cases: Sequence[Case], matched: Arrays, folder: Path) -> Arrays:
    """Figure 4: SDR improvements, (reverberation times, cases). `matched` is Figure 2."""
    columns = []
    for rt60 in REVERBERATION_TIMES:
        if rt60 == RT60:
            columns.append(matched)
        else:
            settings = _by_database(databases(data, cases, rt60, folder / f"{rt60}"))
            columns.append({name: quality(cases, **each) for name, each in settings.items()})
    return {name: np.array([each[name] for each in columns]) for name in columns[0]}


def run_all(data: Path, seed: int, most: int | None, folder: Path) -> dict[str, Arrays]:
    """Every experiment, with the databases built in `folder`."""
    cases = render(SCENE, data, seed, most)
    matched = databases(data, cases, RT60, folder)
    results = {"variances": variances(data, seed), "convergence": convergence(cases, matched)}
    results["methods"] = methods(cases, matched)
    results["reverberation"] = reverberation(data, cases, results["methods"], folder)
    return results
