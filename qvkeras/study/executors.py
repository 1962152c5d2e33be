"""Where runs are trained: processes on this machine, or a Dask cluster."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import loky
import psutil

from qvkeras.errors import InputError
from qvkeras.runs.config import RunConfig
from qvkeras.study.cluster import DaskExecutor
from qvkeras.study.gpus import find_gpus
from qvkeras.study.local import LocalExecutor
from qvkeras.study.worker import Files

MAX_JOBS = 256
WORKER_BYTES = 2**30  # TensorFlow, and a small run


class Executor(Protocol):
    def train(self, configs: Sequence[RunConfig]) -> Iterator[tuple[int, Files]]:
        """Yields each config's index and files, in the order in which they finish."""

    def close(self) -> None: ...


def check_workers(jobs: int | None, scheduler: str | None) -> None:
    if scheduler is not None and jobs is not None:
        raise InputError("jobs counts local workers. Leave it out when using a scheduler.")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs must be between 1 and {MAX_JOBS}, not {jobs}.")


def open_executor(jobs: int | None, scheduler: str | None) -> Executor:
    check_workers(jobs, scheduler)
    if scheduler is not None:
        return DaskExecutor(scheduler)
    fitting = max(1, psutil.virtual_memory().available // WORKER_BYTES)
    return LocalExecutor(jobs or min(loky.cpu_count(), fitting), find_gpus())
