"""One thread pool for work that releases the GIL.

Numba's own `parallel=True` dies after a fork or aborts when two threads call in, depending
on its threading layer. `nogil` kernels on a plain pool do neither.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

_state = threading.local()


def cores() -> int:
    """How many threads the caller may keep busy: 1 within work that is already spread."""
    if getattr(_state, "alone", False):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this thread's work to itself, because others are using the other cores."""
    before, _state.alone = getattr(_state, "alone", False), True
    try:
        yield
    finally:
        _state.alone = before


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process id, since threads do not survive a fork."""
    return ThreadPoolExecutor(cores() - 1, "ssdb")


def spread(work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """`[work(item) for item in items]` on every core, the caller's included."""
    queue = [(index, partial(work, item)) for index, item in enumerate(items)][::-1]
    helpers = min(cores(), len(queue)) - 1
    if helpers < 1:
        return [task() for _, task in reversed(queue)]
    results: dict[int, Value] = {}

    def drain() -> None:
        with one_core():
            try:
                while True:
                    try:
                        index, task = queue.pop()
                    except IndexError:
                        return
                    results[index] = task()
            finally:
                queue.clear()

    futures = [_pool(os.getpid()).submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    # A cancelled helper lingers in the pool's queue, and must keep no array alive.
    return [results.pop(index) for index in range(len(results))]


def shares(count: int, parts: int) -> list[tuple[int, int]]:
    """Split range(count) into at most that many near-equal (start, stop) pairs."""
    parts = max(1, min(parts, count))
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
