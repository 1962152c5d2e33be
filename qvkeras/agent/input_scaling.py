"""The running statistics by which the encoder scales its inputs."""

from typing import Any

import keras
import tensorflow as tf

from qvkeras.envs.spaces import MASK, VECTOR, Observation, Spaces
from qvkeras.networks.encoder import SCALER_PREFIX, as_changes


class Encoder:
    """The encoder model, with a pair of statistics for each part that it scales.

    The vector has its mean and variance, and an image each channel's lowest and highest value.
    They are float64, or a mean would stop moving after some millions of steps.
    """

    def __init__(self, model: keras.Model, spaces: Spaces) -> None:
        self.model, self._spaces = model, spaces
        self.head_start = 0  # loaded statistics count as this many observations
        self._pixel_axes = {leaf.name: leaf.axes[:2] for leaf in spaces.of_kind("image")}
        self.variables = {
            layer.name.removeprefix(SCALER_PREFIX): tf.Variable(
                tf.zeros((2, *layer.weights[0].shape), tf.float64)
            )
            for layer in model.layers
            if layer.weights
        }

    def __call__(self, observation: Observation) -> Any:
        parts = {name: part for name, part in observation.items() if name != MASK}
        return self.model.stateless_call([], self.weights(), parts)[0]

    def weights(self) -> list[tf.Tensor]:
        """The model's: for each part, what is subtracted and the square of what divides."""
        weights = []
        for part, pair in self.variables.items():
            centre, second = tf.unstack(pair)
            square = tf.cast(second if part == VECTOR else (second - centre) ** 2, tf.float32)
            # A constant input is only centred.
            weights += [tf.cast(centre, tf.float32), tf.where(square > 0, square, 1.0)]
        return weights

    def load(self, model: keras.Model) -> None:
        """The reverse of `weights`."""
        weights = (tf.cast(weight, tf.float64) for weight in model.get_weights())
        for part, pair in self.variables.items():
            centre, square = next(weights), next(weights)
            pair.assign([centre, square if part == VECTOR else centre + tf.sqrt(square)])

    def watch(self, observation: Observation, count: tf.Tensor) -> None:
        """Add the `count`-th observation."""
        count += self.head_start
        for part, pair in self.variables.items():
            if part == VECTOR:
                values = as_changes(observation[part][None, : pair.shape[1]], self._spaces)[0]
                pair.assign(_moments(pair, values, count))
            else:
                pair.assign(_range(pair, observation[part], self._pixel_axes[part], count))

    def move_toward(self, online: "Encoder", tau: tf.Tensor | None) -> None:
        for part, own in self.variables.items():
            other = online.variables[part]
            own.assign(other if tau is None else own + tf.cast(tau, tf.float64) * (other - own))


def _moments(pair: tf.Variable, values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Welford's method."""
    mean, variance = tf.unstack(pair)
    gap, rate = tf.cast(values, tf.float64) - mean, 1 / tf.cast(count, tf.float64)
    return tf.stack([mean + rate * gap, (1 - rate) * (variance + rate * gap * gap)])


def _range(
    pair: tf.Variable, image: tf.Tensor, axes: tuple[int, ...], count: tf.Tensor
) -> tf.Tensor:
    ends = [tf.reshape(end(image, axes), [-1]) for end in (tf.reduce_min, tf.reduce_max)]
    own = tf.cast(tf.stack(ends), tf.float64)
    joint = tf.stack([tf.minimum(pair[0], own[0]), tf.maximum(pair[1], own[1])])
    return tf.where(count == 1, own, joint)
