"""Playing greedy episodes on a twin of the environment."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from qvkeras.envs.twins import Twin
from qvkeras.runs.config import RunConfig
from qvkeras.training.play import Episodes
from qvkeras.xla.direct_call import DirectCall


class TwinPlayer:
    """Plays a whole wave in one XLA call. A seed gives the start that Gymnasium gives it."""

    def __init__(self, twin: Twin, policy: keras.Model, config: RunConfig) -> None:
        self._cap = min(config.episode_cap, twin.time_limit)
        self._width = min(config.settings.evaluation.episodes, 100)
        self._twin, self._policy, self.gamma = twin, policy, config.settings.gamma
        self._cuts = self._cap < twin.time_limit
        self._bootstraps = self._cuts or config.settings.truncation == "bootstrap"
        self._compiled = DirectCall(self._episodes, jit_compile=True)

    def play(self, seeds: Sequence[int]) -> Episodes:
        starts = range(0, len(seeds), self._width)
        return Episodes.join([self._wave(seeds[at : at + self._width]) for at in starts])

    def _wave(self, seeds: Sequence[int]) -> Episodes:
        size = len(self._twin.start_low)
        uniforms = [np.random.default_rng(seed).random(size) for seed in seeds]
        padded = np.resize(uniforms, (self._width, size))  # one shape, so one compilation
        columns = self._compiled(padded, np.array(self.gamma))[0][:, : len(seeds)]
        returns, lengths, unfinished, *values = columns
        cut, no_numbers = (unfinished > 0) & self._cuts, np.empty((len(seeds), 0))
        return Episodes._make([returns, lengths.astype(int), cut, *values, no_numbers])

    def _episodes(self, uniforms: tf.Tensor, gamma: tf.Tensor) -> tf.Tensor:
        def predict(state: tf.Tensor) -> dict[str, tf.Tensor]:
            return self._policy({"observation": self._twin.observe(state)})

        def more(state: tf.Tensor, playing: tf.Tensor, lengths: tf.Tensor, *_: Any) -> tf.Tensor:
            return tf.reduce_any((playing > 0) & (lengths < self._cap))

        def step(*carried: tf.Tensor) -> tuple[tf.Tensor, ...]:
            state, playing, lengths, returns, obtained, discount = carried
            state, reward, terminated = self._twin.step(state, predict(state)["action"])
            reward = tf.where(playing > 0, reward, zeros)  # a finished episode may drift to NaN
            return (
                state,
                tf.where(terminated, zeros, playing),
                lengths + playing,
                returns + reward,
                obtained + discount * reward,
                discount * gamma,
            )

        def best_q(outputs: dict[str, tf.Tensor]) -> tf.Tensor:
            return tf.cast(tf.reduce_max(outputs["q_values"], axis=1), tf.float64)

        start, zeros = self._twin.start(uniforms), tf.zeros(self._width, tf.float64)
        first = (start, zeros + 1, zeros, zeros, zeros, tf.ones_like(gamma))
        state, playing, lengths, returns, obtained, discount = tf.while_loop(more, step, first)
        if self._bootstraps:
            obtained += tf.where(playing > 0, discount * best_q(predict(state)), zeros)
        outputs = predict(start)
        v = tf.cast(outputs.get("state_value", zeros + np.nan), tf.float64)
        return tf.stack([returns, lengths, playing, best_q(outputs), v, obtained])
