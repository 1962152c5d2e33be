"""The Keras model that turns an observation's parts into float features."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from qvkeras.envs.spaces import MASK, VECTOR, Leaf, Spaces
from qvkeras.spec.network import Network

STANDARD_LIMIT = 10.0  # standardized inputs are clipped here
SCALER_PREFIX = "scale_"  # a layer that scales a part is named after it

Symbolic = Any


def flatten(x: Symbolic) -> Symbolic:
    return x if len(x.shape) == 2 else ops.reshape(x, (-1, math.prod(x.shape[1:])))


def join(columns: list[Symbolic]) -> Symbolic:
    return columns[0] if len(columns) == 1 else ops.concatenate(columns, axis=1)


def encoder_model(spaces: Spaces, network: Network, image_dtype: str = "float32") -> keras.Model:
    """Observation parts as float features: the vector first, then each image, channels last."""
    inputs = {
        name: keras.Input(shape, dtype=dtype, name=name)
        for name, (shape, dtype) in spaces.parts.items()
        if name != MASK
    }
    outputs = [_encode_vector(inputs[VECTOR], spaces, network)] if VECTOR in inputs else []
    for leaf in spaces.of_kind("image"):
        outputs.append(ops.cast(_encode_image(inputs[leaf.name], leaf), image_dtype))
    return keras.Model(inputs, outputs, name="encoder")


def as_changes(continuous: Symbolic, spaces: Spaces) -> Symbolic:
    """With a history, each older reading less the next one. The newest stay as they are.

    Successive readings are nearly equal, so only on a scale of their own do the changes show.
    """
    if spaces.history == 1:
        return continuous
    gaps: list[int] = []
    for leaf in spaces.of_kind("continuous"):
        width = leaf.size // spaces.history
        gaps += [width] * (leaf.size - width) + [0] * width
    newer = ops.take(continuous, (np.arange(len(gaps)) + gaps).astype("int32"), axis=1)
    return continuous - newer * np.sign(gaps).astype("float32")


def _encode_vector(vector: Symbolic, spaces: Spaces, network: Network) -> Symbolic:
    columns = []
    offset = sum(leaf.size for leaf in spaces.of_kind("continuous"))
    if offset:
        continuous = vector[:, :offset]
        if network.standardize:
            continuous = _scaled(as_changes(continuous, spaces), VECTOR)
        columns.append(continuous)
    starts = [start for leaf in spaces.of_kind("discrete") for start in leaf.starts]
    counts = [count for leaf in spaces.of_kind("discrete") for count in leaf.counts]
    if not counts:
        return join(columns)
    digits = vector[:, offset:] - np.array(starts, "float32")
    if network.type == "table":
        strides = np.cumprod([1, *counts[:-1]], dtype="float32")
        digits, counts = ops.sum(digits * strides, axis=1, keepdims=True), [math.prod(counts)]
    # One-hot codes for all elements at once: compare each with every value it could take.
    owners = np.repeat(np.arange(len(counts), dtype="int32"), counts)
    values = np.concatenate([np.arange(count, dtype="float32") for count in counts])
    spread = digits if len(counts) == 1 else ops.take(digits, owners, axis=1)
    return join([*columns, ops.cast(ops.equal(spread, values), "float32")])


def _encode_image(image: Symbolic, leaf: Leaf) -> Symbolic:
    height, width, *channels = (leaf.shape[axis] for axis in leaf.axes)
    image = layers.Permute([axis + 1 for axis in leaf.axes])(image)
    image = ops.reshape(image, (-1, height, width, math.prod(channels)))
    image = ops.cast(image, "float32")
    return _scaled(image, leaf.name) if leaf.ranged else image * leaf.scale


def _scaled(x: Symbolic, part: str) -> Symbolic:
    """Only called in inference mode. The agent keeps the statistics: see `agent.input_scaling`."""
    scaler = layers.BatchNormalization(
        center=False, scale=False, epsilon=1e-12, name=SCALER_PREFIX + part
    )
    return ops.clip(scaler(x), -STANDARD_LIMIT, STANDARD_LIMIT)
