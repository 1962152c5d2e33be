"""The Keras model factory.

Everything is a stock Keras layer or op, so a saved model opens without qvkeras.
"""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from qvkeras.envs.spaces import LARGE_IMAGE_SIDE, MASK, VECTOR, Leaf, Spaces
from qvkeras.errors import InputError
from qvkeras.spec.agent import AgentSpec, Head
from qvkeras.spec.settings import MAX_PARAMETERS, Network

LEAKY_SLOPE = 0.01
STANDARD_LIMIT = 10.0  # standardized inputs are clipped here
# (filters, kernel, stride) for each convolution, then the width of the Dense layer.
NATURE_CNN = ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512)  # Mnih et al. 2015
SMALL_CNN = ([(16, 3, 1)], 128)  # Young and Tian 2019

Symbolic = Any
Weights = dict[str, list[np.ndarray]]  # by the name of the model


class Models(NamedTuple):
    """observation parts -> encoder -> shared trunk, if any -> each head."""

    encoder: keras.Model
    trunk: keras.Model | None
    heads: dict[str, keras.Model]

    @property
    def by_name(self) -> dict[str, keras.Model]:
        models = [self.encoder, self.trunk, *self.heads.values()]
        return {model.name: model for model in models if model is not None}

    def set_weights(self, weights: Weights) -> None:
        for name, model in self.by_name.items():
            model.set_weights(weights.get(name, []))


class Blueprint(NamedTuple):
    """All that decides an agent's architecture."""

    spec: AgentSpec
    network: Network
    spaces: Spaces
    own_trunk: dict[str, Any] | None = None  # a serialized Keras layer

    def build(self, seed: int, trunk_weights: Sequence[np.ndarray] = ()) -> Models:
        with _seeded(seed):
            encoder = _encoder(self.spaces, self.network)
            trunk = None
            if self.network.shared_trunk:
                inputs = _inputs_like(encoder)
                trunk = keras.Model(inputs, [self._trunk(inputs, trunk_weights)], name="trunk")
            heads = {}
            for name, head in self.spec.heads.items():
                inputs = _inputs_like(trunk or encoder)
                features = inputs[0] if trunk else self._trunk(inputs, trunk_weights)
                heads[name] = keras.Model(inputs, self._head(head, features), name=f"head_{name}")
        return Models(encoder, trunk, heads)

    def _trunk(self, inputs: list[Symbolic], weights: Sequence[np.ndarray]) -> Symbolic:
        if self.own_trunk is not None:
            return _apply_own_trunk(self.own_trunk, inputs, weights)
        features = join([self._cnn(x) if len(x.shape) == 4 else x for x in inputs])
        return self._hidden(features, self.network.hidden)

    def _cnn(self, x: Symbolic) -> Symbolic:
        convolutions, units = NATURE_CNN if min(x.shape[1:3]) >= LARGE_IMAGE_SIDE else SMALL_CNN
        for filters, side, stride in convolutions:
            kernel = [min(side, length) for length in x.shape[1:3]]
            initializers = self._initializers(math.prod(kernel) * x.shape[-1])
            x = layers.Conv2D(filters, kernel, stride, data_format="channels_last", **initializers)(
                x
            )
            x = ops.relu(x)
        return ops.relu(self._dense(flatten(x), units))

    def _head(self, head: Head, features: Symbolic) -> Symbolic:
        def stream(outputs: int) -> Symbolic:
            return self._dense(self._hidden(features, self.network.head_hidden), outputs)

        if head.type != "dueling":
            return stream(1 if head.type == "v" else self.spaces.action_count)
        value, advantage = stream(1), stream(self.spaces.action_count)
        if head.aggregation == "sum":
            return value + advantage
        baseline = ops.max if head.aggregation == "max" else ops.mean
        return value + advantage - baseline(advantage, axis=1, keepdims=True)

    def _hidden(self, x: Symbolic, widths: Sequence[int]) -> Symbolic:
        if self.network.type == "table":
            return x
        for units in widths:
            x = self._dense(x, units)
            if self.network.layer_norm:
                x = layers.LayerNormalization()(x)
            if self.network.activation == "leaky_relu":
                x = layers.LeakyReLU(LEAKY_SLOPE)(x)
            else:
                x = layers.Activation(self.network.activation)(x)
        return x

    def _dense(self, x: Symbolic, units: int) -> Symbolic:
        if x.shape[-1] * units > MAX_PARAMETERS:
            raise InputError(
                f"A layer from {x.shape[-1]:,} inputs to {units:,} units is over the limit of "
                f"{MAX_PARAMETERS:,} weights. Shrink the observation or network.hidden."
            )
        if self.network.type == "table":  # the input is one-hot, so the kernel is the table
            return layers.Dense(units, use_bias=False, kernel_initializer="zeros")(x)
        return layers.Dense(units, **self._initializers(x.shape[-1]))(x)

    def _initializers(self, fan_in: int) -> dict[str, keras.Initializer]:
        if self.network.initializer == "glorot":
            return {}
        limit = fan_in**-0.5
        return {
            name: keras.initializers.RandomUniform(-limit, limit)
            for name in ("kernel_initializer", "bias_initializer")
        }


def flatten(x: Symbolic) -> Symbolic:
    return x if len(x.shape) == 2 else ops.reshape(x, (-1, math.prod(x.shape[1:])))


def join(columns: list[Symbolic]) -> Symbolic:
    return columns[0] if len(columns) == 1 else ops.concatenate(columns, axis=1)


def _encoder(spaces: Spaces, network: Network) -> keras.Model:
    """Observation parts as float features: the vector first, then each image, channels last."""
    inputs = {
        name: keras.Input(shape, dtype=dtype, name=name)
        for name, (shape, dtype) in spaces.parts.items()
        if name != MASK
    }
    outputs = [_encode_vector(inputs[VECTOR], spaces, network)] if VECTOR in inputs else []
    outputs += [_encode_image(inputs[leaf.name], leaf) for leaf in spaces.of_kind("image")]
    return keras.Model(inputs, outputs, name="encoder")


def _encode_vector(vector: Symbolic, spaces: Spaces, network: Network) -> Symbolic:
    columns = []
    offset = sum(leaf.size for leaf in spaces.of_kind("continuous"))
    if offset:
        continuous = vector[:, :offset]
        if network.standardize:
            # Only ever called in inference mode. The agent keeps its statistics.
            scaler = layers.BatchNormalization(center=False, scale=False, epsilon=1e-12)
            continuous = ops.clip(scaler(continuous), -STANDARD_LIMIT, STANDARD_LIMIT)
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
    image = ops.transpose(image, (0, *(axis + 1 for axis in leaf.axes)))
    image = ops.reshape(image, (-1, height, width, math.prod(channels)))
    return ops.cast(image, "float32") * leaf.scale


def _inputs_like(model: keras.Model) -> list[Symbolic]:
    return [keras.Input(output.shape[1:]) for output in model.outputs]


def _apply_own_trunk(
    config: dict[str, Any], inputs: list[Symbolic], weights: Sequence[np.ndarray]
) -> Symbolic:
    try:
        trunk = keras.saving.deserialize_keras_object(config)
        features = trunk(inputs[0] if len(inputs) == 1 else inputs)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The trunk cannot be built on inputs of shape {[x.shape for x in inputs]}. It must "
            "fit them, hold no Lambda layer, and have its custom layers registered with "
            f"keras.saving.register_keras_serializable. Keras says: {str(error)[:300]}"
        ) from error
    if weights:
        trunk.set_weights(weights)
    return flatten(features)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras seeds initializers and dropout from Python's `random`: lend it, then put it back."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
