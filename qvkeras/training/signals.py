"""Turning Ctrl-C and SIGTERM into a request to stop where a checkpoint can be taken."""

import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Self

from qvkeras.errors import Interrupted

ECHO_SECONDS = 1  # a wrapper such as `timeout` passes on the Ctrl-C that we got as well
PATIENCE_SECONDS = 2  # for the environment to answer, and then for it to let Python run
_ENVIRONMENT = ("qvkeras.envs.boundary", "qvkeras.envs.source", "qvkeras.envs.workers")


class DeferredSignals:
    """While it is entered, `check` raises `Interrupted` once a signal has come.

    An environment that does not answer is interrupted where it is: it holds no state of ours. If
    it is stuck in native code, the process ends. A second Ctrl-C is never deferred.
    """

    def __init__(self, message: str, say: Callable[[str], object]) -> None:
        self._message, self._say = message, say
        self._save: Callable[[], None] | None = None
        self._received: dict[int, float] = {}  # when each kind first came
        self._impatient = False
        self._left, self._undo = threading.Event(), ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            # This socket hears of a signal even if the main thread, which runs handlers, is stuck.
            heard, told = (self._undo.enter_context(end) for end in socket.socketpair())
            told.setblocking(False)
            watcher = threading.Thread(target=self._watch, args=(heard,), daemon=True)
            watcher.start()
            self._undo.callback(watcher.join)
            self._undo.callback(told.shutdown, socket.SHUT_WR)
            self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(told.fileno()))
            for number in (signal.SIGINT, signal.SIGTERM):
                self._undo.callback(signal.signal, number, signal.signal(number, self._note))
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self._undo.close()

    @contextmanager
    def saving_with(self, save: Callable[[], None]) -> Iterator[None]:
        """Within it, `save` is called before a stuck environment ends the process."""
        self._save = save
        try:
            yield
        finally:
            self._save = None

    def check(self) -> None:
        if self._received:
            raise Interrupted(self._message, next(iter(self._received)))

    def _note(self, number: int, frame: FrameType | None) -> None:
        waited = time.monotonic() - self._received.setdefault(number, time.monotonic())
        if self._impatient:
            self._impatient = False
            if _is_in_environment(frame):
                self.check()
        elif number == signal.SIGINT and waited > ECHO_SECONDS:
            raise KeyboardInterrupt("Stopped at once. Resuming goes back to the last checkpoint.")

    def _watch(self, heard: socket.socket) -> None:
        while (byte := heard.recv(1)) and byte[0] not in (signal.SIGINT, signal.SIGTERM):
            pass
        if not byte or self._left.wait(ECHO_SECONDS):
            return
        awaited = "the environment to answer" if _main_is_in_environment() else "the checkpoint"
        self._say(f"Stopping. Waiting for {awaited}.")
        while not self._left.wait(PATIENCE_SECONDS):
            if not _main_is_in_environment():
                continue
            if self._impatient:  # the handler has not run
                if self._save:
                    self._save()
                stuck = "The environment is stuck in native code, so the last checkpoint stands."
                self._say(f"{stuck} {self._message}")
                os._exit(128 + byte[0])
            self._impatient = True
            _signal_main_thread(byte[0])


def _signal_main_thread(number: int) -> None:
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:  # only a signal to that very thread ends its wait
        signal.pthread_kill(threading.main_thread().ident or 0, number)


def _main_is_in_environment() -> bool:
    return _is_in_environment(sys._current_frames().get(threading.main_thread().ident or 0))


def _is_in_environment(frame: FrameType | None) -> bool:
    frames = traceback.walk_stack(frame) if frame else ()
    return any(each.f_globals.get("__name__") in _ENVIRONMENT for each, _ in frames)
