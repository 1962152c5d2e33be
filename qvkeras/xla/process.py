"""Setting TensorFlow up for speed, which must be done before it is imported.

The Python API takes `choose_kernels` alone. The rest is for a process that qvkeras owns: the
command line, or a study's worker.
"""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import loky

from qvkeras.cpu import instruction_sets, is_x86
from qvkeras.xla.program_cache import cache_folder

# Keras tries these for its audio and plotting helpers, which takes a third of the whole import.
_UNUSED_BY_TRAINING = ("scipy", "matplotlib")
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_CACHE_FLAG = "tf_xla_persistent_cache_directory"


def choose_kernels() -> None:
    """They decide how results are rounded, so every way to train makes the same choice."""
    if not is_x86():
        return
    if "tensorflow" not in sys.modules:  # it leaves oneDNN off on CPUs without AVX-512
        os.environ.setdefault(_ONEDNN, "1")
    _add_flag("XLA_FLAGS", "xla_cpu_prefer_vector_width", "512")


def onednn_came_too_late() -> bool:
    """After `choose_kernels`: whether the caller's own import has left it off."""
    found = instruction_sets()
    return "avx2" in found and not found & {"avx512_vnni", "avx_vnni"} and _ONEDNN not in os.environ


def start_tensorflow_for(*, large_images: bool, large: bool) -> None:
    """With the threads that train such a network fastest."""
    if large_images and (cores := loky.cpu_count()) > 1:
        # An update's convolutions come in independent pairs, and gain little from being split.
        _default_threads(ops_at_once=2, threads_an_op=cores // 2)
    start_tensorflow(one_thread=not large)


def start_tensorflow(*, one_thread: bool) -> None:
    """Import TensorFlow quickly, and without its start-up noise."""
    if one_thread:  # read at the first operation, so in time even if a plug-in has imported it
        _default_threads(ops_at_once=1, threads_an_op=1)
    if "tensorflow" in sys.modules:
        return
    prepare_import()
    gc.disable()  # the import makes a million objects, and all of them stay
    try:
        with _no_stderr(), _hidden(_UNUSED_BY_TRAINING):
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
    choose_kernels()
    if _CACHE_FLAG in os.environ.get("TF_XLA_FLAGS", ""):  # already chosen
        return
    if folder := cache_folder():
        _add_flag("TF_XLA_FLAGS", _CACHE_FLAG, f'"{folder}"')
        _add_flag("TF_XLA_FLAGS", "tf_xla_persistent_cache_device_types", "CPU")


def _add_flag(variable: str, flag: str, value: str) -> None:
    """Unless the user has given it, or has named a file of flags."""
    given = os.environ.get(variable, "").strip()
    if flag not in given and given[:1] in ("", "-"):
        os.environ[variable] = f"{given} --{flag}={value}".strip()


def _default_threads(ops_at_once: int, threads_an_op: int) -> None:
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(ops_at_once))
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(threads_an_op))


@contextmanager
def _hidden(packages: tuple[str, ...]) -> Iterator[None]:
    """Those that are not loaded yet seem to be missing."""
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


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
