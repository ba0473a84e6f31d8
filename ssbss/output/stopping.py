"""Obeying Ctrl-C and SIGTERM at once, whatever the program is doing.

Python runs a signal's handler only in the main thread, between two of its steps. A step of the
compiler takes seconds, and its callbacks swallow the exception. Other threads finish their work.
"""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from . import scratch

GRACE = 0.5
"""Seconds in which the program may end in its own way."""


@contextmanager
def stoppable() -> Iterator[None]:
    """For a command's work: a signal within this ends the process, with nothing half-written."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    with writer:
        writer.setblocking(False)
        threading.Thread(target=_watch, args=[reader], daemon=True).start()
        before = signal.set_wakeup_fd(writer.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)


def _watch(signals: socket.socket) -> None:
    with signals:
        while number := signals.recv(1):
            if number[0] in (signal.SIGINT, signal.SIGTERM):
                time.sleep(GRACE)
                scratch.clear_for_good()
                os._exit(1)
