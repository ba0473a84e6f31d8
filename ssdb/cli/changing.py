"""`ssdb remove`, `ssdb compact` and `ssdb merge`."""

from collections.abc import Sequence

import click

import ssdb

from .common import json_option
from .summary import report


@click.command()
@click.argument("db", type=click.Path())
@click.option("--label", "labels", multiple=True, metavar="NAME", help="A label to delete.")
@click.option("--file", "files", multiple=True, metavar="NAME", help="A file to delete.")
@json_option
def remove(db: str, labels: Sequence[str], files: Sequence[str], as_json: bool) -> None:
    """Delete labels or files from a database, for good.

    Their audio, frames and centroids leave the disk, and so does any index.
    With --file, --label only says where to look for the file.

    \b
    Examples:
      ssdb remove voices.zarr --label ana --label ben
      ssdb remove voices.zarr --file ana/take2.wav
    """
    report(ssdb.remove(db, labels=labels, files=files or None), as_json)


@click.command()
@click.argument("db", type=click.Path())
@json_option
def compact(db: str, as_json: bool) -> None:
    """Join small segments and free unused space.

    Ids and search results stay the same.

    \b
    Example:
      ssdb compact voices.zarr
    """
    report(ssdb.compact(db), as_json)


@click.command()
@click.argument("db", type=click.Path())
@click.argument("others", metavar="OTHER...", nargs=-1, required=True, type=click.Path())
@json_option
def merge(db: str, others: Sequence[str], as_json: bool) -> None:
    """Copy other databases into DB, which may be new.

    \b
    Examples:
      ssdb merge voices.zarr guests.zarr
      ssdb merge everyone.zarr home.zarr office.zarr
    """
    report(ssdb.merge(db, others), as_json)
