"""Running the two commands, and comparing what they make."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from click.testing import CliRunner, Result

from ssdb.cli import main


def run(*arguments: object) -> Result:
    """`ssdb`, which also has the commands of `ssbss`."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def facts(*arguments: object) -> Any:
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*arguments: object) -> str:
    """The one line with which a command fails."""
    result = run(*arguments)
    assert result.exit_code == 1, result.output
    (line,) = result.stderr.splitlines()
    return line


def assert_same_outputs(found: Path, expected: Path) -> None:
    """The same files and folders, hidden ones included, and the same samples."""
    names = {path.relative_to(expected) for path in expected.rglob("*")}
    assert {path.relative_to(found) for path in found.rglob("*")} == names
    sounds = [name for name in names if name.suffix == ".wav"]
    assert sounds
    for name in sounds:
        np.testing.assert_array_equal(*(soundfile.read(top / name)[0] for top in (found, expected)))
