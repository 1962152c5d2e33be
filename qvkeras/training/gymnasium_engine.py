"""The gymnasium engine: the real environment on the host, one compiled call a step.

All numbers of a step cross in one vector, and each image beside it.
"""

import time
import zlib
from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Outcome
from qvkeras.agent.networks import Observation
from qvkeras.envs.spaces import MASK, VECTOR
from qvkeras.errors import RunFailed
from qvkeras.runs.config import RunConfig
from qvkeras.training.engine import Engine
from qvkeras.training.hardware import Placement
from qvkeras.training.play import check_separate, environment_failure, is_terminal, no_legal_action
from qvkeras.xla.direct_call import DirectCall
from qvkeras.xla.packing import Packing

SLICE_SECONDS = 0.25  # how long progress and Ctrl-C may have to wait
DIVERGED = -1  # in place of an action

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
        # The host knows which steps learn, so neither program has a branch around its update.
        self._observe = {
            learns: DirectCall(
                partial(self._agent_step, learns), jit_compile=placement.xla_gradients or not learns
            )
            for learns in (False, True)
        }
        self._begin = tf.function(self._start, autograph=False)

    @property
    def compile_seconds(self) -> float:
        return sum(call.compile_seconds for call in self._observe.values())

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
        step, episodes, _, action, _ = self.position
        settings, deadline = self.config.settings, time.monotonic() + SLICE_SECONDS
        for row in noise[start:stop]:
            step += 1
            try:
                reward, terminal, ended, seen = self._take(action)
                episodes += ended
                following = self._reset(episodes) if ended else seen
            except Exception as error:
                raise environment_failure(error, f"at step {step:,}") from error
            numbers = np.concatenate(((reward, terminal, ended), row, seen[0], following[0]))
            observe = self._observe[settings.learns_at(step)]
            action = int(observe(numbers, *seen[1], *following[1])[0])
            if action == DIVERGED or episodes >= episode_limit or time.monotonic() > deadline:
                break
        return action != DIVERGED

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

    def _start(self, flat: tf.Tensor, images: list[tf.Tensor], noise: tf.Tensor) -> None:
        self.agent.begin(self._parts(flat, images), noise)

    def _agent_step(self, learns: bool, numbers: tf.Tensor, *images: tf.Tensor) -> tf.Tensor:
        sizes = [3, self._noise_size, self._flat.size, self._flat.size]
        flags, noise, flat, following_flat = tf.split(numbers, sizes)
        reward, terminal, ended = tf.unstack(flags)
        seen = self._parts(flat, images[: len(self._images)])
        following = self._parts(following_flat, images[len(self._images) :])
        outcome = Outcome(reward, terminal > 0, ended > 0, seen, following)
        finite = self.agent.observe(outcome, noise, learns)
        return tf.where(finite, self.agent.position.action, np.int64(DIVERGED))

    def _parts(self, flat: tf.Tensor, images: Sequence[tf.Tensor]) -> Observation:
        parts = self._flat.unpack(tf.cast(flat, tf.float32)) if self._flat.size else {}
        return parts | dict(zip(self._images, images, strict=True))
