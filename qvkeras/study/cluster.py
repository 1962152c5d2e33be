"""Training on a Dask cluster. Configs and code go out and files come back, so no disk is shared."""

import multiprocessing
import pickle
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from multiprocessing.util import Finalize
from typing import Any

from qvkeras.errors import InputError, RunFailed, import_extra
from qvkeras.runs.config import RunConfig
from qvkeras.study.gpus import find_gpus, reserved, wants_gpu
from qvkeras.study.local import LocalExecutor, files_of, single_envs, surveys_of
from qvkeras.study.worker import Files

CONNECT_SECONDS = 10

# For each thread of a Dask worker: the study that its process has served.
_processes: dict[int, tuple[str, LocalExecutor]] = {}


class DaskExecutor:
    def __init__(self, address: str) -> None:
        self._dask = import_extra("distributed", "dask")
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. "
                "Start one, and give its address as tcp://HOST:PORT."
            ) from error

    def train(self, configs: Sequence[RunConfig]) -> Iterator[tuple[int, Files]]:
        surveys, running = surveys_of(configs), {}
        ending = self._dask.as_completed(loop=self._client.loop)
        turns: dict[str, deque[int]] = {label: deque() for label in single_envs(configs)}

        def submit(index: int, priority: int = 0) -> None:
            # As bytes, since Dask takes apart the containers that it finds in a task.
            task = configs[index].model_dump_json(), pickle.dumps(surveys[index]), self._client.id
            future: Any = self._client.submit(train_in_child, *task, pure=False, priority=priority)
            running[future] = index
            ending.add(future)

        # Falling priorities keep a program's runs together, so that a worker compiles it once.
        for rank, index in enumerate(sorted(range(len(configs)), key=lambda n: configs[n].label)):
            if configs[index].env.label in turns:
                turns[configs[index].env.label].append(index)
            else:
                submit(index, -rank)
        for waiting in turns.values():
            submit(waiting.popleft())
        for future in ending:
            if future.cancelled():
                raise RunFailed(
                    "The Dask scheduler was lost, or it cancelled the runs. "
                    "Finished runs are kept: run the study again to go on."
                )
            index = running.pop(future)
            files = files_of(future, configs[index], self._dask.KilledWorker)
            future.release()
            if following := turns.get(configs[index].env.label):
                submit(following.popleft())
            yield index, files

    def close(self) -> None:
        self._client.close()


def train_in_child(config_json: str, survey_bytes: bytes, study: str) -> Files:
    """Runs on a Dask worker, and keeps one process for each of its threads.

    In a child, TensorFlow starts with one thread, as it does locally, and the next study's
    modules can be imported afresh.
    """
    multiprocessing.current_process().daemon = False  # a daemon may start no process
    task = [RunConfig.model_validate_json(config_json)], [pickle.loads(survey_bytes)]
    if wants_gpu(task[0][0]) and (gpus := find_gpus()):
        # Only a process's end gives a GPU's memory back.
        with reserved(gpus) as gpu, closing(LocalExecutor(1, [gpu])) as executor:
            [(_, files)] = executor.train(*task)
        return files
    thread = threading.get_ident()
    if thread in _processes and _processes[thread][0] != study:
        _processes.pop(thread)[1].close()
    if thread not in _processes:
        executor = LocalExecutor(1, find_gpus())
        Finalize(executor, executor.close, exitpriority=100)  # or the worker's exit waits for it
        _processes[thread] = study, executor
    [(_, files)] = _processes[thread][1].train(*task)
    return files
