"""Setting TensorFlow up for a process that qvkeras owns: the command line, or a study's worker.

The Python API leaves all of this to its caller.
"""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def start_tensorflow(*, one_thread: bool) -> None:
    """Import TensorFlow without its start-up noise. Does nothing if it is already loaded."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if one_thread:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
        os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
    gc.disable()  # the import makes a million objects, and all of them stay
    try:
        with _no_stderr():
            import tensorflow  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


@contextmanager
def _no_stderr() -> Iterator[None]:
    """Some lines come from C++ before it reads its log level."""
    sys.stderr.flush()
    original, sink = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(sink, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
        os.close(sink)
