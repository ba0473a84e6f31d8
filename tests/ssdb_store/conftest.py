import shutil
from pathlib import Path

import pytest

import ssdb
from ssdb_store.sounds import save, voice


@pytest.fixture(scope="session")
def voices(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """voices/<label>/<take>.wav, which no test changes."""
    folder = tmp_path_factory.mktemp("audio") / "voices"
    for label, pitch in [("ana", 220), ("ben", 120)]:
        for take in (1, 2):
            save(folder / label / f"take{take}.wav", voice(pitch, seed=take))
    return folder


@pytest.fixture(scope="session")
def built(voices: Path) -> Path:
    return Path(ssdb.build(voices.with_name("built.zarr"), voices).location)


@pytest.fixture
def path(built: Path, tmp_path: Path) -> Path:
    """A test's own copy of the database of `voices`."""
    return shutil.copytree(built, tmp_path / "voices.zarr")


@pytest.fixture
def extra(tmp_path: Path) -> Path:
    """A further file of the label ana."""
    return save(tmp_path / "more" / "ana" / "take3.wav", voice(220, seed=3))
