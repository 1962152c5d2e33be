"""Prints Stable-Baselines3's seconds a step for the work that the JSON argument describes."""

import json
import sys
import time

import ale_py  # noqa: F401 - registers the games
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

work = json.loads(sys.argv[1])
torch.set_num_threads(work["cores"])
atari = "NoFrameskip" in work["env"]
model = DQN(
    "CnnPolicy" if atari else "MlpPolicy",
    VecFrameStack(make_atari_env(work["env"]), 4) if atari else work["env"],
    learning_rate=work["rate"],
    buffer_size=work["capacity"],
    learning_starts=work["batch"],
    batch_size=work["batch"],
    train_freq=work["train_every"],
    target_update_interval=1000,
    exploration_initial_eps=work["epsilon"],
    exploration_final_eps=work["epsilon"],
    policy_kwargs={"net_arch": work["hidden"]},
    seed=0,
    device="cpu",
)
model.learn(work["peer_steps"] // 5)
started = time.perf_counter()
model.learn(work["peer_steps"], reset_num_timesteps=False)
print((time.perf_counter() - started) / work["peer_steps"])
