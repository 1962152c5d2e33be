"""The ways to choose which stored transitions an update learns from."""

import math

import tensorflow as tf

from qvkeras.experience.priorities import Priorities
from qvkeras.experience.store import Store
from qvkeras.spec.settings import Settings


class Sampler:
    """One batch at a time. `count` is how many transitions the store has been given."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self.noise_size = 1 if settings.replay.type == "rollout" else settings.batch_size
        self.priorities = None
        if settings.replay.type == "prioritized":
            self.priorities = Priorities(store.capacity, settings.replay.alpha, settings.batch_size)

    @property
    def variables(self) -> dict[str, tf.Variable]:
        return self.priorities.variables if self.priorities else {}

    def admit(self, number: tf.Tensor) -> None:
        if self.priorities:
            self.priorities.admit(number % self._store.capacity)

    def batch(self, count: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
        if not self._settings.replay.remembers:
            # The oldest transitions, which alone have all their n rewards. Each is used once.
            oldest = count + tf.range(self._settings.train_every, dtype=tf.int64)
            return oldest % self._store.capacity
        slots = self._draw(count, uniforms)
        return self._redraw_spoiled(count, slots) if self._store.frames else slots

    def rollout_batches(self, count: tf.Tensor, uniform: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A row of slots for each update, and how many of those rows are due.

        Epochs run on into each other, so the updates until a step are the same for any number of
        copies, whether or not the batch divides the rollout.
        """
        size, batch, epochs = (
            self._store.capacity,
            self._settings.batch_size,
            self._settings.replay.epochs,
        )
        most = math.ceil(epochs * size / batch)
        seed = tf.stack([count, tf.cast(uniform * 2**31, tf.int64)])
        keys = tf.random.stateless_uniform((math.ceil(most * batch / size), size), seed)
        shuffled = tf.reshape(tf.cast(tf.argsort(keys), tf.int64), [-1])
        due = epochs * count // batch - epochs * (count - size) // batch
        return tf.reshape(shuffled[: most * batch], (most, batch)), due

    def _draw(self, count: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
        if self.priorities:
            return self.priorities.sample(uniforms)
        filled = tf.minimum(count, self._store.capacity)
        return tf.cast(uniforms * tf.cast(filled, tf.float64), tf.int64)

    def _redraw_spoiled(self, count: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
        spoiled = self._store.is_spoiled

        def redraw(attempt: tf.Tensor, slots: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            uniforms = tf.random.stateless_uniform(slots.shape, [count, attempt], dtype=tf.float64)
            return attempt + 1, tf.where(spoiled(slots), self._draw(count, uniforms), slots)

        first = (tf.zeros_like(count), slots)
        return tf.while_loop(lambda _, slots: tf.reduce_any(spoiled(slots)), redraw, first)[1]
