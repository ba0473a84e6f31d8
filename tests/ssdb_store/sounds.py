"""Synthetic sound, and ways to look at a database, for the store's tests."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import ssdb

RATE = 16_000


def voice(pitch: float, seconds: float = 1.0, rate: int = RATE, seed: int = 0) -> np.ndarray:
    """A buzz with vibrato and a little breath."""
    rng = np.random.default_rng([round(pitch), seed])
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * pitch * time + 2 * np.sin(9 * time + rng.uniform(0, 6))
    buzz = sum(np.sin(k * phase) / k for k in range(1, int(3500 / pitch)))
    return (0.2 * buzz + rng.normal(0, 0.002, len(time))).astype(np.float32)


def save(path: Path, sound: np.ndarray, rate: int = RATE, **options: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    exact = {"subtype": "FLOAT"} if path.suffix.lower() == ".wav" else {}
    soundfile.write(path, sound, rate, **exact | options)
    return path


def table(db: ssdb.Database) -> dict[int, bytes]:
    """Every entry by id, in the order of a scan."""
    return {
        int(i): row.tobytes() for ids, rows in db.blocks() for i, row in zip(ids, rows, strict=True)
    }


def files(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def forge(path: Path, edit: Callable[[dict[str, Any]], object]) -> None:
    """Edit a manifest and give it a right checksum, as a stranger could."""
    root = json.loads((path / "zarr.json").read_bytes())
    manifest = root["attributes"]["manifest"]
    edit(manifest)
    root["attributes"]["crc32"] = zlib.crc32(json.dumps(manifest).encode())
    (path / "zarr.json").write_text(json.dumps(root))
