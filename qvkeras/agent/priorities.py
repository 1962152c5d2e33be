"""Sampling in proportion to priority (Schaul et al. 2016), in time logarithmic in the capacity."""

import math

import tensorflow as tf

from qvkeras.agent.exploration import draw
from qvkeras.agent.storage import scatter

FAN_OUT = 16
FLOOR = 1e-6  # keeps every transition reachable


class Priorities:
    """A sum tree. Row r of a level holds the children of entry r of the level above."""

    def __init__(self, capacity: int, alpha: float) -> None:
        self._alpha = alpha
        self._levels: list[tf.Variable] = []  # leaves first
        while not self._levels or capacity > 1:
            capacity = math.ceil(capacity / FAN_OUT)
            self._levels.append(tf.Variable(tf.zeros((capacity, FAN_OUT))))
        self._highest = tf.Variable(1.0)

    @property
    def variables(self) -> dict[str, tf.Variable]:
        levels = {f"level_{index}": level for index, level in enumerate(self._levels)}
        return levels | {"highest": self._highest}

    def admit(self, slot: tf.Tensor) -> None:
        """A new transition gets the highest priority yet, so that it is soon seen."""
        self._set(slot[None], self._highest[None])

    def update(self, slots: tf.Tensor, errors: tf.Tensor) -> None:
        priorities = (tf.abs(errors) + FLOOR) ** self._alpha
        self._highest.assign(tf.maximum(self._highest, tf.reduce_max(priorities)))
        self._set(slots, priorities)

    def sample(self, uniforms: tf.Tensor) -> tf.Tensor:
        slots = tf.zeros_like(uniforms, tf.int64)
        for level in reversed(self._levels):
            child, uniforms = draw(tf.gather(level, slots), uniforms)
            slots = slots * FAN_OUT + tf.cast(child, tf.int64)
        return slots

    def importance(self, slots: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
        """Weights that undo the sampling bias, scaled so that the batch's largest is 1."""
        rows = tf.gather(self._levels[0], slots // FAN_OUT)
        priorities = tf.reduce_sum(rows * tf.one_hot(slots % FAN_OUT, FAN_OUT), axis=1)
        return (tf.reduce_min(priorities) / priorities) ** beta

    def _set(self, slots: tf.Tensor, values: tf.Tensor) -> None:
        for level in self._levels:
            scatter(level, tf.stack([slots // FAN_OUT, slots % FAN_OUT], axis=1), values)
            slots //= FAN_OUT
            # Summing afresh, rather than adding a difference, lets no rounding error build up.
            values = tf.reduce_sum(tf.gather(level, slots), axis=1)
