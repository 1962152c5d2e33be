"""What the two engines share: an Agent, its random numbers, and the greedy policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Agent, Position
from qvkeras.networks.models import Blueprint
from qvkeras.networks.policy_model import policy_model
from qvkeras.networks.weights import Weights
from qvkeras.runs.config import RunConfig
from qvkeras.training.hardware import Placement
from qvkeras.training.play import SIDE_BY_SIDE, Arrays, GymnasiumPlayer, Player
from qvkeras.training.seeds import NOISE_BLOCK, Seeds
from qvkeras.xla.direct_call import DirectCall
from qvkeras.xla.fusing import as_is, with_xla


class Counts(NamedTuple):
    steps: int
    episodes: int
    updates: int


def blueprint_of(config: RunConfig) -> Blueprint:
    return Blueprint(config.agent, config.settings.network, config.spaces, config.own_trunk)


class Engine(ABC):
    """Drives an Agent through an environment.

    Players use the weights given to `play_with`, which training never reads.
    """

    name: str
    _block: int | None  # of the noise that is at hand
    _extra_noise = 0  # numbers a step that the engine itself needs
    _side_by_side = SIDE_BY_SIDE

    def __init__(
        self, config: RunConfig, placement: Placement, trunk_weights: Sequence[np.ndarray] = ()
    ) -> None:
        self.placement = placement
        fuse = as_is if placement.xla_gradients else with_xla
        self.agent = Agent(blueprint_of(config), config.settings, config.seed, trunk_weights, fuse)
        self._noise_size = self.agent.noise_size + self._extra_noise
        self.policy = policy_model(self.agent.blueprint, self.agent.models)
        self._predict = DirectCall(self._outputs, jit_compile=False, any_batch=True)
        self._copy = DirectCall(self.agent.networks.move_copies, jit_compile=False)
        self._position = DirectCall(lambda: tf.stack(self.agent.position), jit_compile=False)
        self._assign = DirectCall(self._assign_to_models, jit_compile=False)
        self._configure(config)

    def restart(self, config: RunConfig) -> None:
        """Serve another run with the same compiled program: see `program_key`."""
        self.close()
        self.agent.restart(config.settings, config.seed)
        self._configure(config)

    @property
    def position(self) -> Position:
        """The agent's, in plain numbers."""
        return Position(*self._position()[0].tolist())

    @property
    def counts(self) -> Counts:
        return Counts(*self.position[:3])

    @property
    def selection_player(self) -> Player:
        """The player that picks the best model. `real_player` gives the final score."""
        return self.real_player

    def play_with(self, weights: Weights) -> None:
        self._assign(*(w for name in self.agent.models.by_name for w in weights.get(name, [])))

    def advance(self, step_limit: int, episode_limit: int) -> bool:
        """Train toward these totals, or for a short while. Returns whether all stayed finite."""
        steps, period = self.counts.steps, self.config.settings.copy_period
        if period:
            step_limit = min(step_limit, next_copy := (steps // period + 1) * period)
        block, row = divmod(steps, NOISE_BLOCK)
        if block != self._block:
            self._block, self._noise = block, self.seeds.noise(block, self._noise_size)
        stop = min(NOISE_BLOCK, step_limit - block * NOISE_BLOCK)
        finite = self._run(self._noise, row, stop, episode_limit)
        if period and self.counts.steps == next_copy:
            self._copy()
        return finite

    def close(self) -> None:
        self.real_player.close()

    @property
    @abstractmethod
    def compile_seconds(self) -> float: ...

    @abstractmethod
    def begin(self) -> None:
        """Start the first episode."""

    @abstractmethod
    def environment_state(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def restore_environment(self, state: Mapping[str, np.ndarray]) -> bool:
        """After the agent is restored. False if a new episode had to be started instead."""

    @abstractmethod
    def _run(self, noise: np.ndarray, start: int, stop: int, episode_limit: int) -> bool:
        """Take one step for each row of `noise[start:stop]`, or fewer."""

    def _configure(self, config: RunConfig) -> None:
        self.config, self.seeds = config, Seeds(config.seed)
        self._block = None
        self.real_player = GymnasiumPlayer(
            config.env.make,
            self._predict_arrays,
            config.spaces,
            config.settings,
            config.episode_cap,
            self._side_by_side,
        )

    def _assign_to_models(self, *values: tf.Tensor) -> None:
        variables = [v for model in self.agent.models.by_name.values() for v in model.weights]
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def _outputs(self, *leaves: tf.Tensor) -> dict[str, tf.Tensor]:
        names = (leaf.name for leaf in self.config.spaces.leaves)
        return self.policy(dict(zip(names, leaves, strict=True)))

    def _predict_arrays(self, inputs: Arrays) -> Arrays:
        outputs = self._predict(*(inputs[leaf.name] for leaf in self.config.spaces.leaves))
        return dict(zip(sorted(self.policy.output), outputs, strict=True))
