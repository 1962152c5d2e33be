"""The gymnasium engine: real environments on the host, and one compiled call for each round."""

import math
import time
from array import array
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from qvkeras.agent.actor import Outcome
from qvkeras.envs.boundary import EnvFault
from qvkeras.envs.spaces import MASK, VECTOR, Observation
from qvkeras.errors import InputError, Interrupted, RunFailed
from qvkeras.runs.config import RunConfig
from qvkeras.training.engine import Engine
from qvkeras.training.hardware import Placement
from qvkeras.xla.direct_call import DirectCall, shared_array
from qvkeras.xla.packing import Packing

SLICE_SECONDS = 0.25  # how long progress and Ctrl-C may have to wait


class GymnasiumEngine(Engine):
    name = "gymnasium"

    def __init__(
        self,
        config: RunConfig,
        placement: Placement,
        trunk_weights: Sequence[np.ndarray],
        env_workers: int,
    ) -> None:
        super().__init__(config, placement, trunk_weights, env_workers)
        spaces, parts = config.spaces, config.spaces.parts
        self._env_actions = spaces.actions.tolist()
        self._flat = Packing({name: parts[name][0] for name in (VECTOR, MASK) if name in parts})
        # A round crosses in one array, with a row for each copy, and in its images.
        self._widths = [1, 3, self.agent.noise_size, spaces.flat_size, spaces.flat_size]
        numbers, tensor = shared_array((self._copies, sum(self._widths)), "float64")
        columns = np.split(numbers, np.cumsum(self._widths)[:-1], axis=1)
        self._step_limit, self._results, self._round_noise, seen, following = columns
        images = [shared_array(x.shape, x.dtype.name) for x in self._envs.images * 2]
        self._seen = [seen, *(rows for rows, _ in images[: len(spaces.images)])]
        self._following = [following, *(rows for rows, _ in images[len(spaces.images) :])]
        self._tensors = [tensor, *(tensor for _, tensor in images)]
        self._observe = DirectCall(self._agent_round, jit_compile=placement.xla_gradients)
        self._start = DirectCall(self._agent_start, jit_compile=False)

    @property
    def compile_seconds(self) -> float:
        return self._observe.compile_seconds

    @property
    def lends_its_env(self) -> bool:
        return self.config.settings.single_env

    def environment_state(self) -> dict[str, np.ndarray]:
        taken = {f"taken/{copy}": np.array(actions) for copy, actions in enumerate(self._taken)}
        return taken | {"episode_numbers": np.array(self._episode_numbers)}

    def load_environment_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._episode_numbers = state["episode_numbers"].tolist()
        self._taken = [array("H", state[f"taken/{copy}"].tolist()) for copy in range(self._copies)]
        self._actions = self.agent.actor.actions.numpy().tolist()

    def return_to_open_episodes(self) -> bool:
        """Environments cannot be saved, but a seed and the same actions lead to the same state."""
        self._take_back_env()
        try:
            if self.config.obstacle != "unrepeatable" and self._repeats_open_episodes():
                return True
        except EnvFault:  # a changed environment may refuse the old actions
            pass
        self.begin()
        return False

    def _begin(self, noise: np.ndarray) -> None:
        self._take_back_env()
        copies = range(self._copies)
        try:
            self._reset(copies, later=True)
        except EnvFault as fault:
            raise RunFailed(fault.message(f"at step {self.counts.steps:,}")) from fault
        for copy in copies:
            self._note_new_episode(copy)
        self._actions = self._start(noise, self._envs.flat, *self._envs.images)[0].tolist()

    def _run(self, block_start: int, step_limit: int, episode_limit: int) -> np.ndarray:
        (steps, episodes, _), deadline = self.counts, time.monotonic() + SLICE_SECONDS
        logs = [np.empty((0, self.agent.log_size + 1))]
        try:
            while steps < step_limit and episodes < episode_limit and time.monotonic() < deadline:
                number, first = divmod(steps - block_start, self._copies)
                # No more copies move than could end episodes within the limit.
                count = min(self._copies - first, step_limit - steps, episode_limit - episodes)
                log, ended = self._round(number, range(first, first + count), steps + count)
                logs.append(log)
                steps, episodes = steps + count, episodes + ended
                if not math.isfinite(self._actions[0]):
                    break
        except EnvFault as fault:
            step = steps - steps % self._copies + fault.copy + 1
            self.failure = RunFailed(fault.message(f"at step {step:,}"))
            self.failure.__cause__ = fault
        except Interrupted as interruption:  # while the environment kept us waiting
            self.failure = interruption
        return np.concatenate(logs)[:, :-1]

    def _round(self, number: int, copies: range, step_limit: int) -> tuple[np.ndarray, int]:
        """Step these copies, and tell the Agent. Returns its log, and how many episodes ended."""
        envs, actions = self._envs, self._actions
        results = envs.step([(copy, self._env_actions[int(actions[copy])]) for copy in copies])
        self._results[copies.start : copies.stop] = [result[:3] for result in results]
        self._copy_observations(self._seen)
        ended = [copy for copy, result in zip(copies, results, strict=True) if result.ended]
        if ended:
            self._reset(ended, later=True)
        self._copy_observations(self._following)
        self._step_limit[0, 0], self._round_noise[:] = step_limit, self._noise[number]

        [answer] = self._observe(*self._tensors)

        for copy in copies:
            self._taken[copy].append(int(actions[copy]))
        for copy in ended:
            self._note_new_episode(copy)
            self.tally.numbers.append(results[copy - copies.start].numbers)
        self._actions = answer[:, -1].tolist()
        return answer[copies.start : copies.stop], len(ended)

    def _copy_observations(self, arrays: Sequence[np.ndarray]) -> None:
        arrays[0][:] = self._envs.flat
        for index, images in enumerate(self._envs.images, 1):
            arrays[index][:] = images

    def _reset(self, copies: Sequence[int], later: bool) -> None:
        """Into each copy's open episode, or its next. Copy i has episodes i, i + N, and so on."""
        ahead = self._copies if later else 0
        seed = self.seeds.training_episode
        self._envs.reset([(copy, seed(self._episode_numbers[copy] + ahead)) for copy in copies])

    def _note_new_episode(self, copy: int) -> None:
        self._episode_numbers[copy] += self._copies
        self._taken[copy] = array("H")

    def _repeats_open_episodes(self) -> bool:
        self._reset(range(self._copies), later=False)
        returns = np.zeros(self._copies)
        for age in range(max(map(len, self._taken))):
            moves = [
                (c, self._env_actions[t[age]]) for c, t in enumerate(self._taken) if age < len(t)
            ]
            for (copy, _), result in zip(moves, self._envs.step(moves), strict=True):
                if result.ended:
                    return False
                returns[copy] += result.reward
        shown, stored = (
            self._parts(self._envs.flat, self._envs.images),
            self.agent.actor.observations,
        )
        return np.array_equal(returns, self.tally.returns) and all(
            np.array_equal(shown[name], stored[name]) for name in stored
        )

    def _open_copies(self) -> None:
        self._episode_numbers = list(range(-self._copies, 0))
        self._taken = [array("H") for _ in range(self._copies)]
        self._envs = self._hold(self.config.env, self._copies)
        self._envs.open(self._copies)
        if self.lends_its_env and not self.config.eval_env:
            self.real_player = self._player_on(self._envs, self.config.episode_cap)
            return
        super()._open_copies()
        if self.lends_its_env:
            self.real_player.before_play = self._envs.close

    def _take_back_env(self) -> None:
        if self.lends_its_env and self.config.eval_env:
            self._validation_envs.close()
            try:
                self._envs.open(self._copies)
            except InputError as error:
                raise RunFailed(str(error)) from error

    def _agent_start(self, noise: tf.Tensor, flat: tf.Tensor, *images: tf.Tensor) -> tf.Tensor:
        self.agent.begin(self._parts(flat, images), noise)
        return self.agent.actor.actions

    def _agent_round(self, numbers: tf.Tensor, *images: tf.Tensor) -> tf.Tensor:
        """The log, and beside it each copy's action: NaN once training has diverged."""
        step_limit, results, noise, seen, following = tf.split(numbers, self._widths, axis=1)
        reward, terminal, ended = tf.unstack(results, axis=1)
        half = len(images) // 2
        shown = self._parts(seen, images[:half]), self._parts(following, images[half:])
        outcomes = Outcome(reward, terminal > 0, ended > 0, *shown)
        limit = tf.cast(step_limit[0, 0], tf.int64)
        log, _ = self.agent.observe(outcomes, noise, limit, limit + 1)  # no episode limit binds
        actions = tf.cast(self.agent.actor.actions[:, None], tf.float64)
        finite = tf.reduce_all(tf.math.is_finite(log))
        return tf.concat([log, tf.where(finite, actions, np.float64("nan"))], axis=1)

    def _parts(self, flat: tf.Tensor, images: Sequence[tf.Tensor]) -> Observation:
        parts = self._flat.unpack(tf.cast(flat, tf.float32)) if self._flat.size else {}
        return parts | dict(zip(self.config.spaces.images, images, strict=True))
