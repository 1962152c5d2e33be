"""Setting TensorFlow up for a process that qvkeras owns: the command line, or a study's worker.

The Python API leaves all of this to its caller.
"""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import loky


def start_tensorflow_for(*, large_images: bool, large: bool) -> None:
    """With the threads that train such a network fastest."""
    if large_images:  # TensorFlow leaves it off on CPUs without AVX-512, where it is faster too
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if large_images and (cores := loky.cpu_count()) > 1:
        # An update's convolutions come in independent pairs, and gain little from being split.
        _default_threads(ops_at_once=2, threads_an_op=cores // 2)
    start_tensorflow(one_thread=not large)


def start_tensorflow(*, one_thread: bool) -> None:
    """Import TensorFlow without its start-up noise."""
    if one_thread:  # read at the first operation, so in time even if a plug-in has imported it
        _default_threads(ops_at_once=1, threads_an_op=1)
    if "tensorflow" in sys.modules:
        return
    prepare_import()
    gc.disable()  # the import makes a million objects, and all of them stay
    try:
        with _no_stderr():
            import tensorflow  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


def prepare_import() -> None:
    """What TensorFlow and Keras read as they are imported, by us or by the user's code."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def _default_threads(ops_at_once: int, threads_an_op: int) -> None:
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(ops_at_once))
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(threads_an_op))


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
