"""This machine's GPUs, found without loading TensorFlow or CUDA."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from qvkeras.files import slug
from qvkeras.runs.config import RunConfig

VISIBLE = "CUDA_VISIBLE_DEVICES"
NONE = "-1"


def wants_gpu(config: RunConfig) -> bool:
    return config.device == "gpu" or (config.device == "auto" and config.is_large)


def find_gpus() -> list[str]:
    """Each as `CUDA_VISIBLE_DEVICES` would name it."""
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return []
    if VISIBLE not in os.environ:
        return listed.stdout.split()
    return [name for name in os.environ[VISIBLE].replace(",", " ").split() if name != NONE]


@contextmanager
def reserved(gpus: Sequence[str]) -> Iterator[str]:
    """Wait for one that no other Dask worker on this machine is using."""
    while True:
        for gpu in gpus:
            path = Path(tempfile.gettempdir(), f"qvkeras-gpu-{slug(gpu)}.lock")
            lock = filelock.FileLock(path, mode=0o666, blocking=False)
            with suppress(filelock.Timeout):
                lock.acquire()
            if lock.is_locked:
                try:
                    yield gpu
                finally:
                    lock.release()
                return
        time.sleep(1)
