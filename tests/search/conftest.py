import shutil
from pathlib import Path

import pytest

import ssdb
from ssdb_store.sounds import save, voice


@pytest.fixture(scope="session")
def choir(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with a database `choir.zarr` of voices/<label>/*.wav, and `guest.wav`."""
    folder = tmp_path_factory.mktemp("search")
    for label, pitch in [("ana", 220), ("ben", 120), ("cy", 170)]:
        for take in range(3):
            save(folder / "voices" / label / f"{take}.wav", voice(pitch + 9 * take, seed=take))
    save(folder / "guest.wav", voice(150))
    ssdb.build(folder / "choir.zarr", folder / "voices", framing=ssdb.Framing(16_000, 256, 128))
    return folder


@pytest.fixture
def db(choir: Path, tmp_path: Path) -> ssdb.Database:
    """A test's own copy."""
    return ssdb.open(shutil.copytree(choir / "choir.zarr", tmp_path / "choir.zarr"))


@pytest.fixture
def guest(choir: Path, db: ssdb.Database):
    return ssdb.sample_queries(choir / "guest.wav", db.framing, 100)
