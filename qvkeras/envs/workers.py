"""Copies that are stepped in worker processes. Of W workers, worker w has copies w, w + W, ..."""

import math
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium as gym
import loky
from loky.backend.utils import kill_process_tree

from qvkeras.envs.boundary import EnvFault, Result
from qvkeras.envs.copies import Copies, LocalCopies
from qvkeras.envs.source import EnvSource
from qvkeras.envs.spaces import Spaces
from qvkeras.errors import InputError
from qvkeras.processes import serve_parent
from qvkeras.spec.settings import Settings

MAX_WORKERS = 256
OPENING_SECONDS = 300  # a simulator may take far longer to start than to step
CLOSING_SECONDS = 3
STILL_WORKING = "still working"


def check_worker_count(workers: int) -> None:
    if isinstance(workers, bool) or not isinstance(workers, int) or not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"env_workers must be between 1 and {MAX_WORKERS}, not {workers!r}.")


def copies_of(
    source: EnvSource, spaces: Spaces, settings: Settings, width: int, workers: int
) -> Copies:
    """One worker means this process."""
    if workers == 1:
        return LocalCopies(source.make, spaces, settings, width)
    return WorkerCopies(source, spaces, settings, width, min(workers, width))


class WorkerCopies(Copies):
    def __init__(
        self, source: EnvSource, spaces: Spaces, settings: Settings, width: int, workers: int
    ) -> None:
        super().__init__(spaces, width)
        self._count, self._timeout = workers, settings.env_timeout_seconds
        # The calling script may have registered the id, and a worker does not run that script.
        registered = gym.registry.get(source.label) if source.is_registered else None
        try:
            self._request = cloudpickle.dumps((source, registered, spaces, settings))
        except Exception as error:  # pickling runs the user's code
            raise InputError(
                f"{source.id} cannot be sent to a worker process: {error}. Leave env_workers out."
            ) from error
        self._workers: list[_Worker] = []

    def reset(self, seeds: Iterable[tuple[int, int]]) -> None:
        self._move("reset", list(seeds))

    def step(self, actions: Iterable[tuple[int, Any]]) -> list[Result]:
        return self._move("step", list(actions))

    def close(self) -> None:
        workers, self._workers = self._workers, []
        deadline = time.monotonic() + CLOSING_SECONDS
        try:
            for worker in workers:
                worker.send("close", None)
            for worker in workers:
                worker.wait_until(deadline)
        finally:  # a signal may cut the wait short
            for worker in workers:
                worker.kill()

    def try_to_open(self, count: int) -> tuple[int, str]:
        while len(self._workers) < self._count:
            self._workers.append(_Worker(self._request, math.ceil(self.width / self._count)))
        for number, worker in enumerate(self._workers):
            worker.send("open", len(range(number, count, self._count)))
        replies = [w.receive(max(self._timeout, OPENING_SECONDS), 0) for w in self._workers]
        # The first copy that each worker lacks.
        return min((n + opened * self._count, why) for n, (opened, why) in enumerate(replies))

    def _move(self, move: str, pairs: list[tuple[int, Any]]) -> list[Any]:
        shares: dict[int, list[tuple[int, Any]]] = {}
        for copy, argument in pairs:
            shares.setdefault(copy % self._count, []).append((copy // self._count, argument))
        for number, share in shares.items():
            self._workers[number].send(move, share)
        results: dict[int, Any] = {}
        faults = []
        for number, share in shares.items():
            copies = [own * self._count + number for own, _ in share]
            reply = self._workers[number].receive(self._timeout, copies[0])
            if isinstance(reply, EnvFault):
                faults.append(
                    EnvFault(reply.what, reply.expected, reply.copy * self._count + number)
                )
                continue
            moved, *shown = reply
            results |= dict(zip(copies, moved or [None] * len(copies), strict=True))
            for array, rows in zip((self.flat, *self.images), shown, strict=True):
                array[copies] = rows
        if faults:  # the one that a single process would have met
            raise min(faults, key=lambda fault: fault.copy)
        return [results[copy] for copy, _ in pairs]


class _Worker:
    def __init__(self, request: bytes, width: int) -> None:
        context = loky.backend.get_context("loky")  # no fork, and no need for a __main__ guard
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, request, width, os.getpid()))
        self._process.start()
        theirs.close()

    def send(self, command: str, argument: Any) -> None:
        with suppress(OSError):  # `receive` tells of a death
            self._connection.send((command, argument))

    def receive(self, timeout: float, copy: int) -> Any:
        try:
            while self._connection.poll(timeout):
                if (reply := self._connection.recv()) != STILL_WORKING:
                    return reply
        except (EOFError, OSError):
            self._process.join(1)
        if self._process.exitcode is not None:
            raise EnvFault(
                f"lost its worker process (exit code {self._process.exitcode})", "", copy
            )
        self.kill()
        advice = "If a step may take so long, raise env_timeout_seconds."
        raise EnvFault(f"hung for {timeout:g} s in its worker process", advice, copy)

    def wait_until(self, deadline: float) -> None:
        self._process.join(max(0, deadline - time.monotonic()))

    def kill(self) -> None:
        """With whatever it has started, even if it died before them."""
        if self._process.is_alive():
            kill_process_tree(self._process)
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._connection.close()


def _serve(connection: Connection, request: bytes, width: int, parent_id: int) -> None:
    serve_parent(parent_id)
    if sys.platform != "win32":
        os.setsid()  # a process group of its own, which a simulator joins
    if sys.platform == "linux":  # or, once woken, it displaces the parent that has others to wake
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # The parent first wants a checkpoint. SIG_IGN would pass on to a simulator.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    source, registered, spaces, settings = cloudpickle.loads(request)
    if registered and ":" not in source.id:
        gym.registry.setdefault(registered.id, registered)

    def with_signs_of_life(pairs: list[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        last = time.monotonic()
        for pair in pairs:
            if time.monotonic() - last > settings.env_timeout_seconds / 100:
                connection.send(STILL_WORKING)
                last = time.monotonic()
            yield pair

    with closing(LocalCopies(source.make, spaces, settings, width)) as copies, suppress(EOFError):
        for command, argument in iter(connection.recv, ("close", None)):
            if command == "open":
                connection.send(copies.try_to_open(argument))
                continue
            try:
                results = getattr(copies, command)(with_signs_of_life(argument))
            except EnvFault as fault:
                connection.send(EnvFault(fault.what, fault.expected, fault.copy))
            else:
                moved = [copy for copy, _ in argument]
                connection.send((results, *(rows[moved] for rows in (copies.flat, *copies.images))))
