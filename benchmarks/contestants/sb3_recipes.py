"""Prints the score of Stable-Baselines3's DQN: `sb3_recipes.py ENV SEED STEPS EPISODES`."""

import importlib
import sys

import gymnasium as gym
import torch
from stable_baselines3 import DQN

# From highway-env's documentation. MiniGrid's has no recipe for DQN, so it gets the defaults.
HIGHWAY = {
    "policy_kwargs": {"net_arch": [256, 256]},
    "learning_rate": 5e-4,
    "buffer_size": 15_000,
    "learning_starts": 200,
    "gamma": 0.8,
    "train_freq": 1,
    "target_update_interval": 50,
}

name, (seed, steps, episodes) = sys.argv[1], map(int, sys.argv[2:])
torch.set_num_threads(1)
env = gym.make(name)
if "MiniGrid" in name:
    env = importlib.import_module("minigrid.wrappers").ImgObsWrapper(env)
recipe = HIGHWAY if "highway" in name else {}
model = DQN("MlpPolicy", env, seed=seed, device="cpu", **recipe).learn(steps)
total = 0.0
for episode in range(episodes):
    (observation, _), ended = env.reset(seed=episode), False
    while not ended:
        observation, reward, *ends, _ = env.step(model.predict(observation, deterministic=True)[0])
        total, ended = total + reward, any(ends)
print(total / episodes)
