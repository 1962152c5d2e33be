"""Turning Ctrl-C and SIGTERM into a request to stop where a checkpoint can be taken."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qvkeras.errors import Interrupted

ECHO_SECONDS = 1  # a wrapper such as `timeout` passes on the Ctrl-C that we got as well


@contextmanager
def deferred_signals(message: str) -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` once a signal has come.

    A second Ctrl-C is not deferred, in case the environment hangs.
    """
    received: dict[int, float] = {}  # when each kind first came

    def note(number: int, _: Any) -> None:
        waited = time.monotonic() - received.setdefault(number, time.monotonic())
        if number == signal.SIGINT and waited > ECHO_SECONDS:
            raise KeyboardInterrupt("Stopped at once. Resuming goes back to the last checkpoint.")

    def check() -> None:
        if received:
            raise Interrupted(message, next(iter(received)))

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield check
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
