"""Tasks that cost nothing to step, with as many actions or inputs as is asked."""

import gymnasium as gym
import numpy as np


class Wide(gym.Env):
    def __init__(self, actions: int, inputs: int) -> None:
        self.action_space = gym.spaces.Discrete(actions)
        self.observation_space = gym.spaces.Box(0, 1, (inputs,))
        self._views = np.random.default_rng(0).random((64, inputs), np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._state = int(self.np_random.integers(64))
        return self._views[self._state], {}

    def step(self, action: int) -> tuple:
        self._state = (5 * self._state + int(action) + 1) % 64
        return self._views[self._state], float(self._state < 8), False, False, {}


for actions, inputs in ((100, 8), (1000, 8), (2, 500), (2, 5000)):
    options = {"actions": actions, "inputs": inputs}
    gym.register(f"Wide{actions}x{inputs}-v0", Wide, max_episode_steps=200, kwargs=options)
