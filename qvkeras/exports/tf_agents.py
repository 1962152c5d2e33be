"""A SavedModel that TF-Agents takes for one of its own policies, made without importing it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.exports.graphs import Graph, SavedGraph, Tensors, input_specs
from qvkeras.exports.guards import raise_unless_answered

LAST_STEP = 2  # TF-Agents' StepType.LAST

Keys = tuple[str | int, ...]


# TensorFlow matches named tuples by their name and fields, so these stand for TF-Agents' own.
class TimeStep(NamedTuple):
    step_type: Any
    reward: Any
    discount: Any
    observation: Any


class PolicyStep(NamedTuple):
    action: Any
    state: Any = ()
    info: Any = ()


def add_policy_methods(root: tf.Module, model: Graph, spaces: Spaces, train_step: int) -> None:
    """Give `root` what `SavedModelPyTFEagerPolicy` looks for. `model` is guarded."""

    def action(time_step: TimeStep, policy_state: Any = ()) -> PolicyStep:
        inputs = {name: _at(time_step.observation, keys) for name, keys in _places(spaces).items()}
        chosen = model(inputs)["action"]
        raise_unless_answered(chosen, excused=_is_discarded(time_step))
        return PolicyStep(chosen)

    scalars = [tf.TensorSpec([None], dtype) for dtype in (tf.int32, tf.float32, tf.float32)]
    time_step = TimeStep._make([*scalars, _observation(spaces, input_specs(spaces))])
    root.train_step = tf.Variable(train_step, dtype=tf.int64, trainable=False)
    root.action = _traced(action, time_step, ())
    root.get_initial_state = _traced(lambda batch_size=None: (), tf.TensorSpec([], tf.int32))
    root.get_initial_state.get_concrete_function(None)
    root.get_train_step = _traced(lambda: tf.identity(root.train_step))
    root.get_metadata = _traced(lambda: {})


class SavedPolicy(SavedGraph):
    """Takes its actions from TF-Agents' method, so that checking the export covers that too."""

    def __init__(self, folder: Path, spaces: Spaces) -> None:
        super().__init__(folder)
        self._spaces = spaces

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = super().__call__(inputs)
        zeros = tf.zeros_like(outputs["q_values"][:, 0])
        observation = _observation(self._spaces, inputs)
        step = self.root.action(TimeStep(tf.cast(zeros, tf.int32), zeros, zeros, observation), ())
        return {**outputs, "action": step.action}


def _is_discarded(time_step: TimeStep) -> tf.Tensor:
    """TF-Agents asks for an action after an episode's end, and for a step of zeros as it loads."""
    parts = [tf.cast(part, tf.float32) for part in tf.nest.flatten(time_step)]
    zeros = [tf.reduce_all(part == 0, axis=range(1, len(part.shape))) for part in parts]
    return (time_step.step_type == LAST_STEP) | tf.reduce_all(zeros, axis=0)


def _traced(function: Any, *arguments: Any) -> Any:
    traced = tf.function(function, autograph=False)
    traced.get_concrete_function(*arguments)
    return traced


def _places(spaces: Spaces) -> dict[str, Keys]:
    """Where each leaf lies in an observation. TF-Agents has no `info`, so a mask joins it."""
    if not spaces.mask_in_info:
        return {leaf.name: leaf.path for leaf in spaces.leaves}
    return {leaf.name: ("observation", *leaf.path) for leaf in spaces.leaves} | {MASK: (MASK,)}


def _observation(spaces: Spaces, leaves: Mapping[str, Any]) -> Any:
    return _tree({keys: leaves[name] for name, keys in _places(spaces).items()})


def _tree(values: dict[Keys, Any]) -> Any:
    if () in values:
        return values[()]
    branches = {
        first: _tree({keys[1:]: value for keys, value in values.items() if keys[0] == first})
        for first in dict.fromkeys(keys[0] for keys in values)
    }
    return tuple(branches.values()) if list(branches) == [*range(len(branches))] else branches


def _at(tree: Any, keys: Keys) -> Any:
    return _at(tree[keys[0]], keys[1:]) if keys else tree
