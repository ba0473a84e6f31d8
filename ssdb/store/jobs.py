"""Running a build's jobs, here or elsewhere, and never twice."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import msgspec
from threadpoolctl import threadpool_limits

from ..threads import cores
from .manifest import Part
from .reader import Reader

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Works like `map(function, jobs)`. The function, the jobs and the results can be pickled.

A job may run more than once, and on any machine that sees the audio and the database's
folder at the same paths.
"""

_MOST_THREADS = 4
"""Each job holds its own audio and spectra, so this bounds a build's memory."""


class Result(Protocol):
    @property
    def parts(self) -> dict[str, Part]: ...


Done = TypeVar("Done", bound=Result)


def on_threads(function: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
    """The default mapper. Results come as they are ready, which drives progress bars."""
    threads = min(cores(), _MOST_THREADS, len(jobs))
    if threads < 2:
        yield from map(function, jobs)
        return
    with threadpool_limits(cores() // threads, "blas"), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, jobs)


def resumed(root: Path, inputs: object, kind: type[Done], work: Callable[[], Done]) -> Done:
    """Do the work and leave a receipt, unless an interrupted run did both for these inputs."""
    receipt = root / f"receipt-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]}.json"
    with suppress(FileNotFoundError, ValueError, msgspec.DecodeError):
        digest, _, body = receipt.read_bytes().partition(b"\n")
        done = msgspec.json.decode(body, type=kind)
        problems = (line for part in done.parts.items() for line in Reader(root).problems(*part))
        if digest == _digest(body) and not any(problems):
            return done
    done = work()
    body = msgspec.json.encode(done)
    receipt.unlink(missing_ok=True)
    receipt.write_bytes(_digest(body) + b"\n" + body)
    return done


def _digest(body: bytes) -> bytes:
    return b'"%s"' % hashlib.sha256(body).hexdigest().encode()
