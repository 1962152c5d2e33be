"""Where a run computes, and whether it fits there."""

import contextlib
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import keras
import psutil
import tensorflow as tf

from qvkeras.agent.models import NATURE_MIN_SIDE
from qvkeras.agent.replay import Replay
from qvkeras.errors import InputError
from qvkeras.training.config import RunConfig

LARGE_MLP = 500_000  # weights
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Placement(NamedTuple):
    device: str
    xla: bool  # for the agent's step in the gymnasium engine

    @property
    def executor(self) -> str:
        # Handing each small op to a thread pool costs more than the op. A GPU needs the default.
        return "SINGLE_THREADED_EXECUTOR" if self.device == "cpu" else ""


def place(config: RunConfig) -> Placement:
    if keras.backend.backend() != "tensorflow":
        raise InputError("qvkeras needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow.")
    gpus = tf.config.list_physical_devices("GPU")
    if config.device == "gpu" and not gpus:
        raise InputError(
            'TensorFlow sees no GPU. Use --device cpu, or install CUDA: pip install ".[cuda]"'
        )
    for gpu in gpus:
        with contextlib.suppress(RuntimeError):  # the caller has already set the GPU up
            tf.config.experimental.set_memory_growth(gpu, True)
    if config.device == "gpu" or (config.device == "auto" and gpus and is_large(config)):
        return Placement("gpu", xla=True)
    _check_replay_fits(config)
    # On a CPU, oneDNN's large convolutions beat XLA's.
    return Placement("cpu", xla=not _has_large_images(config))


def is_large(config: RunConfig) -> bool:
    """Whether arithmetic outweighs overhead, so that more threads or a GPU help."""
    widths = config.settings.network.hidden + config.settings.network.head_hidden
    return _has_large_images(config) or sum(a * b for a, b in pairwise(widths)) >= LARGE_MLP


def _has_large_images(config: RunConfig) -> bool:
    images = config.spaces.of_kind("image")
    return any(min(leaf.shape[axis] for axis in leaf.axes[:2]) >= NATURE_MIN_SIDE for leaf in images)


def _check_replay_fits(config: RunConfig) -> None:
    needed, free = Replay.bytes_needed(config.spaces, config.settings), _free_memory()
    if needed > 0.9 * free:
        raise InputError(
            f"A replay of {config.settings.replay.capacity:,} transitions needs "
            f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory is free. "
            "Lower replay.capacity."
        )


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a limit
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free
