"""The compiled engine: act, step, store and learn in one XLA loop, on a twin of the environment."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from qvkeras.agent.actor import Outcome
from qvkeras.envs.spaces import VECTOR
from qvkeras.envs.twins import TWINS
from qvkeras.runs.config import RunConfig
from qvkeras.training.engine import Engine
from qvkeras.training.hardware import Placement
from qvkeras.training.play import Player
from qvkeras.training.twin_player import TwinPlayer
from qvkeras.xla.direct_call import DirectCall


class CompiledEngine(Engine):
    name = "compiled"

    def __init__(
        self,
        config: RunConfig,
        placement: Placement,
        trunk_weights: Sequence[np.ndarray],
        env_workers: int,
    ) -> None:
        self._twin = TWINS[config.env.label]
        size = len(self._twin.start_low)
        super().__init__(config, placement, trunk_weights, env_workers, own_noise=size)
        # Each copy's state, and then the length of its episode.
        self._states = tf.Variable(tf.zeros((self._copies, size + 1), tf.float64))
        self._loop = DirectCall(self._rounds, jit_compile=True)
        self._start = DirectCall(self._start_all, jit_compile=False)
        self._twin_player = TwinPlayer(self._twin, self.policy, config)

    @property
    def has_twin(self) -> bool:
        return self.config.eval_env is None

    @property
    def selection_player(self) -> Player:
        if self.config.settings.evaluation.epsilon or not self.has_twin:
            return self.real_player
        self._twin_player.gamma = self.config.settings.gamma
        return self._twin_player

    @property
    def compile_seconds(self) -> float:
        return self._loop.compile_seconds

    def environment_state(self) -> dict[str, np.ndarray]:
        return {"states": self._states.numpy()}

    def load_environment_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._states.assign(state["states"])

    def _begin(self, noise: np.ndarray) -> None:
        self._start(noise)

    def _run(self, block_start: int, step_limit: int, episode_limit: int) -> np.ndarray:
        if not self.compile_seconds:  # compile on no steps, so that the two are timed apart
            step_limit = 0
        limits = np.array([block_start, step_limit, episode_limit], np.int64)
        log, steps = self._loop(self._noise_tensor, limits)
        return log[self.counts.steps - block_start : steps - block_start]

    def _start_all(self, noise: tf.Tensor) -> None:
        self._states.assign(states := self._starts(noise))
        self.agent.begin(self._seen(states), noise)

    def _rounds(self, noise: tf.Tensor, limits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        block_start, step_limit, episode_limit = tf.unstack(limits)
        clock = self.agent.clock

        def more(_: tf.Tensor) -> tf.Tensor:
            return (clock.steps < step_limit) & (clock.episodes < episode_limit)

        def one_round(log: tf.Tensor) -> list[tf.Tensor]:
            number = (clock.steps - block_start) // self._copies
            rows = self._round(tf.gather(noise, number), step_limit, episode_limit)
            return [tf.tensor_scatter_nd_update(log, [[number]], [rows])]

        empty = tf.zeros((*noise.shape[:2], self.agent.log_size), tf.float64)
        [log] = tf.while_loop(more, one_round, [empty])
        return tf.reshape(log, (-1, self.agent.log_size)), clock.steps

    def _round(self, noise: tf.Tensor, *limits: tf.Tensor) -> tf.Tensor:
        before = self._states.read_value()
        state, reward, terminated = self._twin.step(before[:, :-1], self.agent.actor.actions)
        lengths = before[:, -1] + 1
        after = tf.concat([state, lengths[:, None]], axis=1)
        ended = terminated | (lengths >= self._twin.time_limit)
        following = tf.where(ended[:, None], self._starts(noise), after)
        outcomes = Outcome(reward, terminated, ended, self._seen(after), self._seen(following))
        log, moved = self.agent.observe(outcomes, noise[:, : self.agent.noise_size], *limits)
        self._states.assign(tf.where(moved[:, None], following, before))
        return log

    def _starts(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.pad(self._twin.start(noise[:, self.agent.noise_size :]), [(0, 0), (0, 1)])

    def _seen(self, states: tf.Tensor) -> dict[str, tf.Tensor]:
        return {VECTOR: self._twin.observe(states[:, :-1])}
