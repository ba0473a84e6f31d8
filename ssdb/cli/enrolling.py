"""`ssdb build` and `ssdb add`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import click

import ssdb

from .common import counted, json_option, printable, progress, say, scheduler_option
from .summary import report

audio_argument = click.argument("audio", nargs=-1, required=True, type=click.Path(readable=False))
label_option = click.option(
    "--label", metavar="NAME", help="One label for every file, in place of its folder's name."
)


@click.command()
@click.argument("db", type=click.Path())
@audio_argument
@label_option
@click.option(
    "--rate",
    type=click.IntRange(1),
    default=16_000,
    show_default=True,
    metavar="HZ",
    help="Sample rate to store.",
)
@click.option(
    "--frame",
    type=click.IntRange(1, 4000),
    default=128,
    show_default=True,
    metavar="MS",
    help="Length of the stored frames, which overlap by 75%.",
)
@click.option("--centroids", default=128, show_default=True, help="Most centroids per label.")
@click.option("--centroids-only", is_flag=True, help="Keep no frames and no audio.")
@click.option("--credit", default="", help="Who made the audio, and its licence.")
@scheduler_option
@json_option
def build(
    db: str,
    audio: Sequence[str],
    rate: int,
    frame: int,
    centroids_only: bool,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Make a database from audio files and folders.

    A file's label is its folder's name. Run an interrupted build again to resume it.

    \b
    Examples:
      ssdb build voices.zarr voices/
      ssdb build ana.zarr take1.wav take2.flac --label ana
    """
    framing = ssdb.Framing.lasting(frame, rate)
    enrol(
        partial(ssdb.build, framing=framing, frames=not centroids_only, **options),
        db,
        audio,
        scheduler,
        as_json,
    )


@click.command()
@click.argument("db", type=click.Path())
@audio_argument
@label_option
@scheduler_option
@json_option
def add(
    db: str, audio: Sequence[str], label: str | None, scheduler: str | None, as_json: bool
) -> None:
    """Add audio files and folders to a database, which is made if it does not exist.

    Audio that the database holds already changes nothing.

    \b
    Examples:
      ssdb add voices.zarr voices/ben/
      ssdb add voices.zarr out/monday/source2.wav --label Ana
    """
    enrol(partial(ssdb.add, label=label), db, audio, scheduler, as_json)


def enrol(
    write: Callable[..., "ssdb.Database"],
    db: str,
    audio: Sequence[str],
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Run `ssdb.build` or `ssdb.add` under a progress bar, and report even if files are refused."""
    files = ssdb.audio.find(audio)
    seen: dict[str, list[ssdb.Outcome]] = {"added": [], "duplicate": [], "refused": []}

    def show(result: "ssdb.Database") -> None:
        notes = [note for each in (*seen["added"], *seen["duplicate"]) for note in each.notes]
        for note in notes:
            click.echo(f"Note: {printable(note)}", err=True)
        if not as_json:
            say(f"Added {counted(len(seen['added']), 'file')}.")
            for outcome in seen["duplicate"]:
                say(f"Already there as {outcome.detail}: {outcome.file}")
        names = {key: [each.file for each in seen[key]] for key in seen}
        report(result, as_json, **names, notes=notes)

    try:
        with ExitStack() as stack:
            if scheduler is not None:
                write = partial(write, mapper=stack.enter_context(ssdb.cluster(scheduler)))
            bar = stack.enter_context(progress(total=len(files), unit="file", desc="Reading"))

            def watch(outcome: "ssdb.Outcome") -> None:
                seen[outcome.status].append(outcome)
                bar.update()
                if bar.n == len(files):
                    bar.set_description("Clustering")

            result = write(db, files, watch=watch)
    except ssdb.RefusedError:
        if seen["added"] or seen["duplicate"]:
            show(ssdb.open(db))
        raise
    show(result)
