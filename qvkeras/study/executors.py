"""Where runs are trained: processes on this machine, or a Dask cluster."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import loky

from qvkeras.errors import InputError
from qvkeras.runs.config import RunConfig
from qvkeras.study.cluster import DaskExecutor
from qvkeras.study.local import LocalExecutor
from qvkeras.study.worker import Files

MAX_JOBS = 256


class Executor(Protocol):
    def train(self, configs: Sequence[RunConfig]) -> Iterator[tuple[int, Files]]:
        """Yields each config's index and files, in the order in which they finish."""

    def close(self) -> None: ...


def open_executor(jobs: int | None, scheduler: str | None) -> Executor:
    if scheduler is not None:
        if jobs is not None:
            raise InputError("jobs counts local workers. Leave it out when using a scheduler.")
        return DaskExecutor(scheduler)
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs must be between 1 and {MAX_JOBS}, not {jobs}.")
    return LocalExecutor(jobs or loky.cpu_count())
