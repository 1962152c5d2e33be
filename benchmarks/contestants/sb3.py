"""Prints Stable-Baselines3's seconds a step for the work that the JSON argument describes."""

import json
import sys
import time

import ale_py  # noqa: F401 - registers the games
import gymnasium as gym
import torch
from sb3_contrib import QRDQN
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import nn


class SmallCnn(BaseFeaturesExtractor):
    """The network that qvkeras builds for MinAtar."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, features_dim=128)
        convolution = nn.Conv2d(space.shape[-1], 16, 3)
        dense = nn.Linear(16 * 8 * 8, 128)
        self.layers = nn.Sequential(convolution, nn.ReLU(), nn.Flatten(), dense, nn.ReLU())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images.permute(0, 3, 1, 2))


work = json.loads(sys.argv[1])
torch.set_num_threads(work["cores"])
policy, env, network = "MlpPolicy", work["env"], {"net_arch": work["hidden"]}
if "NoFrameskip" in env:
    policy, env = "CnnPolicy", VecFrameStack(make_atari_env(env, work["copies"]), 4)
elif "Dict" in env:
    policy = "MultiInputPolicy"
elif "MinAtar" in env:
    import minatar.gym

    minatar.gym.register_envs()
    network["features_extractor_class"] = SmallCnn
if work["copies"] > 1 and isinstance(env, str):
    env = make_vec_env(env, work["copies"])
if work["quantiles"]:
    network["n_quantiles"] = work["quantiles"]
model = (QRDQN if work["quantiles"] else DQN)(
    policy,
    env,
    learning_rate=work["rate"],
    buffer_size=work["capacity"],
    learning_starts=work["batch"],
    batch_size=work["batch"],
    train_freq=work["train_every"],
    gradient_steps=work["copies"],
    max_grad_norm=10,
    n_steps=work["n_step"],
    target_update_interval=1000,
    exploration_initial_eps=work["epsilon"],
    exploration_final_eps=work["epsilon"],
    policy_kwargs=network,
    seed=0,
    device="cpu",
)
model.learn(work["peer_steps"] // 5)
started = time.perf_counter()
model.learn(work["peer_steps"], reset_num_timesteps=False)
print((time.perf_counter() - started) / work["peer_steps"])
