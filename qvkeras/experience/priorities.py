"""Sampling in proportion to priority (Schaul et al. 2016), in time logarithmic in the capacity."""

import math

import tensorflow as tf

from qvkeras.rules.exploration import draw

FAN_OUT = 16
FLOOR = 1e-6  # keeps every transition reachable


class Priorities:
    """A sum tree. Row r of a level holds the children of entry r of the level above."""

    def __init__(self, capacity: int, alpha: float, batch_size: int) -> None:
        self._alpha = alpha
        self._levels: list[tf.Variable] = []  # leaves first
        while not self._levels or capacity > 1:
            capacity = math.ceil(capacity / FAN_OUT)
            self._levels.append(tf.Variable(tf.zeros((capacity, FAN_OUT))))
        self._highest = tf.Variable(1.0)
        # An update waits here for the next `admit`. XLA would copy the whole tree to write to it
        # after reading from it in the same step. Writing these again changes nothing.
        self._waiting_slots = tf.Variable(tf.zeros(batch_size, tf.int64))
        self._waiting = tf.Variable(tf.ones(batch_size))

    @property
    def variables(self) -> dict[str, tf.Variable]:
        levels = {f"level_{index}": level for index, level in enumerate(self._levels)}
        waiting = {"waiting_slots": self._waiting_slots, "waiting": self._waiting}
        return levels | waiting | {"highest": self._highest}

    def admit(self, slot: tf.Tensor) -> None:
        """A new transition gets the highest priority yet, so that it is soon seen."""
        self._waiting.assign(tf.where(self._waiting_slots == slot, self._highest, self._waiting))
        slots = tf.concat([self._waiting_slots, slot[None]], axis=0)
        self._set(slots, tf.concat([self._waiting, self._highest[None]], axis=0))

    def update(self, slots: tf.Tensor, errors: tf.Tensor) -> None:
        """Takes effect with the next `admit`, which comes before any other sample."""
        self._waiting_slots.assign(slots)
        self._waiting.assign((tf.abs(errors) + FLOOR) ** self._alpha)
        self._highest.assign(tf.maximum(self._highest, tf.reduce_max(self._waiting)))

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
            level.scatter_nd_update(tf.stack([slots // FAN_OUT, slots % FAN_OUT], axis=1), values)
            slots //= FAN_OUT
            # Summing afresh, rather than adding a difference, lets no rounding error build up.
            values = tf.reduce_sum(tf.gather(level, slots), axis=1)
