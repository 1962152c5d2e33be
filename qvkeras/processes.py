"""What every worker process does first."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def serve_parent(parent_id: int, clean_up: Callable[[], object] = lambda: None) -> None:
    """Leave Ctrl-C and stdout to the parent, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with, args=(parent_id, clean_up), daemon=True).start()


def _exit_with(parent_id: int, clean_up: Callable[[], object]) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    clean_up()
    for child in psutil.Process().children(recursive=True):  # a simulator, for one
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)
