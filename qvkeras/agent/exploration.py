"""Action values under a mask, and the exploration policies over them."""

import tensorflow as tf

from qvkeras.spec.settings import Exploration


class ActionValues:
    """Q(s, ·) for a batch of states. Illegal actions never win."""

    def __init__(self, q: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        self.q = q
        self.legal = tf.ones_like(q, tf.bool)
        if mask is not None:
            # A terminal state may forbid everything. Its discount is 0, but 0 × -inf is NaN.
            self.legal = (mask != 0) | tf.reduce_all(mask == 0, axis=1, keepdims=True)
        self.masked = q if mask is None else tf.where(self.legal, q, float("-inf"))

    def max(self) -> tf.Tensor:
        return tf.reduce_max(self.masked, axis=1)

    def argmax(self) -> tf.Tensor:
        return tf.argmax(self.masked, axis=1, output_type=tf.int32)

    def at(self, action: tf.Tensor) -> tf.Tensor:
        # Indexing by a run-time action inside an XLA loop can hang the process.
        return self.expectation(self.one_hot(action))

    def expectation(self, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.q * probabilities, axis=1)

    def one_hot(self, action: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(action, self.q.shape[1])


def probabilities(
    settings: Exploration, level: tf.Tensor, values: ActionValues, previous_action: tf.Tensor
) -> tf.Tensor:
    """π(·|s) for a batch. `level` is epsilon or the temperature."""
    if settings.type == "boltzmann":
        return tf.nn.softmax((values.masked - values.max()[:, None]) / level)
    greedy = _evenly(values.masked >= values.max()[:, None])
    exploring = _evenly(values.legal)
    if settings.repeat:
        again = settings.repeat * values.one_hot(previous_action) * tf.cast(values.legal, "float32")
        exploring = again + (1 - tf.reduce_sum(again, axis=1, keepdims=True)) * exploring
    return (1 - level) * greedy + level * exploring


def draw(weights: tf.Tensor, uniform: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Pick along the last axis in proportion to `weights`, by a float64 number in [0, 1).

    Also returns where in the chosen entry the number fell, as a new number in [0, 1).
    """
    weights = tf.cast(weights, tf.float64)
    starts = tf.cumsum(weights, axis=-1, exclusive=True)
    point = uniform[..., None] * tf.reduce_sum(weights, axis=-1, keepdims=True)
    # The last entry with weight that starts at or before the point: safe under any rounding.
    indices = tf.range(weights.shape[-1])
    choice = tf.reduce_max(tf.where((starts <= point) & (weights > 0), indices, 0), axis=-1)
    within = tf.where(
        indices == choice[..., None], (point - starts) / weights, tf.zeros_like(starts)
    )
    return choice, tf.reduce_sum(within, axis=-1)


def _evenly(among: tf.Tensor) -> tf.Tensor:
    chosen = tf.cast(among, tf.float32)
    return chosen / tf.reduce_sum(chosen, axis=1, keepdims=True)
