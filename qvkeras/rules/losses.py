"""The losses, each of the error: the target less the prediction."""

from collections.abc import Callable

import tensorflow as tf


def squared(error: tf.Tensor) -> tf.Tensor:
    return tf.square(error)


def half_squared(error: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.square(error)


def huber(error: tf.Tensor, kappa: float = 1.0) -> tf.Tensor:
    """Half squared up to `kappa`, and straight beyond it."""
    size = tf.abs(error)
    return tf.where(size < kappa, 0.5 * tf.square(error), kappa * (size - 0.5 * kappa))


LOSSES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    loss.__name__: loss for loss in (squared, half_squared, huber)
}
