"""Prints rejax's seconds a step, on the 256-slot replay that suits it best."""

import json
import sys
import time

import jax
from rejax import DQN

work = json.loads(sys.argv[1])
algorithm = DQN.create(
    env=work["env"],
    agent="QNetwork",
    agent_kwargs={"activation": "relu"},  # its layers are always 64, 64
    learning_rate=work["rate"],
    buffer_size=256,
    fill_buffer=work["batch"],
    batch_size=work["batch"],
    num_envs=1,
    num_epochs=1,
    ddqn=False,
    max_grad_norm=10,
    target_update_freq=1000,
    eps_start=work["epsilon"],
    eps_end=work["epsilon"],
    total_timesteps=work["peer_steps"],
    eval_freq=work["peer_steps"],
    skip_initial_evaluation=True,
).replace(eval_callback=lambda *_: 0)
train = jax.jit(algorithm.train).lower(jax.random.PRNGKey(0)).compile()
started = time.perf_counter()
jax.block_until_ready(train(jax.random.PRNGKey(0)))
print((time.perf_counter() - started) / work["peer_steps"])
