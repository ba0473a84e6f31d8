"""`ssdb query`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click
from click.core import ParameterSource

import ssdb

from .common import (
    counted,
    device_option,
    json_option,
    print_json,
    progress,
    say,
    scheduler_option,
    search_option,
)

labels_option = click.option(
    "--label", "labels", multiple=True, metavar="NAME", help="Use only this label's entries."
)


def searchable(db: str, labels: Sequence[str]) -> "ssdb.Database":
    """The database, or its view of those labels, if it has frames."""
    database = ssdb.open(db).select(labels) if labels else ssdb.open(db)
    if not database.keeps_frames:
        raise ssdb.InputError(f"{db} keeps only centroids, so it has no frames to search")
    return database


@click.command()
@click.argument("db")
@click.argument("audio", type=click.Path(readable=False))
@click.option("-k", type=click.IntRange(1), default=5, show_default=True, help="Hits per frame.")
@labels_option
@click.option(
    "--memory",
    type=click.IntRange(1),
    metavar="MB",
    help="The most that the search may use. A larger table is read in parts.",
)
@search_option
@device_option
@scheduler_option
@json_option
def query(
    db: str,
    audio: str,
    k: int,
    labels: Sequence[str],
    memory: int | None,
    search: str,
    device: str,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Find the entries nearest to each frame of a file.

    Ends with each label's share of the best hits.

    \b
    Examples:
      ssdb query voices.zarr unknown.wav -k 1
      ssdb query voices.zarr unknown.wav --label ana --json
    """
    database = searchable(db, labels)
    ssdb.audio.info(audio)  # Refuse a bad file before loading the table.
    options: dict[str, Any] = {"memory": memory << 20} if memory else {}
    if scheduler is not None:
        options["scheduler"] = scheduler
        if click.get_current_context().get_parameter_source("search") is ParameterSource.DEFAULT:
            search = ssdb.cluster_search()
    strategy = ssdb.searcher(database, search, device=device, **options)
    found = _frames(database, strategy, audio, min(k, database.shape[0]))
    frames = list(progress(found, unit="frame", desc="Searching"))
    votes = Counter(frame["hits"][0]["label"] for frame in frames)
    shares = {label: count / len(frames) for label, count in votes.most_common()}
    if as_json:
        print_json({"file": audio, "labels": shares, "frames": frames})
        return
    say(f"{'time':>8} {'id':>9} {'divergence':>11} {'gain':>9}  label, file and time")
    for frame in frames:
        for rank, hit in enumerate(frame["hits"]):
            time = "" if rank else f"{frame['seconds']:.3f}"
            say(
                f"{time:>8} {hit['id']:>9} {hit['divergence']:>11.1f} {hit['gain']:>9.3g}  "
                f"{hit['label']}  {hit['file']}  {hit['seconds']:.3f}"
            )
    leaders = ", ".join(f"{label} {share:.0%}" for label, share in list(shares.items())[:5])
    say(f"Best hits of {counted(len(frames), 'frame')}: {leaders}")


def _frames(
    database: "ssdb.Database", strategy: "ssdb.Strategy", audio: str, k: int
) -> Iterator[dict[str, Any]]:
    for times, power in ssdb.queries(audio, database.framing):
        hits = strategy.search(power, k)
        rows = zip(hits.ids.tolist(), hits.divergences.tolist(), hits.gains.tolist(), strict=True)
        for seconds, row in zip(times.tolist(), rows, strict=True):
            yield {
                "seconds": seconds,
                "hits": [
                    {"id": entry, "divergence": divergence, "gain": gain, **vars(place)}
                    for entry, divergence, gain, place in zip(
                        *row, database.locate(row[0]), strict=True
                    )
                ],
            }
