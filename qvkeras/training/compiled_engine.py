"""The compiled engine: act, step, store and learn in one XLA loop, on a twin of the environment."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Outcome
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
    _side_by_side = 200  # these environments cost next to nothing to hold

    def __init__(
        self, config: RunConfig, placement: Placement, trunk_weights: Sequence[np.ndarray] = ()
    ) -> None:
        self._twin = TWINS[config.env.label]
        self._extra_noise = len(self._twin.start_low)
        super().__init__(config, placement, trunk_weights)
        self._state = tf.Variable(tf.zeros(self._extra_noise, tf.float64))
        self._loop = DirectCall(self._steps, jit_compile=True)
        self._begin = tf.function(self._start, autograph=False)
        self._twin_player = TwinPlayer(self._twin, self.policy, config)

    @property
    def selection_player(self) -> Player:
        self._twin_player.gamma = self.config.settings.gamma
        return self._twin_player

    @property
    def compile_seconds(self) -> float:
        return self._loop.compile_seconds

    def begin(self) -> None:
        self._begin(self.seeds.begin_noise(self._noise_size))

    def environment_state(self) -> dict[str, np.ndarray]:
        return {"state": self._state.numpy()}

    def restore_environment(self, state: Mapping[str, np.ndarray]) -> bool:
        self._state.assign(state["state"])
        return True

    def _run(self, noise: np.ndarray, start: int, stop: int, episode_limit: int) -> bool:
        if not self.compile_seconds:  # compile on no steps, so that the two are timed apart
            stop = start
        return bool(self._loop(noise, np.array([start, stop, episode_limit], np.int64))[0])

    def _start(self, noise: tf.Tensor) -> None:
        self._state.assign(self._twin.start(noise[self.agent.noise_size :]))
        self.agent.begin({VECTOR: self._twin.observe(self._state.read_value())}, noise)

    def _steps(self, noise: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
        start, stop, episode_limit = tf.unstack(limits)

        def more(row: tf.Tensor, finite: tf.Tensor) -> tf.Tensor:
            return finite & (row < stop) & (self.agent.position.episodes < episode_limit)

        def step(row: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return row + 1, self._step(tf.gather(noise, row))

        return tf.while_loop(more, step, (start, True))[1]

    def _step(self, noise: tf.Tensor) -> tf.Tensor:
        agent, twin = self.agent, self._twin
        agent_noise, start_noise = tf.split(noise, [agent.noise_size, self._extra_noise])
        state, reward, terminated = twin.step(self._state.read_value(), agent.position.action)
        ended = terminated | (agent.tally.length + 1 >= twin.time_limit)
        following = tf.where(ended, twin.start(start_noise), state)
        self._state.assign(following)
        seen = [{VECTOR: twin.observe(each)} for each in (state, following)]
        learns = self.config.settings.learns_at(agent.position.steps + 1)
        return agent.observe(Outcome(reward, terminated, ended, *seen), agent_noise, learns)
