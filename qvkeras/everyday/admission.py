"""Admitting jobs to a pool of servers, where a cheap job may take the place of a dear one."""

import gymnasium as gym
import numpy as np

SERVERS = 12
FINISH_CHANCE = 0.04  # of each running job, at each step
FEES = (0.01, 0.03, 0.08, 0.25)
ARRIVALS = (0, 0, 0, 0, 1, 1, 1, 2, 2, 3)  # a job's class is one of these, drawn evenly
REJECT, ACCEPT = range(2)


class Admission(gym.Env):
    """One job arrives at each step. Reject it, or accept it for a fee of a few cents.

    The observation is the number of busy servers and the job's class.
    """

    def __init__(self, unit: float = 1.0, bonus: float = 0.0) -> None:
        self.unit, self.bonus = unit, bonus
        self.observation_space = gym.spaces.MultiDiscrete([SERVERS + 1, len(FEES)])
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = (0, self._next_job())
        return self.observe(), self.info()

    def step(self, action: int) -> tuple:
        busy, job = self.state
        fee = 0.0
        if action == ACCEPT and busy < SERVERS:
            busy, fee = busy + 1, FEES[job]
        self.state = (busy - self.np_random.binomial(busy, FINISH_CHANCE), self._next_job())
        return self.observe(), fee * self.unit + self.bonus, False, False, self.info()

    def observe(self) -> np.ndarray:
        return np.array(self.state, np.int64)

    def info(self) -> dict:
        return {"action_mask": np.array([1, self.state[0] < SERVERS], np.int8)}

    def _next_job(self) -> int:
        return ARRIVALS[int(self.np_random.random() * len(ARRIVALS))]
