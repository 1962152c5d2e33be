"""The greedy policy as one Keras model, from raw observations to the environment's actions.

Evaluation and every export format run this model.
"""

import keras
import numpy as np
from keras import ops

from qvkeras.envs.spaces import MASK, VECTOR, Spaces
from qvkeras.networks.encoder import Symbolic, flatten, join
from qvkeras.networks.kinds import distribution_kind
from qvkeras.networks.models import Blueprint, Models
from qvkeras.rules.values import Distribution
from qvkeras.spec.agent import Head


def policy_model(blueprint: Blueprint, models: Models) -> keras.Model:
    """Takes a dict of batched leaves. Its outputs are those of `outputs.output_shapes`."""
    spec, spaces = blueprint.spec, blueprint.spaces
    inputs = {
        leaf.name: keras.Input(leaf.shape, dtype=leaf.dtype, name=leaf.name)
        for leaf in spaces.leaves
    }
    parts = {
        leaf.name: ops.cast(inputs[leaf.name], spaces.parts[leaf.name][1])
        for leaf in spaces.of_kind("image")
    }
    if spaces.vector_leaves:
        columns = [ops.cast(inputs[leaf.name], "float32") for leaf in spaces.vector_leaves]
        parts[VECTOR] = join([flatten(column) for column in columns])
    features = models.encoder(parts)
    if models.trunk is not None:
        features = models.trunk(features)

    def in_units(values: Symbolic) -> Symbolic:
        if models.units is None:
            return values
        return ops.reshape(models.units(ops.reshape(values, (-1, 1))), (-1, *values.shape[1:]))

    q_values, each = _read(spec.heads[spec.actor], models.heads[spec.actor](features))
    # Chosen before the shift, whose rounding could hide the differences.
    action = _greedy_action(q_values, inputs.get(MASK), spaces)
    outputs = {"action": action, "q_values": in_units(q_values)}
    if each:
        outputs |= {"atoms": in_units(each.atoms), "probabilities": each.probabilities}
    for name in spec.heads_of("v")[:1]:
        values, _ = _read(spec.heads[name], models.heads[name](features))
        outputs["state_value"] = in_units(values)[:, 0]
    return keras.Model(inputs, outputs, name="policy")


def _read(head: Head, outputs: Symbolic) -> tuple[Symbolic, Distribution | None]:
    """A head's mean values, and its distributions if it has them."""
    if head.distribution is None:
        return outputs, None
    kind = distribution_kind(head.distribution)
    estimate = kind.estimate(outputs)
    return kind.mean(estimate), kind.distribution(estimate)


def _greedy_action(q_values: Symbolic, mask: Symbolic | None, spaces: Spaces) -> Symbolic:
    if mask is not None:
        q_values = ops.where(ops.not_equal(mask, 0), q_values, np.finfo("float32").min.item())
    # The first index that is not beaten. `ops.argmax` would not run in LiteRT or ONNX, nor
    # would this sum in integers.
    beaten = ops.less(q_values, ops.max(q_values, axis=1, keepdims=True))
    indices = np.arange(spaces.action_count, dtype="float32")
    ranks = ops.cast(beaten, "float32") * spaces.action_count + indices
    index = ops.cast(ops.min(ranks, axis=1), "int32")
    if not spaces.action_shape:
        return ops.cast(index, "int64") + spaces.action_starts[0]
    return ops.cast(ops.take(spaces.actions.astype("int32"), index, axis=0), "int64")
