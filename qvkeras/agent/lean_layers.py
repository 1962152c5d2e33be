"""Dense and LayerNormalization for training: Keras's maths, in forms that XLA runs faster.

On a CPU, XLA has a quick kernel for a plain matrix product, and slow ones for a sum along an axis
and for a product whose left side is transposed. These layers use only the first kind.
"""

from collections.abc import Callable

import tensorflow as tf
from keras import layers

MAX_UNROLLED = 8  # a product over so few terms is cheaper written out than as a call

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]


class Dense(layers.Dense):
    """With a bias and no activation, on inputs of shape [batch, features]."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _affine(inputs, *map(tf.convert_to_tensor, (self.kernel, self.bias)))


class LayerNormalization(layers.LayerNormalization):
    """Over the features of inputs of shape [batch, features]."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _normalize(inputs, *map(tf.convert_to_tensor, (self.gamma, self.beta, self.epsilon)))


@tf.custom_gradient
def _affine(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> WithGradient:
    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # The row of ones yields the bias's gradient, and keeps XLA from folding the transpose in.
        both = tf.concat([tf.transpose(x), tf.ones((1, x.shape[0]))], axis=0) @ dy
        return _product(dy, kernel, transpose_b=True), both[:-1], both[-1]

    return _product(x, kernel) + bias, gradients


@tf.custom_gradient
def _normalize(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: tf.Tensor) -> WithGradient:
    centred = x - _row_means(x)
    scale = tf.math.rsqrt(_row_means(centred * centred) + epsilon)
    normal = centred * scale

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        d_normal = dy * gamma
        dx = scale * (d_normal - _row_means(d_normal) - normal * _row_means(d_normal * normal))
        return dx, _column_sums(dy * normal), _column_sums(dy), None

    return normal * gamma + beta, gradients


def _product(a: tf.Tensor, b: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    if (terms := a.shape[1]) > MAX_UNROLLED:
        return tf.matmul(a, b, transpose_b=transpose_b)
    rows = tf.split(tf.transpose(b) if transpose_b else b, terms)
    return tf.add_n(list(map(tf.multiply, tf.split(a, terms, axis=1), rows)))


def _row_means(x: tf.Tensor) -> tf.Tensor:
    return x @ tf.fill((x.shape[1], 1), 1 / x.shape[1])


def _column_sums(x: tf.Tensor) -> tf.Tensor:
    return (tf.ones((1, x.shape[0])) @ x)[0]
