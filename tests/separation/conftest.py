from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

import ssbss
import ssdb
from acoustics import DEMO, METHODS, RATE, demo
from ssbss.cli import main


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """The demo's voices and its references, under labels that never become output names."""
    path = tmp_path_factory.mktemp("db") / "voices.zarr"
    return ssdb.build(path, [DEMO / "references", next((DEMO / "voices").iterdir())], label="all")


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="session")
def separators(voices):
    def make(method, **options):
        own = {"database": voices} if method == "paper" else {}
        return ssbss.Separator(method=method, device="cpu", **own, **options)

    return cache(make)


@pytest.fixture(scope="session")
def clean(separators):
    """Each method's result on the demo mixture."""
    return cache(lambda method: separators(method).separate(demo()[0], RATE))


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs ssbss in an empty folder; any exception but an exit fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False)


@pytest.fixture(params=["api", "cli"])
def run(request, method, separators, command, voices, tmp_path):
    """Separates an array with every method, through the API and through the command line."""
    import soundfile

    def through_api(audio, rate=RATE, **options):
        return separators(method, **options).separate(audio, rate).sources

    def through_cli(audio, rate=RATE, **options):
        name = f"mix{len(list(tmp_path.glob('*.wav')))}"
        soundfile.write(f"{name}.wav", audio, rate, "FLOAT")
        flags = [f"--{key}={value}" for key, value in options.items()]
        flags += ["--db", voices.location] if method == "paper" else []
        done = command("separate", f"{name}.wav", "-o", "out", "--method", method, *flags)
        if done.exit_code:
            (line,) = done.stderr.splitlines()
            assert line.startswith(f"Error: {name}.wav: ")
            assert not list(tmp_path.glob(f"out/{name}")) + list(tmp_path.glob("out/.*"))
            raise ssbss.InputError(line)
        files = [soundfile.read(path) for path in sorted((tmp_path / "out" / name).glob("*.wav"))]
        assert {file_rate for _, file_rate in files} == {rate}
        return np.stack([samples for samples, _ in files], axis=1)

    return through_api if request.param == "api" else through_cli
