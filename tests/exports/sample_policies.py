"""Run folders with random weights, for every kind of policy, made without training."""

from functools import reduce
from operator import getitem

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from qvkeras.runs.folder import RunFolder
from qvkeras.runs.planning import plan_run
from qvkeras.training.engine import blueprint_of

SMALL = {"network.hidden": [8], "replay.capacity": 64}


class Sampler(gym.Env):
    """Gives samples of its spaces, and a random mask in `info` if asked to."""

    def __init__(self, observation_space, action_space, masked=False):
        self.observation_space, self.action_space = observation_space, action_space
        self._masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        info = {}
        if self._masked:
            info["action_mask"] = self.np_random.permutation(np.int8([0, 0, 1, 1]))
        return self.observation_space.sample(), info


def sampler(*arguments, **options):
    return lambda: Sampler(*arguments, **options)


NESTED = spaces.Dict(
    {
        "Arm position": spaces.Box(-5, 5, (2, 2)),
        "gear": spaces.Discrete(3, start=-1),
        "more": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4])]),
        "view": spaces.Box(0, 1, (6, 6, 2), bool),
    }
)
FRAMES = spaces.Box(0, 255, (2, 36, 36), np.uint8)
KINDS = {
    "mlp": ("dqn", "CartPole-v1", {"network.layer_norm": False, "network.activation": "gelu"}),
    "dueling": ("dueling_dqn", "Acrobot-v1", {"network.activation": "leaky_relu"}),
    "q_and_v": ("dqv_max2", "MountainCar-v0", {}),
    "tuple": ("dqv", "Blackjack-v1", {"network.shared_trunk": True, "network.activation": "elu"}),
    "table": ("q_learning", "Blackjack-v1", {}),
    "dict": ("dqn", sampler(NESTED, spaces.MultiDiscrete([2, 3], start=[-1, 5])), {}),
    "masked": (
        "dqn",
        sampler(spaces.Discrete(5, start=2), spaces.Discrete(4, start=-1), masked=True),
        {"network.activation": "silu"},
    ),
    "cnn": ("dqn", sampler(FRAMES, spaces.Discrete(3)), {}),
}


def make_run(path, kind, seed=0, settings=None):
    agent, env, own_settings = KINDS[kind]
    config = plan_run(agent, env, seed=seed, settings=SMALL | own_settings | (settings or {}))
    folder = RunFolder.new(config, path)
    folder.write_config(config)
    random = np.random.default_rng(seed)
    models = blueprint_of(config).build(seed).by_name
    for which in ("best", "last"):
        weights = {
            name: [w + random.uniform(-0.05, 0.05, w.shape).astype("f") for w in m.get_weights()]
            for name, m in models.items()
        }
        folder.write_weights(which, weights)
    return folder.path


def observations(kind, count):
    """Pairs of an observation and its mask, or None, as the environment gives them."""
    env = KINDS[kind][1]
    with gym.make(env) if isinstance(env, str) else env() as made:
        resets = [made.reset(seed=seed) for seed in range(count)]
    return [(observation, info.get("action_mask")) for observation, info in resets]


def leaves_of(described, observation, mask):
    """Each input's value by its name."""
    return {
        leaf.name: mask if leaf.kind == "mask" else reduce(getitem, leaf.path, observation)
        for leaf in described.leaves
    }
