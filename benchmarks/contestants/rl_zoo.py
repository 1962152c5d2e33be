"""Trains Stable-Baselines3's DQN with the values that RL Baselines3 Zoo tuned for MountainCar.

The Zoo's own script also evaluates and saves as it goes. Leaving that out favours the peer.
"""

from stable_baselines3 import DQN

DQN(
    "MlpPolicy",
    "MountainCar-v0",
    learning_rate=4e-3,
    batch_size=128,
    buffer_size=10_000,
    learning_starts=1000,
    gamma=0.98,
    target_update_interval=600,
    train_freq=16,
    gradient_steps=8,
    exploration_fraction=0.2,
    exploration_final_eps=0.07,
    policy_kwargs={"net_arch": [256, 256]},
    seed=1,
    device="cpu",
).learn(120_000)
