"""`ssbss separate`."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import ssdb
from ssdb.cli.common import (
    complain,
    counted,
    device_option,
    json_option,
    print_json,
    progress,
    say,
    scheduler_option,
    search_option,
)

from ..settings import EffortName, MethodName, UpdateName, VariantName
from .shared import (
    BAR,
    channels_option,
    count_options,
    described,
    described_input,
    talk_time,
    tell_of_input,
    together_option,
)

if TYPE_CHECKING:
    from ..output.files import Separated

database_option = click.option(
    "--db", "database", metavar="DB", help="Voices from `ssdb build`, to match and to name."
)
effort_option = click.option(
    "--effort", type=click.Choice(get_args(EffortName)), default="normal", show_default=True
)
linear_option = click.option(
    "--linear", is_flag=True, help="No final mask, as speech recognisers prefer."
)


@click.command()
@click.argument("mixes", metavar="MIX...", nargs=-1, required=True)
@click.option("-o", "--out", required=True, type=click.Path(file_okay=False))
@together_option
@count_options
@click.option("--turns", metavar="FILE.rttm", help="Who speaks when, in place of listening.")
@database_option
@click.option("--target", metavar="LABEL", help="Write only this voice of the database.")
@effort_option
@click.option("--clean", is_flag=True, help="Take out the room's echoes and the noise.")
@linear_option
@channels_option
@click.option(
    "--reference",
    type=click.IntRange(min=1),
    help="The channel that outputs should sound like.  [default: the first, or a talker's own]",
)
@click.option("--images", is_flag=True, help="Write each source as every microphone hears it.")
@click.option("--format", type=click.Choice(["wav", "flac"]), default="wav", show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace the outputs of an earlier run.")
@click.option("--report", is_flag=True, help="Also write report.html, to see and hear the result.")
@click.option(
    "--method", type=click.Choice(get_args(MethodName)), default="search", show_default=True
)
@click.option("--iterations", type=int, help="In place of the method's own number.")
@click.option("--frame-ms", type=float, help="Frame length of iva, ica and ilrma.  [default: 128]")
@click.option("--rank", type=int, help="Bases of ilrma.  [default: 2]")
@click.option("--update", type=click.Choice(get_args(UpdateName)), help="Demixing update.")
@click.option("--variant", type=click.Choice(get_args(VariantName)), help="Of method paper.")
@search_option
@device_option
@scheduler_option
@json_option
def separate(
    mixes: tuple[str, ...],
    out: str,
    together: bool,
    format: Any,
    overwrite: bool,
    report: bool,
    reference: int | None,
    scheduler: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Separate recordings, or folders of them, into OUT/<mix name>/<source>.wav.

    Each talker gets a track, and turns.rttm says who speaks when.

    \b
    Examples:
      ssbss separate meeting.wav -o out
      ssbss separate takes/ -o out --sources 3 --format flac
      ssbss separate phones/ -o out --together
      ssbss separate meeting.wav -o out --db voices.zarr --target ana
    """
    from ..output.cluster import separate_files_on
    from ..output.files import Output, separate_files
    from ..output.planning import plan
    from ..output.stopping import stoppable
    from ..separator import Separator

    if "://" in out:
        raise ssdb.InputError(f"{out}: a URL is read-only: write to a local folder")
    options["reference"] = None if reference is None else reference - 1
    planned, output = plan(mixes, out, together=together), Output(format, overwrite, report)
    with progress(total=len(planned), bar_format=BAR) as bar:
        if scheduler is None:
            with stoppable():
                done = separate_files(Separator(**options), planned, output, bar.update)
        else:
            with ssdb.cluster(scheduler) as mapper:
                done = separate_files_on(mapper, planned, output, bar.update, **options)
    if as_json:
        print_json([_described(each) for each in done])
    else:
        for each in done:
            print_outputs(each)
        _suggest_naming(done, options["database"])
    failed = [each.problem for each in done if each.problem]
    if failed and len(done) > 1:
        click.echo(f"{len(failed)} of {counted(len(done), 'file')} failed:", err=True)
    for problem in failed:
        complain(problem)
    if failed:
        raise click.exceptions.Exit(1)


def print_outputs(done: "Separated", indent: str = "") -> None:
    tell_of_input(done.mix, done.devices, done.notes)
    for source, (file, voice) in enumerate(zip(done.files, done.voices, strict=False)):
        notes = [f"talks for {_duration(talk_time(done.turns, source))}"]
        if len(set(done.references)) > 1:
            notes.append(f"from channel {done.references[source] + 1}")
        if voice.confidence:
            notes.append(f"{voice.confidence:.0%} sure")
        say(f"{indent}{file}  ({', '.join(notes)})")
    for file in done.files[len(done.voices) :]:
        say(f"{indent}{file}")
    if done.gain != 1:
        say(f"{done.mix}: all sources were multiplied by {done.gain:.3g} to fit FLAC's range")


def _suggest_naming(done: list["Separated"], database: str | None) -> None:
    """Show how to enrol a track that has no name: of all such, the one with the most speech."""
    from ..naming.listener import NUMBERED

    unnamed = [
        (talk_time(each.turns, source), file)
        for each in done
        for source, (file, voice) in enumerate(zip(each.files, each.voices, strict=False))
        if NUMBERED(voice.name) and not voice.confidence and talk_time(each.turns, source)
    ]
    if not unnamed or "://" in (database or ""):
        return
    where, file = (_quoted(each) for each in (database or "voices.zarr", max(unnamed)[1]))
    say("To have somebody named in later recordings, enrol their track:")
    say(f"  ssdb add {where} {file} --label NAME")
    if database is None:
        say(f"and separate those with --db {where}")


def _quoted(path: str | Path) -> str:
    """As one word for the shell, which is not taken for an option."""
    text = os.fspath(path)
    text = f".{os.sep}{text}" if text.startswith("-") else text
    if os.name == "nt":
        return subprocess.list2cmdline([text])
    if ssdb.printable(text) == text:
        return shlex.quote(text)
    # No terminal is sent control characters, so they are spelled as the shell reads them.
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def _described(done: "Separated") -> dict[str, object]:
    sources = [
        {
            "file": str(file),
            "name": voice.name,
            "confidence": voice.confidence,
            "seconds": talk_time(done.turns, source),
            "reference": done.references[source] + 1,
        }
        for source, (file, voice) in enumerate(zip(done.files, done.voices, strict=False))
    ]
    extras = iter(map(str, done.files[len(done.voices) :]))
    return {
        "mix": str(done.mix),
        "sources": sources,
        "turns": described(done.turns, [voice.name for voice in done.voices]),
        "rttm": next(extras, None),
        "report": next(extras, None),
        **described_input(done.devices, done.notes),
        "gain": done.gain,
        "error": done.problem,
    }
