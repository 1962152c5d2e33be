"""Copies of an environment, stepped together. Training, evaluation and the probe all use these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from qvkeras.envs.boundary import CheckedEnv, CheckedHistory, EnvFault, Result, close
from qvkeras.envs.spaces import Spaces
from qvkeras.errors import InputError
from qvkeras.spec.settings import Settings


class Copies(ABC):
    """Up to `width` copies, numbered from 0. None resets by itself.

    What they show lies in `flat` (the vector, then the mask) and in `images`, a row for each copy.
    `reset` and `step` take pairs of a copy and its argument, and raise `EnvFault`.
    """

    def __init__(self, spaces: Spaces, width: int) -> None:
        self.spaces, self.width = spaces, width
        self.flat = np.zeros((width, spaces.flat_size), np.float32)
        self.images = [np.zeros((width, *shape), dtype) for shape, dtype in spaces.images.values()]
        self._leaves = dict(zip(spaces.images, self.images, strict=True))
        start = 0
        for leaf in spaces.flat_leaves:
            columns = self.flat[:, start : (start := start + leaf.size)]
            self._leaves[leaf.name] = columns.reshape(width, *leaf.shape)  # still a view

    def leaves(self, copies: Sequence[int]) -> dict[str, np.ndarray]:
        """What these copies show, as a policy takes it."""
        return {
            leaf.name: self._leaves[leaf.name][copies].astype(leaf.dtype, copy=False)
            for leaf in self.spaces.leaves
        }

    def open(self, count: int, *, least: int | None = None) -> int:
        """Have `count` copies open, or as many as can be if that is `least` or more."""
        wanted = min(count, self.width)
        opened, refusal = self.try_to_open(wanted)
        if opened < (wanted if least is None else least):
            raise InputError(refusal)
        return min(opened, wanted)

    @abstractmethod
    def reset(self, seeds: Iterable[tuple[int, int]]) -> None: ...

    @abstractmethod
    def step(self, actions: Iterable[tuple[int, Any]]) -> list[Result]: ...

    @abstractmethod
    def close(self) -> None:
        """They can be opened again."""

    @abstractmethod
    def try_to_open(self, count: int) -> tuple[int, str]:
        """How many are open now, and why no more."""


class LocalCopies(Copies):
    def __init__(
        self, make_env: Callable[[], gym.Env], spaces: Spaces, settings: Settings, width: int
    ) -> None:
        super().__init__(spaces, width)
        self._make_env, self._settings = make_env, settings
        self.envs: list[CheckedEnv] = []
        self._refusal = ""

    def reset(self, seeds: Iterable[tuple[int, int]]) -> None:
        try:
            for copy, seed in seeds:
                self.envs[copy].reset(seed)
        except EnvFault as fault:
            fault.copy = copy
            raise

    def step(self, actions: Iterable[tuple[int, Any]]) -> list[Result]:
        results = []
        try:
            for copy, action in actions:
                results.append(self.envs[copy].step(action))
        except EnvFault as fault:
            fault.copy = copy
            raise
        return results

    def close(self) -> None:
        while self.envs:
            close(self.envs.pop().env)

    def try_to_open(self, count: int) -> tuple[int, str]:
        while len(self.envs) < count and not self._refusal:
            try:
                env = self._make_env()
            except InputError as error:  # a licence or a port may allow only so many
                self._refusal = str(error)
            else:
                seen = {name: rows[len(self.envs), ...] for name, rows in self._leaves.items()}
                kind = CheckedEnv if self.spaces.history == 1 else CheckedHistory
                self.envs.append(kind(env, self.spaces, self._settings, seen))
        return len(self.envs), self._refusal
