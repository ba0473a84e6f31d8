"""`ssdb compare`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import ssdb

from .common import counted, device_option, json_option, print_json, progress, say, scheduler_option
from .querying import labels_option, searchable


@click.command()
@click.argument("db")
@click.argument("audio", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("-k", type=click.IntRange(1), default=5, show_default=True, help="Hits per frame.")
@labels_option
@click.option(
    "--search", "names", multiple=True, metavar="NAME", help="Compare only this with exact search."
)
@click.option(
    "--frames",
    type=click.IntRange(1),
    default=2000,
    show_default=True,
    help="The most frames to search for, spread evenly over the audio.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw recall against speed in this .png, .svg or .pdf file.",
)
@device_option
@scheduler_option
@json_option
def compare(
    db: str,
    audio: Sequence[str],
    k: int,
    labels: Sequence[str],
    names: Sequence[str],
    frames: int,
    plot: Path | None,
    device: str,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Measure every installed search against the exact one.

    The queries are frames of AUDIO, which should not be in the database.

    \b
    Examples:
      ssdb compare voices.zarr unknown/
      ssdb compare voices.zarr unknown.wav -k 8 --plot searches.png
    """
    figure = _blank(plot) if plot else None
    database = searchable(db, labels)
    power = ssdb.sample_queries(audio, database.framing, frames)
    with progress(bar_format="{desc}") as bar:
        result = ssdb.compare(
            database,
            power,
            k=min(k, database.shape[0]),
            names=names,
            device=device,
            scheduler=scheduler,
            watch=lambda name: bar.set_description_str(f"Measuring {name}"),
        )
    if as_json:
        print_json({"database": database.location, **asdict(result)})
    else:
        _tabulate(result)
    if figure:
        _draw(figure.subplots(), result)
        figure.savefig(plot, dpi=150)


def _title(result: "ssdb.Comparison") -> str:
    entries = counted(result.entries, "entry", "entries")
    return f"{counted(result.queries, 'query', 'queries')} among {entries}"


def _tabulate(result: "ssdb.Comparison") -> None:
    say(_title(result))
    heads = "recall@1", f"recall@{result.k}", "excess", "ms/query", "speed-up", "MB", "build s"
    say(f"{'search':<10}" + "".join(f"{head:>10}" for head in heads))
    for each in result.strategies:
        say(
            f"{each.name:<10}{each.recall_at_1:>10.3f}{each.recall_at_k:>10.3f}{each.excess:>10.3%}"
            f"{1e3 * each.latency:>10.3f}{result.strategies[0].latency / each.latency:>9.1f}x"
            f"{each.memory / 2**20:>10,.0f}{each.build:>10.1f}"
        )
    for name, reason in result.skipped.items():
        say(f"Skipped {name}: {reason}")


def _blank(path: Path) -> Any:
    """A figure that can be saved there, made first so that no measuring is wasted."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ssdb.UnavailableError(
            "--plot needs Matplotlib: run pip install '.[plot]' in the ssbss folder"
        ) from error
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise ssdb.InputError(f"{path}: name a .png, .svg or .pdf file in a folder that exists")
    return Figure(figsize=(6, 4), layout="constrained")


def _draw(axes: Any, result: "ssdb.Comparison") -> None:
    for each in result.strategies:
        speed = 1 / each.latency
        (dot,) = axes.plot(speed, each.recall_at_1, "o", label=each.name)
        axes.plot(speed, each.recall_at_k, "o", color=dot.get_color(), fillstyle="none")
    recall = f"recall@1 (filled) and recall@{result.k} (hollow)"
    axes.set(xscale="log", xlabel="queries per second", ylabel=recall, title=_title(result))
    axes.grid(alpha=0.3, which="both")
    axes.legend()
