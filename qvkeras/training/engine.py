"""What the two engines share: an Agent, its random numbers, and the greedy policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Agent
from qvkeras.agent.models import Blueprint
from qvkeras.agent.policy_model import policy_model
from qvkeras.training.config import RunConfig
from qvkeras.training.hardware import Placement
from qvkeras.training.play import SIDE_BY_SIDE, Arrays, GymnasiumPlayer, Player
from qvkeras.training.seeds import NOISE_BLOCK, Seeds


class Counts(NamedTuple):
    steps: int
    episodes: int
    updates: int


def blueprint_of(config: RunConfig) -> Blueprint:
    return Blueprint(config.agent, config.settings.network, config.spaces, config.own_trunk)


class Engine(ABC):
    """Drives an Agent through an environment.

    Players use the weights of `agent.models`, which training never reads.
    """

    name: str
    _extra_noise = 0  # numbers a step that the engine itself needs
    _side_by_side = SIDE_BY_SIDE

    def __init__(
        self, config: RunConfig, placement: Placement, trunk_weights: Sequence[np.ndarray] = ()
    ) -> None:
        self.placement = placement
        self.agent = Agent(blueprint_of(config), config.settings, config.seed, trunk_weights)
        self.policy = policy_model(self.agent.blueprint, self.agent.models)
        signature = {x.name: tf.TensorSpec(x.shape, x.dtype) for x in self.policy.inputs}
        self._predict = self._concrete(self.policy, signature)
        self._configure(config)

    def restart(self, config: RunConfig) -> None:
        """Serve another run with the same compiled program: see `program_key`."""
        self.close()
        self.agent.restart(config.settings, config.seed)
        self._configure(config)

    @property
    def counts(self) -> Counts:
        return Counts(*self.agent.counts())

    @property
    def selection_player(self) -> Player:
        """The player that picks the best model. `real_player` gives the final score."""
        return self.real_player

    def advance(self, step_limit: int, episode_limit: int) -> bool:
        """Train toward these totals, or for a short while. Returns whether all stayed finite."""
        block, row = divmod(self.counts.steps, NOISE_BLOCK)
        if block != self._block:
            self._block, self._noise = block, self.seeds.noise(block, self._noise_size)
        stop = min(NOISE_BLOCK, step_limit - block * NOISE_BLOCK)
        return self._run(self._noise, row, stop, episode_limit)

    def close(self) -> None:
        self.real_player.close()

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
        self.config, self.seeds, self._block = config, Seeds(config.seed), -1
        self._noise_size = self.agent.noise_size + self._extra_noise
        self.real_player = GymnasiumPlayer(
            config.env.make,
            self._predict_arrays,
            config.spaces,
            config.settings,
            config.episode_cap,
            self._side_by_side,
        )

    def _concrete(self, function: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
        """`function` as a graph that is traced at its first call, and runs on the calling thread."""
        graph = tf.function(function, autograph=False)
        traced = []

        def call(*arguments: Any) -> Any:
            with tf.experimental.function_executor_type(self.placement.executor):
                if not traced:
                    traced.append(graph.get_concrete_function(*signature))
                return traced[0](*arguments)

        return call

    def _predict_arrays(self, inputs: Arrays) -> Arrays:
        outputs = self._predict({name: tf.constant(value) for name, value in inputs.items()})
        return {name: value.numpy() for name, value in outputs.items()}
