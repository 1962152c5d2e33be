"""Checking what a policy is given, from Python and over HTTP alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qvkeras.envs.spaces import FEW, MASK, Leaf, Spaces, all_finite
from qvkeras.errors import InputError
from qvkeras.training.play import Arrays

_HISTORY = (
    " This policy takes the {} latest observations, oldest first. "
    "In Python, policy.episode() keeps them."
)


class Inputs:
    """Makes the policy model's inputs: for each leaf, a batch of sound values in its dtype."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces, self._masked = spaces, spaces.masked
        self._checkers = {leaf.name: _Checker(leaf, spaces.history) for leaf in spaces.leaves}
        self._observed = [
            leaf for leaf in spaces.leaves if not (leaf.kind == "mask" and spaces.mask_in_info)
        ]
        self._first = self._observed[0]
        self._tuple_sizes: dict[tuple[str | int, ...], int] = {}
        for path in (*(leaf.path for leaf in self._observed), *spaces.ignored):
            for depth, key in enumerate(path):
                if isinstance(key, int):
                    size = self._tuple_sizes.get(path[:depth], 0)
                    self._tuple_sizes[path[:depth]] = max(size, key + 1)
        self._is_one_array = len(spaces.leaves) == 1 and not self._first.path

    def of_batch(self, columns: Mapping[str, Any]) -> Arrays:
        """From a batch for each input's name."""
        if columns.keys() != self._checkers.keys():
            raise InputError(
                f"This policy takes the inputs {list(self._checkers)}, "
                f"but was given {str(list(columns))[:200]}."
            )
        arrays = {name: self._checkers[name].batch(value) for name, value in columns.items()}
        sizes = {name: len(array) for name, array in arrays.items()}
        if len(set(sizes.values())) > 1:
            raise InputError(f"Every input must have the same batch size, but they have {sizes}.")
        return arrays

    def of_observation(self, observation: Any, mask: Any) -> tuple[Arrays, bool]:
        """From what an environment or a vector environment gave. Also: was it a batch?"""
        name, shape = self._first.name, self._first.shape
        if self._is_one_array and mask is None:  # the usual case, in the fewest steps
            array = _numbers(name, observation)
            batched = array.ndim > len(shape)
            return {name: self._checkers[name].batch(array if batched else array[None])}, batched
        if self._is_list_of_trees(observation):
            rows = [self._leaves(each) for each in observation]
            values = {leaf.name: [row[leaf.name] for row in rows] for leaf in self._observed}
        else:
            values = self._leaves(observation)
        batched = _numbers(name, values[name]).ndim > len(shape)
        if mask is not None:
            values[MASK] = self._given_mask(mask, observation, batched)
        elif self._spaces.mask_in_info:
            raise InputError(
                "This policy was trained with action masks, and needs one to act. "
                'Pass action_mask=info["action_mask"].'
            )
        return self.of_batch(values if batched else {k: [v] for k, v in values.items()}), batched

    def _given_mask(self, mask: Any, observation: Any, batched: bool) -> Any:
        if not self._masked:
            raise InputError("This policy was trained without action masks. Leave action_mask out.")
        if batched or not (self._spaces.mask_in_info and self._spaces.action_shape):
            return mask
        try:  # a mask for MultiDiscrete actions comes in several forms
            return self._spaces.flat_mask(mask)
        except ValueError as error:
            raise InputError(f"The action_mask cannot be read: {error}.") from None

    def _is_list_of_trees(self, observation: Any) -> bool:
        if not self._first.path or not isinstance(observation, list | np.ndarray):
            return False
        try:  # or else it is one Tuple observation, written as a list
            return np.shape(self._leaves(observation)[self._first.name]) != self._first.shape
        except ValueError:
            return np.iterable(observation)

    def _leaves(self, observation: Any) -> dict[str, Any]:
        values = {}
        for leaf in self._observed:
            value = observation
            for depth, key in enumerate(leaf.path):
                size = self._tuple_sizes.get(leaf.path[:depth])
                try:
                    fits = size is None or isinstance(value, Mapping) or len(value) == size
                    value = value[key]
                except (LookupError, TypeError):
                    fits = False
                if not fits:
                    place = "observation" + "".join(f"[{step!r}]" for step in leaf.path[:depth])
                    form = f"a tuple of {size} parts" if size else f"a dict with the key {key!r}"
                    raise InputError(f"{place} must be {form}, as the environment gives it.")
            values[leaf.name] = value
        return values


class _Checker:
    def __init__(self, leaf: Leaf, history: int) -> None:
        self._history = 1 if leaf.kind == "mask" else history
        self._name, self._shape, self._dtype = leaf.name, leaf.shape, np.dtype(leaf.dtype)
        self._range = None if leaf.dtype == "float32" else leaf.whole_range
        low, high = leaf.whole_range
        self._always_fits = (int(low.max()), int(high.min()))  # whichever element it is
        self._any_value_fits = leaf.dtype in ("uint8", "bool")

    def batch(self, value: Any) -> np.ndarray:
        array = _numbers(self._name, value)
        if array.shape[:1] == (0,):
            raise InputError(f"{self._name} is empty. Give at least one observation.")
        if not array.ndim or array.shape[1:] != self._shape:
            found = f"each has the shape {array.shape[1:]}" if array.ndim else "it is no batch"
            raise InputError(
                f"{self._name} must have the shape {self._shape} for each observation, but {found}."
                + (_HISTORY.format(self._history) if self._history > 1 else "")
            )
        if self._range is None:
            return self._floats(array)
        if not (self._any_value_fits and array.dtype == self._dtype):
            self._check_range(array, *self._range)
        if self._name == MASK and not (allowed := array.any(axis=1)).all():
            raise InputError(
                f"The action_mask of observation {allowed.argmin()} forbids every action. "
                "Allow at least one."
            )
        return array.astype(self._dtype, copy=False)

    def _floats(self, array: np.ndarray) -> np.ndarray:
        if array.dtype != self._dtype:
            with np.errstate(over="ignore"):
                array = array.astype(self._dtype)
        if not all_finite(array):
            raise InputError(
                f"{self._name} holds NaN, an infinity or a number beyond float32. "
                "Every value must be finite."
            )
        return array

    def _check_range(self, array: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        if array.size <= FEW and array.dtype.kind != "f":
            values = array.ravel().tolist()
            if self._always_fits[0] <= min(values) and max(values) <= self._always_fits[1]:
                return
        sound = (array >= low) & (array <= high)
        if array.dtype.kind == "f":
            sound &= array == np.floor(array)
        if not sound.all():
            at = np.unravel_index(sound.argmin(), sound.shape)
            low, high = (np.broadcast_to(limit, array.shape)[at] for limit in (low, high))
            raise InputError(
                f"{self._name} holds {array[at]}, but must be a whole number, {low} to {high}."
            )


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(
            f"{name} has no regular shape: its lists differ in length, or nest too deeply."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold only numbers: no text, null, objects or huge integers.")
    return array
