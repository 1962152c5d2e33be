"""The gymnasium engine: the real environment on the host, one compiled call a step.

The loop is a TensorFlow graph that calls back into Python, which costs less than Python calling
TensorFlow. All numbers of a step cross in one vector, and each image beside it.
"""

import time
import zlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Outcome
from qvkeras.agent.networks import Observation
from qvkeras.agent.packing import Packing
from qvkeras.envs.spaces import MASK, VECTOR
from qvkeras.errors import InputError, RunFailed
from qvkeras.training.config import RunConfig
from qvkeras.training.engine import Engine
from qvkeras.training.hardware import Placement
from qvkeras.training.play import check_separate, is_terminal, no_legal_action

SLICE_SECONDS = 0.25  # how long progress and Ctrl-C may have to wait
STOP = -1  # in place of an action: leave the loop

Seen = tuple[np.ndarray, list[np.ndarray]]  # the vector and mask side by side, and the images


class GymnasiumEngine(Engine):
    name = "gymnasium"

    def __init__(
        self, config: RunConfig, placement: Placement, trunk_weights: Sequence[np.ndarray] = ()
    ) -> None:
        super().__init__(config, placement, trunk_weights)
        spaces, parts = config.spaces, config.spaces.parts
        self._flat_names = [leaf.name for leaf in spaces.vector_leaves + spaces.of_kind("mask")]
        self._images = {leaf.name: parts[leaf.name] for leaf in spaces.of_kind("image")}
        self._flat = Packing({name: parts[name][0] for name in (VECTOR, MASK) if name in parts})
        self._actions = spaces.actions if spaces.action_shape else spaces.actions.tolist()
        self._masked = spaces.masked
        self._observe = tf.function(self._agent_step, jit_compile=placement.xla, autograph=False)
        self._loop = self._concrete(self._steps)
        self._begin = tf.function(self._start, autograph=False)

    def begin(self) -> None:
        flat, images = self._reset(self.counts.episodes)
        self._begin(flat, images, self.seeds.begin_noise(self._noise_size))

    def environment_state(self) -> dict[str, np.ndarray]:
        return {"actions": np.array(self._taken), "fingerprint": np.array(self._fingerprint)}

    def restore_environment(self, state: Mapping[str, np.ndarray]) -> bool:
        """Environments cannot be saved, but a seed and the same actions lead to the same state."""
        self._reset(self.counts.episodes)
        repeats = all(not self._take(action)[2] for action in state["actions"].tolist())
        if repeats and self._fingerprint == state["fingerprint"]:
            return True
        self.begin()
        return False

    def close(self) -> None:
        super().close()
        self._env.close()

    def _configure(self, config: RunConfig) -> None:
        super()._configure(config)
        self._env = config.env.make()
        if config.env.from_function:
            check_separate(config.env.make, self._env)

    def _run(self, noise: np.ndarray, start: int, stop: int, episode_limit: int) -> bool:
        self._rows = iter(noise[start:stop])
        self._steps_left, self._episode_limit = stop - start, episode_limit
        self._episodes = self.counts.episodes
        self._deadline = time.monotonic() + SLICE_SECONDS
        self._error: BaseException | None = None
        try:
            return bool(self._loop())
        except tf.errors.OpError:
            if self._error is None:
                raise
        error = self._error  # the original, of which TensorFlow keeps only the text
        if isinstance(error, RunFailed | InputError) or not isinstance(error, Exception):
            raise error
        step = self.counts.steps + 1
        raise RunFailed(f"The environment raised {error!r} at step {step:,}.") from error

    # On the host.

    def _host_step(self, action: np.ndarray) -> list[np.ndarray]:
        try:
            reward, terminal, ended, seen = self._take(int(action))
            self._episodes += ended
            following = self._reset(self._episodes) if ended else seen
            self._steps_left -= 1
            more = self._steps_left and self._episodes < self._episode_limit
            more = more and time.monotonic() < self._deadline
            flags = (reward, terminal, ended, more)
            numbers = np.concatenate((flags, next(self._rows), seen[0], following[0]))
            return [numbers, *seen[1], *following[1]]
        except BaseException as error:
            self._error = error
            raise

    def _take(self, action: int) -> tuple[float, bool, bool, Seen]:
        observation, reward, terminated, truncated, info = self._env.step(self._actions[action])
        self._taken.append(action)
        ended = bool(terminated or truncated)
        terminal = is_terminal(self.config.settings, terminated, info)
        return float(reward), terminal, ended, self._see(observation, info, ended)

    def _reset(self, episode: int) -> Seen:
        self._taken, self._fingerprint = array("H"), 0
        return self._see(*self._env.reset(seed=self.seeds.training_episode(episode)), ended=False)

    def _see(self, observation: Any, info: Mapping[str, Any], ended: bool) -> Seen:
        """Copies, because an environment may reuse its arrays."""
        values = self.config.spaces.read(observation, info)
        if self._masked and not ended and not np.count_nonzero(values[MASK]):
            raise no_legal_action()
        flat = np.concatenate([(), *[values[name] for name in self._flat_names]], axis=None)
        images = [np.array(values[n], dtype, order="C") for n, (_, dtype) in self._images.items()]
        if flat.size != self._flat.size:
            raise RunFailed("The environment gave an observation that does not fit its space.")
        for part in (flat, *images):
            self._fingerprint = zlib.crc32(part.data, self._fingerprint)
        return flat, images

    # In the graph.

    def _start(self, flat: tf.Tensor, images: list[tf.Tensor], noise: tf.Tensor) -> None:
        self.agent.begin(self._parts(flat, images), noise)

    def _steps(self) -> tf.Tensor:
        numbers = ((4 + self._noise_size + 2 * self._flat.size,), "float64")
        shapes, dtypes = zip(numbers, *self._images.values(), *self._images.values(), strict=True)

        def step(action: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            arrays = tf.numpy_function(self._host_step, [action], list(map(tf.as_dtype, dtypes)))
            for tensor, shape in zip(arrays := tf.nest.flatten(arrays), shapes, strict=True):
                tensor.set_shape(shape)
            return self._observe(*arrays)

        first = (self.agent.position.action, True)
        return tf.while_loop(lambda action, _: action != STOP, step, first, parallel_iterations=1)[1]

    def _agent_step(self, numbers: tf.Tensor, *images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        sizes = [4, self._noise_size, self._flat.size, self._flat.size]
        flags, noise, flat, following_flat = tf.split(numbers, sizes)
        reward, terminal, ended, more = tf.unstack(flags)
        seen = self._parts(flat, images[: len(self._images)])
        following = self._parts(following_flat, images[len(self._images) :])
        finite = self.agent.observe(Outcome(reward, terminal > 0, ended > 0, seen, following), noise)
        return tf.where(finite & (more > 0), self.agent.position.action, np.int64(STOP)), finite

    def _parts(self, flat: tf.Tensor, images: Sequence[tf.Tensor]) -> Observation:
        parts = self._flat.unpack(tf.cast(flat, tf.float32)) if self._flat.size else {}
        return parts | dict(zip(self._images, images, strict=True))
