"""Training on a Dask cluster. Configs go out and files come back, so no disk is shared."""

import multiprocessing
import threading
import zlib
from collections.abc import Iterator, Sequence
from multiprocessing.util import Finalize
from pathlib import Path

from qvkeras.errors import InputError, RunFailed, import_extra
from qvkeras.runs.config import RunConfig
from qvkeras.runs.identity import module_file
from qvkeras.study.local import LocalExecutor, files_of
from qvkeras.study.worker import Files

CONNECT_SECONDS = 10

# For each thread of a Dask worker: the checksum of the modules that its process has seen.
_processes: dict[int, tuple[int, LocalExecutor]] = {}


class DaskExecutor:
    def __init__(self, address: str) -> None:
        self._dask = import_extra("distributed", "dask")
        self._uploaded: set[Path] = set()
        self._checksum = 0
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. "
                "Start one, and give its address as tcp://HOST:PORT."
            ) from error

    def train(self, configs: Sequence[RunConfig]) -> Iterator[tuple[int, Files]]:
        self._upload_modules(configs)
        # Falling priorities keep a program's runs together, so that a worker compiles it once.
        order = sorted(range(len(configs)), key=lambda index: configs[index].label)
        running = {
            self._client.submit(
                train_in_child,
                configs[index].model_dump_json(),
                self._checksum,
                pure=False,
                priority=-rank,
            ): index
            for rank, index in enumerate(order)
        }
        for future in self._dask.as_completed(list(running), loop=self._client.loop):
            if future.cancelled():
                raise RunFailed(
                    "The Dask scheduler was lost, or it cancelled the runs. "
                    "Finished runs are kept: run the study again to go on."
                )
            index = running.pop(future)
            files = files_of(future, configs[index], self._dask.KilledWorker)
            future.release()
            yield index, files

    def close(self) -> None:
        self._client.close()

    def _upload_modules(self, configs: Sequence[RunConfig]) -> None:
        """Send along environments that are one file. A package must be installed on the workers."""
        for env in {config.env.id: config.env for config in configs}.values():
            path = module_file(env)
            if path and path not in self._uploaded:
                if path.stem == env.id.rpartition(":")[0]:
                    self._client.upload_file(str(path), load=False)
                self._uploaded.add(path)
                self._checksum = zlib.crc32(path.read_bytes(), self._checksum)


def train_in_child(config_json: str, checksum: int) -> Files:
    """Runs on a Dask worker, and keeps one process for each of its threads.

    In a child, TensorFlow starts with one thread, as it does locally, and a changed environment
    module can be imported afresh.
    """
    thread = threading.get_ident()
    if thread in _processes and _processes[thread][0] != checksum:
        _processes.pop(thread)[1].close()  # it has imported an older module
    if thread not in _processes:
        multiprocessing.current_process().daemon = False  # a daemon may start no process
        executor = LocalExecutor(jobs=1)
        Finalize(executor, executor.close, exitpriority=100)  # or the worker's exit waits for it
        _processes[thread] = checksum, executor
    [(_, files)] = _processes[thread][1].train([RunConfig.model_validate_json(config_json)])
    return files
