"""What a rule computes with: action values under a mask, as numbers or as distributions."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf


class Distribution:
    """A batch of random returns, each of which takes its `atoms` with their `probabilities`.

    It is shifted and scaled as a number is, so a rule need not know which of the two it has.
    """

    def __init__(self, atoms: tf.Tensor, probabilities: tf.Tensor) -> None:
        self.atoms, self.probabilities = atoms, probabilities  # [batch, atoms]

    def mean(self) -> tf.Tensor:
        return tf.reduce_sum(self.atoms * self.probabilities, axis=-1)

    def __add__(self, shift: tf.Tensor | float) -> "Distribution":
        return Distribution(self.atoms + _column(shift), self.probabilities)

    def __sub__(self, shift: tf.Tensor | float) -> "Distribution":
        return Distribution(self.atoms - _column(shift), self.probabilities)

    def __mul__(self, factor: tf.Tensor | float) -> "Distribution":
        return Distribution(self.atoms * _column(factor), self.probabilities)

    __radd__, __rmul__ = __add__, __mul__


Value: TypeAlias = tf.Tensor | Distribution  # one for each row of a batch


def mean_of(value: Value) -> tf.Tensor:
    return value.mean() if isinstance(value, Distribution) else value


def mix(weights: Sequence[tf.Tensor], values: Sequence[Value]) -> Value:
    """The mixture of all the values. Each weight is [batch, n], and its value is as long, flat."""
    pairs = list(zip(weights, values, strict=True))
    if not isinstance(values[0], Distribution):
        return sum(tf.reduce_sum(w * tf.reshape(value, w.shape), axis=1) for w, value in pairs)
    rows = (weights[0].shape[0], -1)
    atoms = [tf.reshape(value.atoms, rows) for _, value in pairs]
    shares = [tf.reshape(_column(w) * value.probabilities, rows) for w, value in pairs]
    return Distribution(tf.concat(atoms, axis=1), tf.concat(shares, axis=1))


class ActionValues:
    """Q(s, ·) for a batch of states. Illegal actions never win."""

    def __init__(self, q: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        self.q = q
        self.legal = tf.ones_like(q, tf.bool)
        if mask is not None:
            # An episode's last state may forbid everything. It has no weight, but 0 × -inf is NaN.
            self.legal = (mask != 0) | tf.reduce_all(mask == 0, axis=1, keepdims=True)
        self.masked = q if mask is None else tf.where(self.legal, q, float("-inf"))

    def max(self) -> Value:
        return tf.reduce_max(self.masked, axis=1)

    def argmax(self) -> tf.Tensor:
        return tf.argmax(self.masked, axis=1, output_type=tf.int32)

    def is_best(self) -> tf.Tensor:
        return self._below_best() >= 0

    def at(self, action: tf.Tensor) -> Value:
        return at_action(self.q, action)

    def expectation(self, probabilities: tf.Tensor) -> Value:
        return tf.reduce_sum(self.q * probabilities, axis=1)

    def softmax(self, temperature: tf.Tensor | float) -> tf.Tensor:
        return tf.nn.softmax(self._below_best() / temperature)

    def log_softmax(self, temperature: tf.Tensor | float) -> tf.Tensor:
        """0 for an illegal action, so that its product with `softmax` is defined."""
        return tf.where(self.legal, tf.nn.log_softmax(self._below_best() / temperature), 0.0)

    def soft_advantage(self, action: tf.Tensor, temperature: float, floor: float) -> tf.Tensor:
        """τ log π(a|s) under `softmax`, but no less than `floor`."""
        return tf.maximum(temperature * at_action(self.log_softmax(temperature), action), floor)

    def entropy(self, temperature: tf.Tensor | float) -> tf.Tensor:
        """Of `softmax`."""
        return -tf.reduce_sum(self.softmax(temperature) * self.log_softmax(temperature), axis=1)

    def log_count(self) -> tf.Tensor:
        """The logarithm of the number of legal actions: the most entropy there can be."""
        return tf.math.log(tf.reduce_sum(tf.cast(self.legal, tf.float32), axis=1))

    def one_hot(self, action: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(action, self.q.shape[1])

    def _below_best(self) -> tf.Tensor:
        return self.masked - tf.reduce_max(self.masked, axis=1, keepdims=True)


class ActionDistributions(ActionValues):
    """A distribution for each action, from [batch, actions, atoms]. Their means rank them."""

    def __init__(self, each: Distribution, mask: tf.Tensor | None = None) -> None:
        super().__init__(each.mean(), mask)
        self._atoms, self._probabilities = each.atoms, each.probabilities

    def max(self) -> Value:
        return self.at(self.argmax())

    def at(self, action: tf.Tensor) -> Value:
        return Distribution(at_action(self._atoms, action), at_action(self._probabilities, action))

    def expectation(self, probabilities: tf.Tensor) -> Value:
        rows = (-1, self._atoms.shape[2])
        each = Distribution(tf.reshape(self._atoms, rows), tf.reshape(self._probabilities, rows))
        return mix([probabilities], [each])


def at_action(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """From [batch, actions] or [batch, actions, atoms], the entries of each row's action."""
    # Indexing by a run-time action inside an XLA loop can hang the process.
    chosen = tf.one_hot(action, values.shape[1])
    return tf.reduce_sum(values * (chosen if values.shape.rank == 2 else chosen[..., None]), axis=1)


def _column(numbers: tf.Tensor | float) -> tf.Tensor:
    if isinstance(numbers, Distribution):
        raise TypeError(
            "two distributions cannot be added or multiplied. Blend the actions' chances, "
            "and call `expectation` once."
        )
    return tf.reshape(tf.cast(numbers, tf.float32), (-1, 1))
