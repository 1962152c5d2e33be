"""Tiny tasks in any units. Ids: `unit_envs:Name-v0`."""

import gymnasium as gym
from gymnasium import spaces
from toy_envs import Toy


class Cues(Toy):
    """Pays `unit` for naming the cue, from step `quiet` of its life on, and `bonus` always."""

    observation_space = spaces.Discrete(2)

    def __init__(self, unit=1.0, bonus=0.0, ends=False, quiet=0):
        self.unit, self.bonus, self.ends, self.quiet = unit, bonus, ends, quiet

    def start(self):
        self.cue = int(self.np_random.integers(2))

    def observe(self):
        return self.cue

    def play(self, action):
        self.quiet -= 1
        reward = self.bonus + self.unit * (action == self.cue and self.quiet < 0)
        self.start()
        return reward, self.ends and self.t == 9


class LateExit(Toy):
    """Each step costs `unit`. From step `closed` of its life on, action 1 leaves for 3 units."""

    def __init__(self, unit, closed):
        self.unit, self.closed = unit, closed

    def play(self, action):
        self.closed -= 1
        leaves = action == 1 and self.closed < 0
        return -self.unit * (3 if leaves else 1), leaves


class Lottery(Toy):
    """State 1 ends with `unit` three times in ten. State 0 reaches it only at a time limit."""

    observation_space = spaces.Discrete(2)

    def __init__(self, unit):
        self.unit = unit

    def start(self):
        self.state = int(self.np_random.integers(2))

    def observe(self):
        return self.state

    def step(self, action):
        reward = self.state * self.unit * (self.np_random.random() < 0.3)
        return 1, reward, self.state == 1, self.state == 0, {}


for kind in (Cues, LateExit, Lottery):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=10)
