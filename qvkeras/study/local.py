"""Training in worker processes on this machine."""

import os
import shutil
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

import loky

from qvkeras.errors import InputError
from qvkeras.processes import serve_parent
from qvkeras.runs.code import Survey, planned_survey
from qvkeras.runs.config import RunConfig
from qvkeras.study.gpus import NONE, VISIBLE, wants_gpu
from qvkeras.study.worker import Files, crash_files, train_run

KILLED = "Its worker process died: it was killed, or ran out of memory."


class LocalExecutor:
    """One pool for each worker: a death breaks a whole pool, and must cost only one run."""

    def __init__(self, jobs: int, gpus: Sequence[str] = ()) -> None:
        # XLA never frees a program, so loky renews a worker that has compiled many. Rightly so.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while", module="loky")
        self._jobs, self._gpus = jobs, gpus
        self._visible: dict[int, str | None] = {}  # the GPU that each worker's process sees
        self._pools: dict[int, loky.ProcessPoolExecutor] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="qvkeras-", ignore_cleanup_errors=True)

    def train(
        self, configs: Sequence[RunConfig], surveys: Sequence[Survey] = ()
    ) -> Iterator[tuple[int, Files]]:
        surveys = surveys or surveys_of(configs)
        backlog, alone = Backlog(configs), single_envs(configs)
        running: dict[Future[Files], tuple[int, int]] = {}

        def may_start(worker: int, config: RunConfig) -> bool:
            if self._gpus and wants_gpu(config) and worker >= len(self._gpus):
                return False  # a GPU's memory is for one run
            busy = (configs[index].env.label for _, index in running.values())
            return config.env.label not in alone or config.env.label not in busy

        def feed() -> None:
            for worker in sorted({*range(self._jobs)} - {busy for busy, _ in running.values()}):
                if (index := backlog.take(worker, partial(may_start, worker))) is not None:
                    running[self._submit(worker, configs[index], surveys[index])] = worker, index

        feed()
        while running:
            # Results come first, so that a refusal from one worker loses none from another.
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda future: future.exception() is not None):
                _, index = running.pop(future)
                files = files_of(future, configs[index], loky.BrokenProcessPool)
                feed()
                yield index, files

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
        self._scratch.cleanup()

    def _submit(self, worker: int, config: RunConfig, survey: Survey) -> Future[Files]:
        env = {"OPENBLAS_NUM_THREADS": "1"}
        if self._gpus:
            env[VISIBLE] = self._gpus[worker] if wants_gpu(config) else NONE
        if worker in self._pools:
            if self._visible[worker] == env.get(VISIBLE):
                with suppress(loky.BrokenProcessPool):
                    return self._pools[worker].submit(train_run, config.model_dump_json(), survey)
            self._pools[worker].shutdown(kill_workers=True)
        self._visible[worker] = env.get(VISIBLE)
        self._pools[worker] = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=_serve_parent,
            initargs=(os.getpid(), self._scratch.name),
            env=env,
        )
        return self._submit(worker, config, survey)


class Backlog:
    """Keeps each worker on one agent and environment, whose program it has already compiled."""

    def __init__(self, configs: Sequence[RunConfig]) -> None:
        self._configs = configs
        self._waiting: dict[tuple[str, bool], deque[int]] = {}
        self._served: dict[int, tuple[str, bool]] = {}
        for index, config in enumerate(configs):
            self._waiting.setdefault((config.label, wants_gpu(config)), deque()).append(index)

    def take(
        self, worker: int, allowed: Callable[[RunConfig], bool] = lambda _: True
    ) -> int | None:
        kinds = [kind for kind, queue in self._waiting.items() if allowed(self._configs[queue[0]])]
        if not kinds:
            return None
        if self._served.get(worker) not in kinds:
            served = list(self._served.values())
            self._served[worker] = min(
                kinds, key=lambda x: (served.count(x), -len(self._waiting[x]))
            )
        kind = self._served[worker]
        index = self._waiting[kind].popleft()
        if not self._waiting[kind]:
            del self._waiting[kind]
        return index


def surveys_of(configs: Sequence[RunConfig]) -> list[Survey]:
    return [planned_survey(c.sources, c.agent.own_rules, c.code[-1]) for c in configs]


def single_envs(configs: Sequence[RunConfig]) -> set[str]:
    """Those whose runs take turns. Other arguments may still lead to the same equipment."""
    return {config.env.label for config in configs if config.settings.single_env}


def files_of(future: Any, config: RunConfig, death: type[Exception]) -> Files:
    try:
        return future.result()
    except InputError:
        raise
    except death:
        return crash_files(config, KILLED)
    except (Exception, SystemExit) as error:  # the worker's exit, which is not ours
        return crash_files(config, error)


def _serve_parent(parent_id: int, scratch: str) -> None:
    tempfile.tempdir = scratch
    serve_parent(parent_id, lambda: shutil.rmtree(scratch, ignore_errors=True))
