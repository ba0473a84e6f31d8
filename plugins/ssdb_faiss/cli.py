"""`ssdb index`."""

import time
from collections.abc import Sequence

import click

import ssdb_faiss
from ssdb.cli.common import counted, device_option, json_option, print_json, progress, say
from ssdb.cli.querying import labels_option, searchable


@click.command()
@click.argument("db")
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.95,
    show_default=True,
    help="The share of searches that must find the true best entry.",
)
@labels_option
@device_option
@json_option
def index(db: str, recall: float, labels: Sequence[str], device: str, as_json: bool) -> None:
    """Store an index for --search faiss.

    Run it again after adding or removing audio.

    \b
    Examples:
      ssdb index voices.zarr
      ssdb index voices.zarr --recall 0.99
    """
    database = searchable(db, labels)
    began = time.perf_counter()
    with progress(bar_format="{desc}") as bar:
        made = ssdb_faiss.index(database, recall, device=device, watch=bar.set_description_str)
    seconds, entries = time.perf_counter() - began, database.shape[0]
    if as_json:
        facts = {"exact": not made.map, "recall": made.recall, "effort": made.effort}
        print_json({"database": database.location, "entries": entries, **facts, "seconds": seconds})
        return
    outcome = (
        f"indexed in {seconds:.1f} s, with recall@1 {made.recall:.3f} on made-up queries"
        if made.map
        else f"no index beats exact search at recall {recall:g}, so --search faiss will be exact"
    )
    say(f"{database.location}: {counted(entries, 'entry', 'entries')}: {outcome}")
