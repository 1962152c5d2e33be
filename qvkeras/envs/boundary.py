"""The boundary to the user's environment. Whatever comes from it is checked here, and only here."""

import logging
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from qvkeras.envs import masks
from qvkeras.envs.atari import LIFE_LOST
from qvkeras.envs.info_numbers import InfoNumbers, Numbers
from qvkeras.envs.spaces import MASK, Leaf, Spaces, all_finite
from qvkeras.errors import RunFailed, describe_exception
from qvkeras.spec.settings import Settings

MAX_REWARD = float(np.finfo(np.float32).max)

log = logging.getLogger(__name__)


class Result(NamedTuple):
    reward: float
    terminal: bool  # the episode terminated, or a life was lost where that counts
    ended: bool  # by termination or by a time limit
    numbers: Numbers = ()  # of `log_info`, over the episode so far. Success alone waits for its end


class EnvFault(RunFailed):
    """The environment raised an error, or gave what it must not. `copy` says which one."""

    def __init__(self, what: str, expected: str = "", copy: int = 0) -> None:
        super().__init__(what, expected, copy)
        self.what, self.expected, self.copy = what, expected, copy

    def __str__(self) -> str:
        return self.message("")

    def message(self, when: str) -> str:
        return f"The environment {self.what} {when}".rstrip() + f". {self.expected}".rstrip()


class CheckedEnv:
    """One copy of an environment. What it shows is written into `seen`, an array for each leaf.

    A terminal state is never read, so `seen` then keeps the state before it. At a time limit that
    gives no mask, the mask is all zeros.
    """

    def __init__(
        self, env: gym.Env, spaces: Spaces, settings: Settings, seen: Mapping[str, np.ndarray]
    ) -> None:
        self.env, self._spaces = env, spaces
        self._lives_count, self._wants_masks = settings.terminal_on_life_loss, settings.action_mask
        self._leaves = [(leaf, seen[leaf.name]) for leaf in spaces.leaves if leaf.kind != "mask"]
        self._mask = seen.get(MASK)
        self._action_dtype = spaces.action_dtype if spaces.action_shape else None
        self._numbers = InfoNumbers(settings.log_info)
        self._reads_every_info = self._numbers.reads_every_step

    def reset(self, seed: int) -> None:
        self._numbers.restart()
        self._read(*reset_answer(self.env, seed), at_time_limit=False)

    def step(self, action: Any) -> Result:
        try:
            if self._action_dtype:  # a new array, which the environment may keep or change
                action = np.array(action, self._action_dtype)
            answer = self.env.step(action)
        except (Exception, SystemExit) as error:
            raise EnvFault(f"raised {describe_exception(error)}") from error
        try:
            observation, reward, terminated, truncated, info = answer
            terminated, truncated = bool(terminated), bool(truncated)
            if type(info) is not dict:
                info = dict(info or {})
        except (TypeError, ValueError):
            expected = "It must return observation, reward, terminated, truncated and info."
            raise _gave(answer, "from step", expected) from None
        if not (isinstance(reward, float | int) and abs(reward) <= MAX_REWARD):
            reward = _one_number(reward)
        if not terminated:
            self._read(observation, info, at_time_limit=truncated)
        lost_life = self._lives_count and bool(info.get(LIFE_LOST))
        ended = terminated or truncated
        numbers = self._numbers.read(info, ended) if ended or self._reads_every_info else ()
        return Result(float(reward), terminated or lost_life, ended, numbers)

    def _read(self, observation: Any, info: Mapping[str, Any], at_time_limit: bool) -> None:
        for leaf, array in self._leaves:
            value = _part(observation, leaf) if leaf.path else observation
            try:
                fits = _write(value, leaf, array)
            except (TypeError, ValueError, OverflowError, RuntimeError):
                fits = False
            if not fits:
                raise self._misfit(value, leaf, at_time_limit)
        if self._mask is not None:
            self._read_mask(self._mask, observation, info, at_time_limit)
        elif self._wants_masks and MASK in info:
            raise EnvFault(
                "gave an action_mask in info, though its first reset gave none,",
                "Give one from reset too, or ignore them with --set action_mask=false.",
            )

    def _read_mask(
        self, array: np.ndarray, observation: Any, info: Mapping[str, Any], at_time_limit: bool
    ) -> None:
        spaces = self._spaces
        if spaces.mask_from_method:
            try:
                mask = self.env.get_wrapper_attr(masks.METHOD)()
            except (Exception, SystemExit) as error:
                raise EnvFault(f"raised {describe_exception(error)}") from error
        else:
            mask = info.get(MASK) if spaces.mask_in_info else _part(observation, spaces.mask_leaf)
        if mask is None:  # within an episode, that forbids nothing
            array[:] = not at_time_limit
            return
        try:
            array[:] = legal = spaces.flat_mask(mask)
        except ValueError as error:
            raise _gave(mask, "as its action_mask", f"That cannot be read: {error}.") from None
        if not (at_time_limit or np.count_nonzero(legal)):
            raise EnvFault(
                "gave an action_mask that forbids every action",
                "End the episode there, or allow an action.",
            )

    def _misfit(self, value: Any, leaf: Leaf, at_time_limit: bool) -> EnvFault:
        space: Any = self.env.observation_space
        for key in leaf.path:
            space = space[key]
        expected = f"Its space is {str(space)[:200]}, so {_expectation(leaf)}."
        if at_time_limit:
            expected += " After a time limit, learning reads the last observation too."
        return _gave(value, f"as {_place(leaf)}", expected)


class CheckedHistory(CheckedEnv):
    """Shows the latest observations, oldest first. An episode's first fills the stack."""

    def __init__(
        self, env: gym.Env, spaces: Spaces, settings: Settings, seen: Mapping[str, np.ndarray]
    ) -> None:
        self._stacks = [stack for name, stack in seen.items() if name != MASK]
        newest = {name: x if name == MASK else x[-1, ...] for name, x in seen.items()}
        super().__init__(env, spaces.without_history(), settings, newest)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        for stack in self._stacks:
            stack[:-1] = stack[-1]

    def _read(self, observation: Any, info: Mapping[str, Any], at_time_limit: bool) -> None:
        for stack in self._stacks:
            stack[:-1] = stack[1:]
        super()._read(observation, info, at_time_limit)


def close(env: gym.Env) -> None:
    try:
        env.close()
    except (Exception, SystemExit) as error:  # no reason to lose what the run has made
        log.warning("Closing the environment raised %s.", describe_exception(error))


def reset_answer(env: gym.Env, seed: int) -> tuple[Any, Mapping[str, Any]]:
    try:
        answer: Any = env.reset(seed=seed)
    except (Exception, SystemExit) as error:
        raise EnvFault(f"raised {describe_exception(error)}") from error
    is_pair = isinstance(answer, tuple | list) and len(answer) == 2
    if not is_pair or not isinstance(answer[1], Mapping | None):
        raise _gave(answer, "from reset", "It must return an observation and an info dict.")
    return answer[0], answer[1] or {}


def _write(value: Any, leaf: Leaf, array: np.ndarray) -> bool:
    """Returns whether the value fits the leaf. A Box's bounds are not enforced."""
    if leaf.is_one_integer and isinstance(value, int | np.integer):
        array[...] = value
        return 0 <= int(value) - leaf.starts[0] < leaf.counts[0]
    if type(value) is not np.ndarray or value.shape != leaf.shape:
        value = np.asarray(value)
        if _without_ones(value.shape) != _without_ones(leaf.shape):
            return False
        value = value.reshape(leaf.shape)
    if leaf.dtype == "float32":
        array[...] = value
        return all_finite(array)
    if leaf.kind == "discrete" or value.dtype != leaf.dtype:
        low, high = leaf.whole_range
        whole = value.dtype.kind in "biu" or (value % 1 == 0).all()
        if not (whole and ((low <= value) & (value <= high)).all()):
            return False
    array[...] = value
    return True


def _one_number(reward: Any) -> float:
    """From a NumPy scalar, an array or tensor of one element, a Fraction and the like."""
    try:
        number = np.asarray(reward).item()
        if not isinstance(number, str | bytes) and abs(float(number)) <= MAX_REWARD:
            return float(number)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise _gave(reward, "as its reward", "That must be one finite number.")


def _part(observation: Any, leaf: Leaf) -> Any:
    value = observation
    try:
        for key in leaf.path:
            value = value[key]
    except (LookupError, TypeError):
        raise _gave(observation, "as its observation", f"That lacks {_place(leaf)}.") from None
    return value


def _expectation(leaf: Leaf) -> str:
    form = f"shape {leaf.shape} is expected, of" if leaf.shape else "one value is expected, among"
    if leaf.dtype == "float32":
        return f"{form} finite numbers"
    low, high = leaf.whole_range
    return f"{form} whole numbers from {_shown(low.tolist())} to {_shown(high.tolist())}"


def _gave(value: Any, role: str, expected: str) -> EnvFault:
    return EnvFault(f"gave {_shown(value)} {role}", expected)


def _shown(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, np.ndarray):
        return reprlib.repr(value)
    odd = value[~np.isfinite(value)].tolist() if value.dtype.kind == "f" else []
    content = f"holding {odd[0]}" if odd else reprlib.repr(value.ravel()[:8].tolist())
    return f"an array of shape {value.shape}, {content},"


def _place(leaf: Leaf) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in leaf.path)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
