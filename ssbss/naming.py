"""Naming outputs after the enrolled voices that speak in them."""

from dataclasses import dataclass

import numpy as np

from ssdb import Database


@dataclass(frozen=True)
class Named:
    source: int
    name: str
    confidence: float | None


class Voices:
    def __init__(self, database: Database) -> None:
        self._database = database


class Listener:
    def __init__(self, voices: Voices | None, sources: int, rate: int, target: str | None) -> None:
        self._sources = sources

    def hear(self, outputs: np.ndarray) -> None:
        """Take in the next (sources, samples)."""

    def names(self) -> list[Named]:
        return [Named(n, f"source{n + 1}", None) for n in range(self._sources)]
