"""Turning Ctrl-C and SIGTERM into a request to stop where a checkpoint can be taken."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qvkeras.errors import Interrupted


@contextmanager
def deferred_signals(message: str) -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` once a signal has come.

    A second Ctrl-C is not deferred, in case the environment hangs.
    """
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    def check() -> None:
        if received:
            raise Interrupted(message, received[0])

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield check
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
