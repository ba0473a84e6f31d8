"""Redraw Figures 1 to 4 of the paper, with the default method beside them, and print the numbers.

\b
    SSBSS_DATA=DATA python tools/paper_figures.py docs/figures

docs/paper.md gives the conditions and discusses the results.
"""

import io
import tempfile
import textwrap
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from measuring import difference, heading, row
from paper_experiments import (
    CLOSE,
    DEFAULT,
    EXAMPLE_SECONDS,
    OPEN,
    REVERBERATION_TIMES,
    Arrays,
    run_all,
)
from scenes import FOLDER, RATE, scene_options
from ssdb import Framing

SDRI = "SDR improvement (dB)"
ENOUGH = 30
"""The iterations that the paper found sufficient."""
DATABASES = [f"{1000 * rt60:g} ms" if rt60 else "dry" for rt60 in REVERBERATION_TIMES]


def draw_variances(figure: Figure, results: Arrays) -> None:
    figure.set_size_inches(11, 4)
    grid = figure.subplots(2, len(results), sharex=True, sharey=True)
    for column, (name, variances) in zip(grid.T, results.items(), strict=True):
        column[0].set_title(name)
        column[1].set_xlabel("time (s)")
        _, frames, bins = variances.shape
        framing = Framing(RATE, 2 * (bins - 1), (bins - 1) // 2) if bins > 1 else Framing()
        extent = framing.centre(-0.5), framing.centre(frames - 0.5), 0, RATE / 2000
        for axes, levels in zip(column, np.log(variances + 1e-30), strict=True):
            low, high = np.percentile(levels, [5, 99.8])
            axes.imshow(levels.T, origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high)
    for number, axes in enumerate(grid[:, 0], 1):
        axes.set(ylabel=f"output {number} (kHz)", xlim=(0, EXAMPLE_SECONDS))


def draw_methods(figure: Figure, results: Arrays) -> None:
    figure.set_size_inches(9, 4.5)
    axes, table = figure.subplots(), np.array(list(results.values()))
    axes.plot(table, ":", linewidth=0.9)
    axes.plot(table.mean(axis=1), "o-", color="0.3", linewidth=3, label="mean")
    axes.set_xticks(range(len(table)), [textwrap.fill(name, 10) for name in results])
    axes.set_ylabel(SDRI)
    axes.grid(axis="y", alpha=0.3)
    axes.legend()


def _fallen(objective: np.ndarray) -> np.ndarray:
    """The share of its whole fall that each run has made by each iteration."""
    return (objective[:, :1] - objective) / (objective[:, :1] - objective[:, -1:])


def draw_convergence(figure: Figure, results: Arrays) -> None:
    figure.set_size_inches(11, 3.4)
    left, middle, right = figure.subplots(1, 3, sharex=True)
    objective, divergences = results["objective"], results["divergences"]
    iterations = np.arange(len(divergences)) + 1
    left.plot(iterations, (objective - objective[:, :1]).T / 1000)
    left.set(title=CLOSE, ylabel="objective, from its start (thousands)")
    middle.plot(iterations, divergences, ":", linewidth=0.7)
    middle.plot(iterations, divergences.mean(axis=1), "k", linewidth=2)
    middle.set(title=f"{CLOSE}, frames of one output", ylabel="divergence to the best entry")
    for name in (CLOSE, DEFAULT):
        right.plot(*results[name].T, "o-", label=name)
    right.set(title=f"mean of {len(objective)} mixtures", ylabel=SDRI)
    right.legend()
    for axes in figure.axes:
        axes.set_xlabel("iteration")
        axes.axvline(ENOUGH, color="0.8", zorder=0)


def draw_reverberation(figure: Figure, results: Arrays) -> None:
    figure.set_size_inches(6.5, 3.8)
    axes = figure.subplots()
    for name, table in results.items():
        axes.plot(DATABASES, table.mean(axis=1), "o-", label=name)
    axes.set(xlabel="RT60 of the database (the mixtures' is 200 ms)", ylabel=SDRI, ylim=(0, None))
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="lower right")


FIGURES = {
    "variances": draw_variances,
    "methods": draw_methods,
    "convergence": draw_convergence,
    "reverberation": draw_reverberation,
}


def save(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=100)
    Image.open(buffer).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path)


def print_numbers(results: dict[str, Arrays]) -> None:
    methods, convergence = results["methods"], results["convergence"]
    heading("Method", "SDRi", "Worst", "Best", f"Against {OPEN}", f"Against {CLOSE}")
    for name, each in methods.items():
        against = (difference(each, methods[other]) for other in (OPEN, CLOSE))
        row(name, each.mean(), each.min(), each.max(), *against)
    heading("Method", "SDRi after that many iterations")
    for name in (CLOSE, DEFAULT):
        row(name, ", ".join(f"{count:.0f}: {sdri:.2f}" for count, sdri in convergence[name]))
    fallen = _fallen(convergence["objective"])[:, ENOUGH - 1]
    click.echo(
        f"\nBy iteration {ENOUGH} the objective has made {fallen.mean():.1%} of its fall "
        f"(at least {fallen.min():.1%})."
    )
    heading("Against the matched database", *DATABASES)
    for name, table in results["reverberation"].items():
        row(name, *(difference(each, methods[name]) for each in table))


def store(results: dict[str, Arrays], path: Path) -> None:
    flat = {f"{kind}:{name}": each for kind in results for name, each in results[kind].items()}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **flat)


def load(path: Path) -> dict[str, Arrays]:
    results: dict[str, Arrays] = {kind: {} for kind in FIGURES}
    for key, each in np.load(path).items():
        kind, name = key.split(":")
        results[kind][name] = each
    return results


@click.command(help=__doc__)
@click.argument("out", type=FOLDER)
@scene_options
@click.option(
    "--results",
    "kept",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file to keep the results in. If it exists, they are only drawn again.",
)
def main(out: Path, data: Path, seed: int, most: int | None, kept: Path | None) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if kept and kept.exists():
        results = load(kept)
    else:
        with tempfile.TemporaryDirectory() as folder:
            results = run_all(data, seed, most, Path(folder))
        if kept:
            store(results, kept)
    for name, draw in FIGURES.items():
        figure = Figure(layout="constrained")
        draw(figure, results[name])
        save(figure, out / f"{name}.png")
    print_numbers(results)


if __name__ == "__main__":
    main()
