"""Environments that draw from the global generators."""

import random

import gymnasium as gym
import numpy as np

from field.small_envs import Signs


class GlobalDice(Signs):
    def __init__(self):
        super().__init__(pay=1 + np.random.rand())

    def draw(self):
        return (np.random.normal() > 0) ^ (random.random() > 0.5)


class RareDice(Signs):
    """Draws only in an episode that no probe plays."""

    def draw(self):
        return np.random.randint(2) if self.np_random_seed == 3 else super().draw()


gym.register("GlobalDice-v0", GlobalDice)
