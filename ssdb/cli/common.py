"""What the ssdb and ssbss commands share. Importing it loads neither NumPy nor Zarr."""

import gc
import json
import signal
import sys
from collections.abc import Iterable
from functools import cached_property
from importlib.metadata import EntryPoints, entry_points
from typing import TYPE_CHECKING, Any

import click

from ..errors import Error
from ..store.problems import BatchError
from ..store.text import printable, safe_filename

if TYPE_CHECKING:
    from tqdm import tqdm

__all__ = [
    "Group",
    "complain",
    "counted",
    "device_option",
    "json_option",
    "print_json",
    "printable",
    "progress",
    "safe_filename",
    "say",
    "scheduler_option",
    "search_option",
]


class Group(click.Group):
    """Commands whose expected failures end as one line each and exit status 1.

    `plugins` names an entry-point group of further commands, loaded when they are needed.
    """

    def __init__(self, *args: Any, plugins: str | None = None, **kwargs: Any) -> None:
        kwargs.setdefault("context_settings", {"help_option_names": ["-h", "--help"]})
        super().__init__(*args, **kwargs)
        self._plugin_group = plugins

    @cached_property
    def _plugins(self) -> EntryPoints:
        return entry_points(group=self._plugin_group) if self._plugin_group else EntryPoints()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *sorted(self._plugins.names - self.commands.keys())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands or cmd_name not in self._plugins.names:
            return super().get_command(ctx, cmd_name)
        return self._plugins[cmd_name].load()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the program."""
        gc.set_threshold(100_000)  # Collecting during the imports takes a tenth of a short run.
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up, as for Ctrl-C.
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has had enough.
        except BatchError as error:
            for problem in error.problems:
                complain(problem)
        except (Error, OSError) as error:
            complain(error)
        except MemoryError as error:
            complain(f"not enough memory: {error}")
        raise click.exceptions.Exit(1)


def say(line: object) -> None:
    """Print a line that may hold users' text."""
    click.echo(printable(line))


def complain(problem: object) -> None:
    """Print one line of error."""
    click.echo(f"Error: {printable(problem)}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def counted(number: int, one: str, many: str | None = None) -> str:
    """A number and its noun, such as "1 file" or "1,200 files"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def progress(items: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """A tqdm bar on stderr, drawn only on a terminal and erased when it is done."""
    from tqdm import tqdm

    return tqdm(items, **{"file": sys.stderr, "disable": None, "leave": False, **options})


class _SearchOption(click.Option):
    """Looks for the installed strategies only when help is shown."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        names = ", ".join(sorted(entry_points(group="ssdb.search").names))
        self.help = f"Search strategy: {names}."
        return super().get_help_record(ctx)


search_option = click.option(
    "--search", cls=_SearchOption, default="exact", show_default=True, metavar="NAME"
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="Where to compute; auto takes a GPU for work that is quicker there.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on this cluster, such as tcp://host:8786."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
