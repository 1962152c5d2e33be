"""Action values under a mask, and the exploration policies over them."""

import tensorflow as tf

from qvkeras.spec.settings import Exploration

NOTHING_HELD = -1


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

    def is_best(self) -> tf.Tensor:
        return self.masked >= self.max()[:, None]

    def at(self, action: tf.Tensor) -> tf.Tensor:
        # Indexing by a run-time action inside an XLA loop can hang the process.
        return self.expectation(self.one_hot(action))

    def expectation(self, probabilities: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.q * probabilities, axis=1)

    def one_hot(self, action: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(action, self.q.shape[1])


def probabilities(settings: Exploration, level: tf.Tensor, values: ActionValues) -> tf.Tensor:
    """π(·|s) for a batch. `level` is epsilon or the temperature."""
    if settings.type == "boltzmann":
        return tf.nn.softmax((values.masked - values.max()[:, None]) / level)
    return (1 - level) * _evenly(values.is_best()) + level * _evenly(values.legal)


def choose(
    settings: Exploration,
    level: tf.Tensor,
    values: ActionValues,
    held: tf.Tensor,
    uniform: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """An action for each state of a batch, and the action now held, or `NOTHING_HELD`.

    With `repeat`, a random action is held for a stretch of steps. Single random steps cancel out
    in tasks with momentum. Stretches start rarely enough that epsilon stays their share of steps.
    """
    if settings.type == "boltzmann" or not settings.repeat:
        return draw(probabilities(settings, level, values), uniform)[0], held
    again = settings.repeat * values.one_hot(held) * tf.cast(values.legal, tf.float32)
    free = 1 - tf.reduce_sum(again, axis=1, keepdims=True)
    start = level * (1 - settings.repeat) / (1 - level * settings.repeat)
    greedy = free * (1 - start) * _evenly(values.is_best())
    exploring = again + free * start * _evenly(values.legal)
    index, count = draw(tf.concat([greedy, exploring], axis=1), uniform)[0], values.q.shape[1]
    return index % count, tf.maximum(index - count, NOTHING_HELD)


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
