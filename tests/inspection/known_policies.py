"""Environments and policies whose answers are known. The policies need no TensorFlow."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from qvkeras.envs.spaces import MASK
from qvkeras.exports.card import RUN, Card
from qvkeras.exports.policy import Policy
from qvkeras.runs.planning import plan_run


class Dice(gym.Env):
    """Shows samples of its space, and pays `unit` for each step up to the action's number."""

    def __init__(self, observations, actions, *, length=8, unit=1.0, legal=None, ends="terminated"):
        self.observation_space, self.action_space = observations, actions
        self._length, self._unit, self._legal, self._ends = length, unit, legal, ends

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self._steps = 0
        return self.observation_space.sample(), self._info()

    def step(self, action):
        assert self.action_space.contains(action)
        assert self._legal is None or self._legal[action - self.action_space.start]
        self._steps += 1
        over = self._steps == self._length
        ends = over and self._ends == "terminated", over and self._ends == "truncated"
        reward = self._unit * float(np.sum(action))
        return self.observation_space.sample(), reward, *ends, self._info()

    def _info(self):
        return {} if self._legal is None else {MASK: np.int8(self._legal)}


class Formula:
    def __init__(self, spaces, q_values):
        self._spaces, self._q_values, self.calls = spaces, q_values, 0

    def predict(self, inputs):
        self.calls += 1
        shape = len(next(iter(inputs.values()))), self._spaces.action_count
        q = np.broadcast_to(self._q_values(inputs), shape).astype(np.float32)
        best = np.where(inputs.get(MASK, 1), q, -np.inf).argmax(axis=1)
        return {"q_values": q, "action": self._spaces.actions[best]}


def policy_for(env, q_values, settings=None, **options):
    config = plan_run("dqn", env, settings={"replay.capacity": 64} | (settings or {}), **options)
    card = Card.of(config, format=RUN, weights="best", score=None)
    return Policy(card, Formula(config.spaces, q_values), Path())


def by_sign(numbers):
    """Action 1 where the number is positive, and else action 0."""
    return np.stack([-numbers, numbers], axis=1)
