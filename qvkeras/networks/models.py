"""The Keras model factory.

Everything is a stock Keras layer or op, so a saved model opens without qvkeras. Only the models
for training, which are never saved, differ: they have lean layers, penalties and a precision.
"""

import math
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from qvkeras.envs.spaces import LARGE_IMAGE_SIDE, Spaces
from qvkeras.errors import InputError
from qvkeras.networks.encoder import Symbolic, encoder_model, flatten, join
from qvkeras.networks.layers import layers_of
from qvkeras.networks.weights import Weights
from qvkeras.spec.agent import AgentSpec, Head
from qvkeras.spec.network import MAX_PARAMETERS, Network
from qvkeras.xla.lean_layers import make_lean

LEAKY_SLOPE = 0.01
# (filters, kernel, stride) for each convolution, then the width of the Dense layer.
NATURE_CNN = ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512)  # Mnih et al. 2015
SMALL_CNN = ([(16, 3, 1)], 128)  # Young and Tian 2019


class Models(NamedTuple):
    """observation parts -> encoder -> shared trunk, if any -> each head -> units, if any."""

    encoder: keras.Model
    trunk: keras.Model | None
    heads: dict[str, keras.Model]
    units: keras.Model | None  # from scaled values to the user's, in a column

    @property
    def by_name(self) -> dict[str, keras.Model]:
        models = [self.encoder, self.trunk, *self.heads.values(), self.units]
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
    scale_values: bool = False

    def build(
        self, seed: int, trunk_weights: Sequence[np.ndarray] = (), *, for_training: bool = False
    ) -> Models:
        models = _Builder(self, seed, trunk_weights, for_training).build()
        if for_training:
            for model in (models.encoder, models.trunk, *models.heads.values()):
                make_lean(layers_of(model) if model else [])
        return models


class _Builder:
    def __init__(
        self,
        blueprint: Blueprint,
        seed: int,
        trunk_weights: Sequence[np.ndarray],
        for_training: bool,
    ) -> None:
        self.spec, self.network, self.spaces, self.own_trunk, self._scale_values = blueprint
        self._trunk_weights = trunk_weights
        self._for_training = for_training
        self._is_mixed = for_training and self.network.precision == "bfloat16"
        # Left alone, Keras would seed each layer from Python's global generator.
        self._seeds = random.Random(seed)

    def build(self) -> Models:
        image_dtype = "bfloat16" if self._is_mixed else "float32"
        encoder, trunk, heads = encoder_model(self.spaces, self.network, image_dtype), None, {}
        if self.network.shared_trunk:
            inputs = _inputs_like(encoder)
            trunk = keras.Model(inputs, [self._trunk(inputs)], name="trunk")
        for name, head in self.spec.heads.items():
            inputs = _inputs_like(trunk or encoder)
            features = inputs[0] if trunk else self._trunk(inputs)
            heads[name] = keras.Model(inputs, self._head(head, features), name=f"head_{name}")
        is_scaled = self._scale_values or self.spec.value_range
        return Models(encoder, trunk, heads, _units_model() if is_scaled else None)

    def _trunk(self, inputs: list[Symbolic]) -> Symbolic:
        if self.own_trunk is not None:
            features = _apply_own_trunk(self._seeded(self.own_trunk), inputs, self._trunk_weights)
        else:
            features = join([self._cnn(x) if len(x.shape) == 4 else x for x in inputs])
            features = self._hidden(features, self.network.hidden)
        if self._is_mixed and self.network.type != "table":
            for layer in layers_of(keras.Model(inputs, features)):
                layer.dtype_policy = "mixed_bfloat16"
        return features

    def _cnn(self, x: Symbolic) -> Symbolic:
        convolutions, units = NATURE_CNN if min(x.shape[1:3]) >= LARGE_IMAGE_SIDE else SMALL_CNN
        for filters, side, stride in self.network.conv or convolutions:
            kernel = [min(side, length) for length in x.shape[1:3]]
            options = self._initializers(math.prod(kernel) * x.shape[-1], filters)
            convolution = layers.Conv2D(
                filters, kernel, stride, data_format="channels_last", **options
            )
            x = self._activated(convolution(x), self.network.conv_norm, "relu")
        if self.network.conv:
            return flatten(x)
        return self._activated(self._dense(flatten(x), units), self.network.conv_norm, "relu")

    def _head(self, head: Head, features: Symbolic) -> Symbolic:
        """[batch, actions], where V has one action, and a distribution adds an axis of atoms."""

        def stream(actions: int) -> Symbolic:
            hidden = self._hidden(features, self.network.head_hidden)
            if head.distribution:
                atoms = head.distribution.atoms
                return ops.reshape(self._dense(hidden, actions * atoms), (-1, actions, atoms))
            values = self._dense(hidden, actions)
            if head.penalty and self._for_training:  # RDQ (Daley et al. 2025)
                return layers.ActivityRegularization(l2=head.penalty / 2)(values)
            return values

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
            x = self._activated(x, self.network.layer_norm, self.network.activation)
        return x

    def _activated(self, x: Symbolic, normalize: bool, activation: str) -> Symbolic:
        if normalize:
            x = layers.LayerNormalization()(x)
        if activation == "leaky_relu":
            return layers.LeakyReLU(LEAKY_SLOPE)(x)
        return layers.Activation(activation)(x)

    def _dense(self, x: Symbolic, units: int) -> Symbolic:
        options = self._initializers(x.shape[-1], units)
        if self.network.type == "table":  # the input is one-hot, so the kernel is the table
            return layers.Dense(units, use_bias=False, kernel_initializer="zeros")(x)
        return layers.Dense(units, **options)(x)

    def _initializers(self, fan_in: int, units: int) -> dict[str, keras.Initializer]:
        if fan_in * units > MAX_PARAMETERS:
            raise InputError(
                f"A layer from {fan_in:,} inputs to {units:,} units is over the limit of "
                f"{MAX_PARAMETERS:,} weights. Shrink the observation, network.conv or "
                "network.hidden."
            )
        if self.network.initializer == "glorot":
            return {"kernel_initializer": keras.initializers.GlorotUniform(self._next_seed())}
        limit = fan_in**-0.5
        return {
            name: keras.initializers.RandomUniform(-limit, limit, self._next_seed())
            for name in ("kernel_initializer", "bias_initializer")
        }

    def _seeded(self, config: Any) -> Any:
        """A Keras config with a seed for each initializer and dropout layer that had none."""
        if isinstance(config, list):
            return [self._seeded(item) for item in config]
        if not isinstance(config, dict):
            return config
        return {
            key: self._next_seed() if (key, value) == ("seed", None) else self._seeded(value)
            for key, value in config.items()
        }

    def _next_seed(self) -> int:
        return self._seeds.randint(1, 10**9)


def _units_model() -> keras.Model:
    """The kernel is the scale, and the bias the shift."""
    column = keras.Input((1,))
    return keras.Model(column, layers.Dense(1, kernel_initializer="ones")(column), name="units")


def _inputs_like(model: keras.Model) -> list[Symbolic]:
    return [keras.Input(output.shape[1:], dtype=output.dtype) for output in model.outputs]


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
