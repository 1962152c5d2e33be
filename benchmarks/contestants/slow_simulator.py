"""CartPole, with 2 ms of computing in each step."""

import time

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class SlowCartPole(CartPoleEnv):
    def step(self, action: int) -> tuple:
        done_at = time.thread_time() + 0.002
        while time.thread_time() < done_at:
            pass
        return super().step(action)


gym.register("SlowCartPole-v0", SlowCartPole, max_episode_steps=500)
