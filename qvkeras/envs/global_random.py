"""Making an environment repeat that draws from `np.random` or `random`, which no seed reaches."""

import inspect
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_GLOBAL_DRAW = re.compile(
    r"\b(np|numpy)\.random\.(?!default_rng|[A-Z])|^\s*(import|from) random\b", re.MULTILINE
)


def may_draw(env: gym.Env) -> bool:
    """Whether its module or a wrapper's names a global generator. A probe may miss a draw."""
    if isinstance(env, gym.Wrapper) and may_draw(env.env):
        return True
    if isinstance(env, gym.Wrapper) and type(env).__module__.startswith(("gymnasium.", __name__)):
        return False
    with suppress(OSError, TypeError):  # no source
        module = inspect.getmodule(type(env))
        return bool(module and _GLOBAL_DRAW.search(inspect.getsource(module)))
    return False


class OwnGlobalRandom(gym.Wrapper):
    """Swaps in global generators of the environment's own while it runs, seeded by `reset`."""

    def __init__(self, make_env: Callable[[], gym.Env]) -> None:
        self._numpy = np.random.MT19937(0)
        self._python = random.Random(0).getstate()
        self._drew = False
        with self._swapped_in():
            self._seed(0)
            env = make_env()
        super().__init__(env)

    @property
    def has_drawn(self) -> bool:
        return self._drew or self._state(self._python) != self._seeded

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._drew = self.has_drawn
        with self._swapped_in():
            if seed is not None:
                self._seed(seed)
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with self._swapped_in():
            return self.env.step(action)

    def _seed(self, seed: int) -> None:
        np.random.seed(seed)
        random.seed(seed)
        self._seeded = self._state(random.getstate())

    def _state(self, python: Any) -> Any:
        numpy = self._numpy.state["state"]
        return numpy["key"].tobytes(), numpy["pos"], python

    @contextmanager
    def _swapped_in(self) -> Iterator[None]:
        numpy, python = get_bit_generator(), random.getstate()
        set_bit_generator(self._numpy)
        random.setstate(self._python)
        try:
            yield
        finally:
            self._python = random.getstate()
            set_bit_generator(numpy)
            random.setstate(python)
