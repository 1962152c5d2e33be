"""Layers for training: Keras's maths, with gradients, in the forms that a CPU runs fastest.

XLA has a quick kernel for a plain matrix product, and slow ones for a sum along an axis and for a
product whose left side is transposed. So the dense layers use only the first kind.
"""

from collections.abc import Callable

import tensorflow as tf
from keras import layers

MAX_UNROLLED = 8  # a product over so few terms is cheaper written out than as a call
LARGE_KERNEL = 1_000_000  # weights

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]


class Dense(layers.Dense):
    """With a bias and no activation, on inputs of shape [batch, features]."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _affine(inputs, *map(tf.convert_to_tensor, (self.kernel, self.bias)))


class FirstConv2D(layers.Conv2D):
    """On pixels, which need no gradient. With a bias, channels last, no padding or activation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        convolve = tf.custom_gradient(lambda *tensors: _convolve([1, *self.strides, 1], *tensors))
        return convolve(inputs, *map(tf.convert_to_tensor, (self.kernel, self.bias)))


class LayerNormalization(layers.LayerNormalization):
    """Over the features of inputs of shape [batch, features]."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _normalize(inputs, *map(tf.convert_to_tensor, (self.gamma, self.beta, self.epsilon)))


@tf.custom_gradient
def _affine(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> WithGradient:
    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # The row of ones yields the bias's gradient, and keeps XLA from folding the transpose in.
        both = tf.concat([tf.transpose(x), tf.ones((1, tf.shape(x)[0]))], axis=0) @ dy
        if kernel.shape.num_elements() < LARGE_KERNEL:
            dx = _product(dy, tf.transpose(kernel))
        else:  # transpose the batch, which is far smaller
            dx = tf.transpose(kernel @ tf.transpose(dy))
        return dx, both[:-1], both[-1]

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


def _convolve(strides: list[int], x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> WithGradient:
    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
        def of_kernel(rows: slice) -> tf.Tensor:
            return tf.compat.v1.nn.conv2d_backprop_filter(
                x[rows], kernel.shape, dy[rows], strides, "VALID"
            )

        # This comes last, with nothing to run beside it. In halves, it keeps two cores busy.
        half = x.shape[0] // 2
        parts = [slice(half), slice(half, None)] if half else [slice(None)]
        return None, tf.add_n(list(map(of_kernel, parts))), tf.reduce_sum(dy, axis=(0, 1, 2))

    return tf.nn.bias_add(tf.nn.conv2d(x, kernel, strides, "VALID"), bias), gradients


def _product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    if (terms := a.shape[1]) > MAX_UNROLLED:
        return a @ b
    return tf.add_n(list(map(tf.multiply, tf.split(a, terms, axis=1), tf.split(b, terms))))


def _row_means(x: tf.Tensor) -> tf.Tensor:
    return x @ tf.fill((x.shape[1], 1), 1 / x.shape[1])


def _column_sums(x: tf.Tensor) -> tf.Tensor:
    return (tf.ones((1, tf.shape(x)[0])) @ x)[0]
