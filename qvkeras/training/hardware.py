"""Where a run computes, and whether it fits there."""

import contextlib
import math
from pathlib import Path
from typing import NamedTuple

import keras
import psutil
import tensorflow as tf

from qvkeras.errors import InputError
from qvkeras.experience.store import bytes_needed, capacity
from qvkeras.runs.config import RunConfig

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Placement(NamedTuple):
    device: str
    xla_gradients: bool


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
    if config.device == "gpu" or (config.device == "auto" and gpus and config.is_large):
        return Placement("gpu", xla_gradients=True)
    _check_replay_fits(config)
    # On a CPU, oneDNN's large convolutions beat XLA's.
    return Placement("cpu", xla_gradients=not config.spaces.has_large_images)


def too_large(config: RunConfig, room: str) -> InputError:
    settings = config.settings
    lower = "replay.capacity" if settings.replay.remembers else "num_envs or replay.rollout_steps"
    return InputError(
        f"A replay of {capacity(settings):,} transitions needs "
        f"{bytes_needed(config.spaces, settings) / 1e9:,.1f} GB, and {room}. Lower {lower}."
    )


def _check_replay_fits(config: RunConfig) -> None:
    settings = config.settings  # the system commits memory only as the replay fills
    filled = min(1, (settings.steps or math.inf) / capacity(settings))
    if filled * bytes_needed(config.spaces, settings) > 0.9 * (free := _free_memory()):
        raise too_large(config, f"{free / 1e9:,.1f} GB of memory is free")
    if bytes_needed(config.spaces, settings) > (total := psutil.virtual_memory().total):
        raise too_large(config, f"the machine has {total / 1e9:,.1f} GB")  # nor can it be reserved


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a limit
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free
