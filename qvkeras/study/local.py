"""Training in worker processes on this machine."""

import os
import shutil
import signal
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

import loky
import psutil

from qvkeras.errors import InputError
from qvkeras.runs.config import RunConfig
from qvkeras.study.worker import Files, crash_files, train_run

KILLED = "Its worker process died: it was killed, or ran out of memory."


class LocalExecutor:
    """One pool for each worker: a death breaks a whole pool, and must cost only one run."""

    def __init__(self, jobs: int) -> None:
        # XLA never frees a program, so loky renews a worker that has compiled many. Rightly so.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while", module="loky")
        self._jobs = jobs
        self._pools: dict[int, loky.ProcessPoolExecutor] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="qvkeras-", ignore_cleanup_errors=True)

    def train(self, configs: Sequence[RunConfig]) -> Iterator[tuple[int, Files]]:
        backlog = Backlog(configs)
        running: dict[Future[Files], tuple[int, int]] = {}

        def feed(worker: int) -> None:
            if (index := backlog.take(worker)) is not None:
                running[self._submit(worker, configs[index])] = worker, index

        for worker in range(self._jobs):
            feed(worker)
        while running:
            # Results come first, so that a refusal from one worker loses none from another.
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda future: future.exception() is not None):
                worker, index = running.pop(future)
                files = files_of(future, configs[index], loky.BrokenProcessPool)
                feed(worker)
                yield index, files

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
        self._scratch.cleanup()

    def _submit(self, worker: int, config: RunConfig) -> Future[Files]:
        if worker in self._pools:
            with suppress(loky.BrokenProcessPool):
                return self._pools[worker].submit(train_run, config.model_dump_json())
        self._pools[worker] = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=_serve_parent,
            initargs=(os.getpid(), self._scratch.name),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
        return self._submit(worker, config)


class Backlog:
    """Keeps each worker on one agent and environment, whose program it has already compiled."""

    def __init__(self, configs: Sequence[RunConfig]) -> None:
        self._waiting: dict[str, deque[int]] = {}
        self._served: dict[int, str] = {}
        for index, config in enumerate(configs):
            self._waiting.setdefault(config.label, deque()).append(index)

    def take(self, worker: int) -> int | None:
        if not self._waiting:
            return None
        label = self._served.get(worker)
        if label not in self._waiting:
            served = list(self._served.values())
            label = min(self._waiting, key=lambda x: (served.count(x), -len(self._waiting[x])))
            self._served[worker] = label
        index = self._waiting[label].popleft()
        if not self._waiting[label]:
            del self._waiting[label]
        return index


def files_of(future: Any, config: RunConfig, death: type[Exception]) -> Files:
    try:
        return future.result()
    except InputError:
        raise
    except death:
        return crash_files(config, KILLED)
    except Exception as error:
        return crash_files(config, error)


def _serve_parent(parent_id: int, scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    os.dup2(2, 1)  # what an environment prints must not spoil the parent's stdout
    tempfile.tempdir = scratch
    threading.Thread(target=_exit_with, args=(parent_id, scratch), daemon=True).start()


def _exit_with(parent_id: int, scratch: str) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
