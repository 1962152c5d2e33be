"""Which inputs matter: how often the action changes when one is taken from another state."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qvkeras.envs.spaces import Leaf, Spaces
from qvkeras.inspection.recording import action_indices, best_values, states_in
from qvkeras.training.play import Arrays, Predict

TRIED_STATES, TRIED_BYTES = 1000, 8 * 2**20
BATCH_STATES, BATCH_BYTES = 1024, 8 * 2**20
# More inputs than GROUPS are tried in groups, of which the KEPT strongest are split again.
GROUPS, KEPT = 48, 12


class Input(NamedTuple):
    """One number of an observation, or else a whole image."""

    leaf: Leaf
    place: int = 0  # in the flattened leaf
    history: int = 1  # above 1, the leaf's first axis is time

    @property
    def is_image(self) -> bool:
        return self.leaf.kind == "image"

    @property
    def label(self) -> str:
        keys, age = list(self.leaf.path), 0
        if self.leaf.size > 1 and not self.is_image:
            indices = list(map(int, np.unravel_index(self.place, self.leaf.shape)))
            if self.history > 1:
                age = self.history - 1 - indices.pop(0)
            if self.leaf.size > self.history:
                keys += indices
        root = keys.pop(0) if keys and isinstance(keys[0], str) else "observation"
        name = f"{root}{''.join(f'[{key}]' for key in keys)}"
        return f"{name} at t−{age}" if age else name

    def of(self, states: Arrays) -> np.ndarray:
        """A view of its value in each state."""
        return _flat(states[self.leaf.name])[:, self.place]


class Influence(NamedTuple):
    action: float  # the share of states in which the action changed
    value: float  # the mean size of the value's change
    inputs: Sequence[Input]


class Choices(NamedTuple):
    actions: np.ndarray  # counted from 0
    values: np.ndarray


class Oracle(NamedTuple):
    """Asks the policy about any number of states."""

    predict: Predict
    spaces: Spaces

    @property
    def batch_size(self) -> int:
        return states_in(BATCH_BYTES, self.spaces, most=BATCH_STATES)

    def choices(self, states: Arrays) -> Choices:
        actions, values = [], []
        for start in range(0, count_of(states), self.batch_size):
            batch = rows_of(states, slice(start, start + self.batch_size))
            outputs = self.predict(batch)
            actions.append(action_indices(self.spaces, outputs["action"]))
            values.append(best_values(batch, outputs))
        return Choices(np.concatenate(actions), np.concatenate(values))


def count_of(states: Arrays) -> int:
    return len(next(iter(states.values())))


def rows_of(states: Arrays, rows: slice | np.ndarray) -> Arrays:
    return {name: array[rows] for name, array in states.items()}


def varying_inputs(spaces: Spaces, states: Arrays) -> list[Input]:
    inputs = []
    for leaf in spaces.of_kind("continuous", "discrete", "image"):
        flat = _flat(states[leaf.name])
        places = np.flatnonzero((flat != flat[0]).any(axis=0)).tolist()
        inputs += [
            Input(leaf, n, spaces.history) for n in (places[:1] if leaf.kind == "image" else places)
        ]
    return inputs


def rank(inputs: Sequence[Input], sample: Arrays, oracle: Oracle) -> list[Influence]:
    """Single inputs, the strongest first. The number of trials grows as the log of theirs."""
    states = rows_of(sample, slice(states_in(TRIED_BYTES, oracle.spaces, most=TRIED_STATES)))
    before = oracle.choices(states)

    def influence(group: Sequence[Input]) -> Influence:
        after = oracle.choices(_swapped(states, group))
        changed = np.mean(after.actions != before.actions)
        return Influence(float(changed), float(np.abs(after.values - before.values).mean()), group)

    found = [influence(group) for group in _split(inputs, GROUPS)]
    while True:
        found.sort(key=lambda each: (each.action, each.value), reverse=True)
        found = found[:KEPT]
        if not (groups := [each.inputs for each in found if len(each.inputs) > 1]):
            return found
        found = [each for each in found if len(each.inputs) == 1]
        found += [influence(part) for group in groups for part in _split(group, GROUPS // KEPT)]


def _swapped(states: Arrays, group: Sequence[Input]) -> Arrays:
    """Each state takes these inputs from its neighbour in the sample. It keeps its own mask."""
    changed = dict(states)
    for _, members in groupby(group, lambda each: each.leaf.name):
        first, *others = members
        places = slice(None) if first.is_image else [each.place for each in (first, *others)]
        array = changed[first.leaf.name] = states[first.leaf.name].copy()
        _flat(array)[:, places] = np.roll(_flat(array)[:, places], 1, axis=0)
    return changed


def _split(inputs: Sequence[Input], parts: int) -> list[Sequence[Input]]:
    size = max(1, -(-len(inputs) // parts))
    return [inputs[start : start + size] for start in range(0, len(inputs), size)]


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)
