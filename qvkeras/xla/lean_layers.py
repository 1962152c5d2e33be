"""Layers for training: Keras's maths, with gradients, in the forms that a CPU runs fastest.

Each takes the place of the stock layer of its name, in a user's own trunk too, and leaves to that
layer whatever it has no faster form for.
"""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from qvkeras.xla import kernels

MAX_PATCHED_SIDE = 16  # up to here, a convolution is fastest as a product of its patches


class Dense(layers.Dense):
    def call(self, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
        if inputs.shape.rank != 2 or not self.use_bias:
            return super().call(inputs)
        return self.activation(kernels.affine(inputs, *_tensors(self.kernel, self.bias)))


class Conv2D(layers.Conv2D):
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        form = self.padding, self.data_format, self.dilation_rate, self.groups, self.use_bias
        if form != ("valid", "channels_last", (1, 1), 1, True):
            return super().call(inputs)
        is_small = max(inputs.shape[1:3]) <= MAX_PATCHED_SIDE and inputs.shape[3] < 32
        convolve = kernels.convolve_patches if is_small else kernels.convolve
        with_gradient = tf.custom_gradient(lambda *tensors: convolve(self.strides, *tensors))
        return self.activation(with_gradient(inputs, *_tensors(self.kernel, self.bias)))


class LayerNormalization(layers.LayerNormalization):
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        is_plain = self.center and self.scale and not self.rms_scaling
        if not is_plain or self.axis not in ([-1], [inputs.shape.rank - 1]):
            return super().call(inputs)
        rows = tf.cast(tf.reshape(inputs, (-1, inputs.shape[-1])), tf.float32)
        normal = kernels.normalize(rows, *_tensors(self.gamma, self.beta, self.epsilon))
        return tf.cast(tf.reshape(normal, (-1, *inputs.shape[1:])), self.compute_dtype)


class Permute(layers.Permute):
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if (tuple(self.dims), inputs.shape[1], inputs.dtype) != ((2, 3, 1), 4, tf.uint8):
            return super().call(inputs)
        return kernels.interleave_four(inputs)


_LEAN = {kind.__base__: kind for kind in (Dense, Conv2D, LayerNormalization, Permute)}


def make_lean(built: Iterable[keras.Layer]) -> None:
    """The layers keep their weights and their places in a model. Only `call` changes."""
    for layer in built:
        layer.__class__ = _LEAN.get(type(layer), type(layer))


def _tensors(*values: Any) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(value) for value in values]
