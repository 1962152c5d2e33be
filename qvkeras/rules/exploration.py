"""The exploration policies, π(·|s) for a batch of states, and drawing actions from them."""

import tensorflow as tf

from qvkeras.rules.values import ActionValues

NOTHING_HELD = -1
NEVER_HELD = -2  # for the rest of the episode


def epsilon_greedy(values: ActionValues, epsilon: tf.Tensor) -> tf.Tensor:
    return (1 - epsilon) * _evenly(values.is_best()) + epsilon * _evenly(values.legal)


def boltzmann(values: ActionValues, temperature: tf.Tensor) -> tf.Tensor:
    return values.softmax(temperature)


POLICIES = {policy.__name__: policy for policy in (epsilon_greedy, boltzmann)}


def draw_and_hold(
    values: ActionValues,
    epsilon: tf.Tensor,
    repeat: float,
    held: tf.Tensor,
    is_first: tf.Tensor,
    uniform: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Epsilon-greedy actions, where a random one is held for another step with chance `repeat`.

    Single random steps cancel out in tasks with momentum. Stretches start rarely enough that
    epsilon stays their share of steps. Also returns the action now held, or `NOTHING_HELD`.
    """
    holds = held != NEVER_HELD
    again = repeat * values.one_hot(held) * tf.cast(values.legal, tf.float32)
    free = 1 - tf.reduce_sum(again, axis=1, keepdims=True)
    rarer = epsilon * (1 - repeat) / (1 - epsilon * repeat)
    start = tf.where((is_first | ~holds)[:, None], epsilon, rarer)
    greedy = free * (1 - start) * _evenly(values.is_best())
    exploring = again + free * start * _evenly(values.legal)
    index, count = draw(tf.concat([greedy, exploring], axis=1), uniform)[0], values.q.shape[1]
    return index % count, tf.where(holds, tf.maximum(index - count, NOTHING_HELD), NEVER_HELD)


def open_episode(
    held: tf.Tensor, is_first: tf.Tensor, share: tf.Tensor, uniform: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Decide whether a new episode is among the `share` that hold actions.

    Returns `held`, and what is left of the random number.
    """
    plain, rest = draw(tf.stack([share, 1 - share]), uniform)
    return tf.where(is_first, tf.where(plain > 0, NEVER_HELD, NOTHING_HELD), held), rest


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
