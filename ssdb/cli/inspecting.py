"""`ssdb info`, `ssdb verify` and `ssdb export`."""

from collections.abc import Sequence
from dataclasses import asdict

import click

import ssdb

from .common import counted, json_option, print_json, progress, say
from .summary import amounts, overview, report, totals


@click.command()
@click.argument("db")
@click.option("--files", "with_files", is_flag=True, help="List every file too.")
@json_option
def info(db: str, with_files: bool, as_json: bool) -> None:
    """Show what a database holds.

    \b
    Examples:
      ssdb info voices.zarr --files
      ssdb info s3://bucket/voices.zarr --json
    """
    database = ssdb.open(db)
    groups: dict[str, list[ssdb.Recording]] = {label: [] for label in database.labels}
    for recording in database.recordings:
        groups[recording.label].append(recording)
    voices = {label: totals(database, group) for label, group in groups.items()}
    for label in voices if with_files else ():
        voices[label]["names"] = [each.file for each in groups[label]]
    framing = database.framing
    if as_json:
        details = {
            **asdict(framing),
            "bins": framing.bins,
            "keeps_frames": database.keeps_frames,
            "centroid_lengths": database.centroid_lengths,
            "credit": database.credit,
            "voices": voices,
        }
        print_json(overview(database) | details)
        return
    report(database, as_json=False)
    frames = f"{framing.frame} samples every {framing.hop}" if database.keeps_frames else "not kept"
    say(f"Frames: {frames}, at {framing.rate} Hz")
    say(f"Centroids: {', '.join(map(str, database.centroid_lengths))} ms")
    for line in database.credit.splitlines():
        say(f"Credit: {line}")
    for label, facts in voices.items():
        say(f"  {label}: {amounts(facts)}")
        for name in facts.get("names", ()):
            say(f"    {name}")


@click.command()
@click.argument("db")
@json_option
def verify(db: str, as_json: bool) -> None:
    """Check every byte against its checksum.

    Names each damaged file, and then exits with status 1.

    \b
    Example:
      ssdb verify voices.zarr
    """
    with progress(unit="part", desc="Verifying") as bar:

        def watch(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        try:
            result = ssdb.verify(db, watch=watch)
        except ssdb.DatabaseError as error:
            if as_json:
                print_json({"intact": False, "problems": getattr(error, "problems", [str(error)])})
            raise
    if as_json:
        print_json({"intact": True, "problems": [], **asdict(result)})
        return
    say(f"{db}: intact, {counted(result.parts, 'part')} checked")
    if result.leftovers:
        say(f"An unfinished write left {counted(len(result.leftovers), 'item')}: run ssdb compact")


@click.command()
@click.argument("db")
@click.argument("folder", type=click.Path())
@click.option("--label", "labels", multiple=True, metavar="NAME", help="Export only this label.")
@json_option
def export(db: str, folder: str, labels: Sequence[str], as_json: bool) -> None:
    """Write the audio to FOLDER/<label>/<name>.wav.

    The audio is mono, at the database's rate. FOLDER must be new or empty.

    \b
    Example:
      ssdb export voices.zarr restored/ --label ana
    """
    database = ssdb.open(db).select(labels) if labels else ssdb.open(db)
    with progress(total=len(database.recordings), unit="file", desc="Exporting") as bar:
        paths = ssdb.export(database, folder, watch=lambda _: bar.update())
    if as_json:
        print_json({"files": [str(path) for path in paths]})
    else:
        say(f"Wrote {counted(len(paths), 'file')} to {folder}")
