"""`ssbss turns`."""

from typing import Any

import click

import ssdb
from ssdb.cli.common import json_option, print_json, progress, say

from .separate import database_option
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


@click.command()
@click.argument("mixes", metavar="MIX...", nargs=-1, required=True)
@together_option
@count_options
@database_option
@channels_option
@json_option
def turns(mixes: tuple[str, ...], together: bool, as_json: bool, **options: Any) -> None:
    """Print who speaks when, as RTTM, without separating.

    \b
    Examples:
      ssbss turns meeting.wav > meeting.rttm
      ssbss turns meeting.wav --db voices.zarr
      ssbss separate meeting.wav -o out --turns meeting.rttm
    """
    from ..output.files import problem_with
    from ..output.planning import recordings
    from ..output.stopping import stoppable
    from ..recording.mixes import name_of, opened, path_of
    from ..separator import Separator
    from ..talkers import rttm

    given, *others = recordings(mixes, together)
    if others:
        raise ssdb.InputError(
            f"these are {len(others) + 1} recordings: give one at a time, "
            "or with --together the files of one"
        )
    separator, mix = Separator(device="cpu", **options), path_of(given)
    try:
        with stoppable(), progress(total=1, bar_format=BAR) as bar, opened(given) as source:
            recording = separator.driver.checked(source, name_of(given))
            meeting = separator.meeting(recording, bar.update)
    except ssdb.Error as error:
        raise ssdb.Error(problem_with(mix, error)) from error
    if as_json:
        sources = [
            {"name": name, "seconds": talk_time(meeting.turns, source)}
            for source, name in enumerate(meeting.names)
        ]
        found = described(meeting.turns, meeting.names)
        rest = described_input(recording.devices, recording.notes)
        print_json({"mix": str(mix), "sources": sources, "turns": found, **rest})
        return
    tell_of_input(mix, recording.devices, recording.notes, err=True)
    for line in rttm.text(meeting, name_of(given)).splitlines():
        say(line)
    if not meeting.turns:
        click.echo(ssdb.printable(f"{mix}: nobody speaks in it"), err=True)
