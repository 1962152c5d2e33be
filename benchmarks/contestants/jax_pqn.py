"""Prints the seconds a step of rejax's PQN on gymnax's MinAtar, with the PQN paper's network."""

import json
import sys
import time

import jax
from flax import linen as nn
from rejax import PQN
from rejax.networks import DiscreteQNetwork, EpsilonGreedyPolicy


class Network(DiscreteQNetwork):
    @nn.compact
    def __call__(self, flat: jax.Array) -> jax.Array:
        images = flat.reshape(flat.shape[0], 10, 10, -1)
        maps = nn.relu(nn.LayerNorm()(nn.Conv(16, (3, 3), padding="VALID")(images)))
        features = nn.relu(nn.LayerNorm()(nn.Dense(128)(maps.reshape(flat.shape[0], -1))))
        return nn.Dense(self.action_dim)(features)


work = json.loads(sys.argv[1])
game, rollout = work["env"].removeprefix("MinAtar/").removesuffix("-v1"), 32
algorithm = PQN.create(
    env=f"{game}-MinAtar",
    num_envs=work["copies"],
    num_steps=rollout,
    num_minibatches=rollout * work["copies"] // work["batch"],
    num_epochs=2,
    td_lambda=0.65,
    total_timesteps=work["peer_steps"],
    eval_freq=work["peer_steps"],
    skip_initial_evaluation=True,
)
policy = EpsilonGreedyPolicy(Network)((), nn.relu, algorithm.agent.action_dim)
algorithm = algorithm.replace(agent=policy, eval_callback=lambda *_: 0)
train = jax.jit(algorithm.train).lower(jax.random.PRNGKey(0)).compile()
started = time.perf_counter()
jax.block_until_ready(train(jax.random.PRNGKey(0)))
print((time.perf_counter() - started) / work["peer_steps"])
