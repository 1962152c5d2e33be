"""The one return, over trajectories of shape [batch, time]:

    G = r + d ((1 − c) B(s') + c G')

d is the discount, B the rule's bootstrap, and c the trace: how far the next step's return G'
stands in for B. One-step, n-step and λ-returns and Watkins's cut are choices of c.

Written out, G is a mixture of the n-step targets R + D B for n = 1, 2, and so on. In that form,
a rule that is written for one step serves for all of them.

That needs G' to be a sample of B, which it is not for a soft maximum or a reshaped reward. Such a
rule's return carries back only the error of the next step, which is 0 at the rule's fixed point:

    G = target + d c (G' − Q(s', a'))
"""

from typing import NamedTuple

import tensorflow as tf


class Mixture(NamedTuple):
    """For each step at which a return may stop: G = Σ weight (reward + discount B)."""

    weight: tf.Tensor
    reward: tf.Tensor  # R, the discounted sum of the rewards until there
    discount: tf.Tensor  # D, the product of their discounts


def traces(ended: tf.Tensor, cut: tf.Tensor, trace_lambda: float) -> tf.Tensor:
    """c of each step. It is 0 where the episode or the trajectory ends, or the next is `cut`."""
    goes_on = tf.pad(~cut[:, 1:], [(0, 0), (0, 1)])
    return tf.where(goes_on & ~ended, trace_lambda, 0.0)


def mixture(rewards: tf.Tensor, discounts: tf.Tensor, traces: tf.Tensor) -> Mixture:
    reached = tf.math.cumprod(traces, axis=1, exclusive=True)
    discount_before = tf.math.cumprod(discounts, axis=1, exclusive=True)
    return Mixture(
        weight=reached * (1 - traces),
        reward=tf.cumsum(discount_before * rewards, axis=1),
        discount=discount_before * discounts,
    )


def from_errors(
    targets: tf.Tensor, values: tf.Tensor, discounts: tf.Tensor, traces: tf.Tensor
) -> tf.Tensor:
    """The second form, from each step's one-step target and the value that it is meant for."""
    carried = tf.math.cumprod(discounts * traces, axis=1, exclusive=True)
    return targets[:, 0] + tf.reduce_sum((carried * (targets - values))[:, 1:], axis=1)
