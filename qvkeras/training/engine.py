"""What the two engines share: an Agent, its random numbers, the tally, and the greedy policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Agent
from qvkeras.envs.copies import Copies
from qvkeras.envs.source import EnvSource
from qvkeras.envs.workers import copies_of
from qvkeras.errors import Diverged
from qvkeras.networks.models import Blueprint
from qvkeras.networks.policy_model import policy_model
from qvkeras.networks.weights import Weights
from qvkeras.runs.config import RunConfig
from qvkeras.runs.seeds import NOISE_BLOCK, Seeds
from qvkeras.training.events import Row
from qvkeras.training.hardware import Placement
from qvkeras.training.play import SIDE_BY_SIDE, Arrays, GymnasiumPlayer, Player
from qvkeras.training.tally import Counts, Tally
from qvkeras.xla.direct_call import DirectCall, shared_array
from qvkeras.xla.fusing import as_is, with_xla

CHEAP_SIDE_BY_SIDE = 200  # copies of an environment that has a twin
HEAD_START = 20_000  # the steps that a starting model's scaling counts as


def blueprint_of(config: RunConfig) -> Blueprint:
    network, scale_values = config.settings.network, config.settings.scale_values
    return Blueprint(config.agent, network, config.spaces, config.own_trunk, scale_values)


class Engine(ABC):
    """Drives an Agent through copies of an environment.

    Players use the weights given to `play_with`, which training never reads.
    """

    name: str
    tally: Tally
    failure: BaseException | None
    _block: int  # of the noise that is at hand

    def __init__(
        self,
        config: RunConfig,
        placement: Placement,
        trunk_weights: Sequence[np.ndarray],
        env_workers: int,
        own_noise: int = 0,
    ) -> None:
        """`own_noise` is how many random numbers a step the engine itself needs."""
        self.placement, self._env_workers = placement, env_workers
        blueprint, self._copies = blueprint_of(config), config.settings.copies
        fuse = as_is if placement.xla_gradients else with_xla()
        self.agent = Agent(blueprint, config.settings, config.seed, trunk_weights, fuse)
        if config.init_from:
            self.agent.heads.encoder.head_start = self.agent.heads.scale.head_start = HEAD_START
        self._models = blueprint.build(config.seed, trunk_weights)
        self.policy = policy_model(blueprint, self._models)
        self._predict = DirectCall(self._outputs, jit_compile=False, any_batch=True)
        self._assign = DirectCall(self._assign_to_models, jit_compile=False)
        shape = (NOISE_BLOCK // self._copies, self._copies, self.agent.noise_size + own_noise)
        self._noise, self._noise_tensor = shared_array(shape, "float64")
        self._held = ExitStack()
        self._configure(config)

    def restart(self, config: RunConfig) -> None:
        """Serve another run with the same compiled program: see `program_key`."""
        self.close()
        self.agent.restart(config.settings, config.seed)
        self._configure(config)

    @property
    def counts(self) -> Counts:
        return self.tally.counts

    @property
    def has_twin(self) -> bool:
        """Whether the environment for validation has one, and so costs next to nothing."""
        return False

    @property
    def selection_player(self) -> Player:
        """The player that picks the best model. `real_player` plays the real environment."""
        return self.real_player

    def test_player(self) -> Player:
        """For the final score. Nothing can be trained or validated after this."""
        if not self.config.test_env:
            return self.real_player
        self.close()
        copies = self._hold(self.config.test_env, self._side_by_side(has_twin=False))
        player = self._player_on(copies, self.config.test.cap)
        player.before_step, player.meter = self.real_player.before_step, self.real_player.meter
        return player

    @property
    def lends_its_env(self) -> bool:
        """Whether evaluation takes over or closes the environment that training uses."""
        return False

    def play_with(self, weights: Weights) -> None:
        self._assign(*(w for name in self._models.by_name for w in weights.get(name, [])))

    def start_from(self, weights: Weights) -> None:
        """Train on from a whole set of weights."""
        self._models.set_weights(weights)
        self.agent.heads.load_trained(self._models)

    def begin(self) -> None:
        """Start an episode on every copy, abandoning any open one."""
        self.tally.open[:] = 0
        self._begin(self.seeds.begin_noise(self.counts.steps, self._noise.shape[1:]))

    def advance(self, step_limit: int, episode_limit: int) -> list[Row]:
        """Train toward these totals, or for a short while. Returns the episodes that ended.

        A fault is left in `failure`, so that the steps before it are counted.
        """
        size = self._noise.shape[0] * self._copies
        block = self.counts.steps // size
        if block != self._block:
            self._block = block
            self.seeds.fill_with_noise(self._noise, block)
        log = self._run(block * size, min(step_limit, (block + 1) * size), episode_limit)
        if not np.isfinite(log).all():
            log = log[: np.isfinite(log).all(axis=1).argmin()]
            self.failure = Diverged(
                f"Training diverged at step {self.counts.steps + len(log) + 1:,}: a loss or a "
                "value is not finite. Lower optimizer.learning_rate."
            )
        return self.tally.add(log)

    def close(self) -> None:
        self._held.close()

    @property
    @abstractmethod
    def compile_seconds(self) -> float: ...

    @abstractmethod
    def environment_state(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def load_environment_state(self, state: Mapping[str, np.ndarray]) -> None: ...

    def return_to_open_episodes(self) -> bool:
        """After all state is loaded. False if new episodes had to be started instead."""
        return True

    @abstractmethod
    def _begin(self, noise: np.ndarray) -> None: ...

    @abstractmethod
    def _run(self, block_start: int, step_limit: int, episode_limit: int) -> np.ndarray:
        """Take steps within one block of noise, and return the Agent's log of them."""

    def _configure(self, config: RunConfig) -> None:
        self.config, self.seeds, self._block = config, Seeds(config.seed), -1
        self.tally = Tally(list(config.agent.heads), self._copies, config.settings.info_columns)
        self.failure = None
        try:
            self._open_copies()
        except BaseException:
            self.close()
            raise

    def _open_copies(self) -> None:
        """Evaluation opens more of them as it needs and can."""
        source, cap, _ = self.config.validation
        self._validation_envs = self._hold(source, self._side_by_side(self.has_twin))
        self.real_player = self._player_on(self._validation_envs, cap)
        if not self.lends_its_env:
            self._validation_envs.open(1)

    def _side_by_side(self, has_twin: bool) -> int:
        if self.config.settings.single_env:
            return 1
        return CHEAP_SIDE_BY_SIDE if has_twin else SIDE_BY_SIDE

    def _hold(self, source: EnvSource, width: int) -> Copies:
        config = self.config
        copies = copies_of(source, config.spaces, config.settings, width, self._env_workers)
        return self._held.enter_context(closing(copies))

    def _player_on(self, copies: Copies, cap: int) -> GymnasiumPlayer:
        return GymnasiumPlayer(copies, self._predict_arrays, self.config.settings, cap)

    def _assign_to_models(self, *values: tf.Tensor) -> None:
        variables = [v for model in self._models.by_name.values() for v in model.weights]
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def _outputs(self, *leaves: tf.Tensor) -> dict[str, tf.Tensor]:
        names = (leaf.name for leaf in self.config.spaces.leaves)
        return self.policy(dict(zip(names, leaves, strict=True)))

    def _predict_arrays(self, inputs: Arrays) -> Arrays:
        outputs = self._predict(*(inputs[leaf.name] for leaf in self.config.spaces.leaves))
        return dict(zip(sorted(self.policy.output), outputs, strict=True))
