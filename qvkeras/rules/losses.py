"""The losses, each of the error: the target less the prediction."""

import tensorflow as tf


def squared(error: tf.Tensor) -> tf.Tensor:
    return tf.square(error)


def half_squared(error: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.square(error)


def huber(error: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(error) < 1, 0.5 * tf.square(error), tf.abs(error) - 0.5)


LOSSES = {loss.__name__: loss for loss in (squared, half_squared, huber)}
