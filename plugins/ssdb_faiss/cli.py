"""`ssdb index`."""

import time
from collections.abc import Sequence

import click

import ssdb
import ssdb_faiss
from ssdb.cli.common import counted, device_option, json_option, print_json, progress, say
from ssdb.cli.querying import labels_option


@click.command()
@click.argument("db")
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.95,
    show_default=True,
    help="The share of searches that must find the true best entry.",
)
@click.option("--voices-only", is_flag=True, help="Index no frames: names need none.")
@labels_option
@device_option
@json_option
def index(
    db: str, recall: float, voices_only: bool, labels: Sequence[str], device: str, as_json: bool
) -> None:
    """Store an index of the frames for --search faiss, and of the voices for names.

    Run it again after adding or removing audio.

    \b
    Examples:
      ssdb index voices.zarr
      ssdb index voices.zarr --recall 0.99
      ssdb index voices.zarr --voices-only
    """
    from ssbss import naming

    database = ssdb.open(db).select(labels) if labels else ssdb.open(db)
    began = time.perf_counter()
    if voices_only or not database.keeps_frames:
        naming.index(database)
        seconds, voices = time.perf_counter() - began, len(database.labels)
        if as_json:
            print_json({"database": database.location, "voices": voices, "seconds": seconds})
        else:
            say(f"{database.location}: {counted(voices, 'voice')} indexed in {seconds:.1f} s")
        return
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
