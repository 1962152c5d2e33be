"""Action values under a mask."""

import tensorflow as tf


class ActionValues:
    """Q(s, ·) for a batch of states. Illegal actions never win."""

    def __init__(self, q: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        self.q = q
        self.legal = tf.ones_like(q, tf.bool)
        if mask is not None:
            # An episode's last state may forbid everything. It has no weight, but 0 × -inf is NaN.
            self.legal = (mask != 0) | tf.reduce_all(mask == 0, axis=1, keepdims=True)
        self.masked = q if mask is None else tf.where(self.legal, q, float("-inf"))

    def max(self) -> tf.Tensor:
        return tf.reduce_max(self.masked, axis=1)

    def argmax(self) -> tf.Tensor:
        return tf.argmax(self.masked, axis=1, output_type=tf.int32)

    def is_best(self) -> tf.Tensor:
        return self.masked >= self.max()[:, None]

    def at(self, action: tf.Tensor) -> tf.Tensor:
        # Indexing by a run-time action inside an XLA loop can hang the process.
        return self.expectation(self.one_hot(action))

    def expectation(self, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.q * probabilities, axis=1)

    def one_hot(self, action: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(action, self.q.shape[1])
