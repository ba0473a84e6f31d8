"""Compare `iva` and `ilrma` with pyroomacoustics, and see where `paper` spends its time.

\b
    SSBSS_DATA=DATA python tools/bench_published.py [--only iva|ilrma|paper]

Both sides get the same source model, frame length and iterations. Times are CPU time on one
thread, waveform to waveform. pyroomacoustics uses the update "ip". A difference is the mean over
the cases, with its standard error; cases in which pyroomacoustics breaks down are left out.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import process_time

import click
from threadpoolctl import threadpool_limits

import ssdb
from measuring import Watched, difference, heading, measure, ours, row
from peers import measure_peer, pra_auxiva, pra_ilrma
from scenes import SCENES, Scene, render, scene_options
from ssdb.threads import one_core

UPDATES = "ip", "ip2"
ITERATIONS = {"iva": 30, "ilrma": 60}
RIVALS = {"iva": pra_auxiva(ITERATIONS["iva"], "gauss"), "ilrma": pra_ilrma(ITERATIONS["ilrma"])}
SIZES = (
    SCENES["paper"],
    Scene(10, "small", (0, 1, 2, 3), talkers=4),
    Scene(11, "small", (1, 2), seconds=20, cases=16),
    Scene(12, "small", (0, 1, 2, 3), talkers=4, seconds=20, cases=8),
)


def race(methods: Sequence[str], data: Path, seed: int, most: int | None) -> None:
    heading(
        *("Microphones", "Seconds", "Cases", "Method", "Their SDRi"),
        *(f"{title}, `{update}`" for title in ("Difference", "Speed") for update in UPDATES),
    )
    for scene in SIZES:
        cases = render(scene, data, seed, most)
        for method in methods:
            theirs = measure_peer(RIVALS[method], cases, clock=process_time)
            settings = {"method": method, "iterations": ITERATIONS[method]}
            runs = [
                measure(ours(cases, update=update, **settings), cases, clock=process_time)
                for update in UPDATES
            ]
            row(
                *(
                    len(scene.mics),
                    scene.seconds,
                    len(cases) - theirs.failures,
                    method,
                    theirs.mean,
                ),
                *(difference(run.sdri, theirs.sdri) for run in runs),
                *(f"{theirs.median_seconds / run.median_seconds:.1f}x" for run in runs),
            )


def share_of_search(data: Path, seed: int, most: int | None) -> None:
    cases = render(SCENES["paper"], data, seed, most)
    with tempfile.TemporaryDirectory() as folder:
        database = ssdb.build(Path(folder, "open.zarr"), data / "speech" / "enrol")
        watched = Watched(ssdb.searcher(database, device="cpu"))
        contender = ours(cases, method="paper", search=watched)
        measure(contender, cases[:1], warm=False)
        watched.seconds.clear()
        run = measure(contender, cases, warm=False, clock=process_time)
    click.echo(
        f"\n`paper` on {database.shape[0]:,} entries: {run.median_seconds:.3f} s per mixture, "
        f"{sum(watched.seconds) / run.seconds.sum():.1%} of it in the search"
    )


@click.command(help=__doc__)
@scene_options
@click.option("--only", type=click.Choice([*RIVALS, "paper"]), multiple=True)
def main(data: Path, seed: int, most: int | None, only: tuple[str, ...]) -> None:
    with one_core(), threadpool_limits(1):
        if methods := [method for method in RIVALS if not only or method in only]:
            race(methods, data, seed, most)
        if not only or "paper" in only:
            share_of_search(data, seed, most)


if __name__ == "__main__":
    main()
