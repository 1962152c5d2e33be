"""CartPole with the cart in millimetres, to see what `network.standardize` is for."""

import gymnasium as gym
import numpy as np

UNITS = np.array([1000, 1000, 1, 1], np.float32)


def make() -> gym.Env:
    space = gym.spaces.Box(-np.inf, np.inf, (4,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), UNITS.__mul__, space)


gym.register("CartPoleInMillimetres-v0", make, reward_threshold=475)
