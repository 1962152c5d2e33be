"""Adding up each episode inside the compiled loop, so that the host reads only finished ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

CAPACITY = 2048  # episodes; the host must read them at least this often


class Tally:
    def __init__(self, heads: Sequence[str]) -> None:
        self._heads = heads
        self._averages = [*(f"loss_{head}" for head in heads), "mean_q"]
        self.columns = ["episode", "step", "return", "length", *self._averages, "exploration"]
        # The open episode's sums: return, length, updates, then the averaged columns.
        self.open = tf.Variable(tf.zeros(3 + len(self._averages), tf.float64))
        # Each episode's last step, its exploration level, then those sums.
        self._log = tf.Variable(tf.zeros((CAPACITY, 2 + self.open.shape[0]), tf.float64))

    @property
    def length(self) -> tf.Tensor:
        return self.open[1]

    def update(self, losses: Mapping[str, tf.Tensor], mean_q: tf.Tensor) -> tf.Tensor:
        """The statistics of a step with an update."""
        return tf.stack([1.0, *(losses[head] for head in self._heads), mean_q])

    def no_update(self) -> tf.Tensor:
        return tf.zeros(1 + len(self._averages))

    def clear(self) -> None:
        self.open.assign(tf.zeros_like(self.open))

    def add(
        self,
        before: Any,
        exploration: tf.Tensor,
        reward: tf.Tensor,
        statistics: tf.Tensor,
        ended: tf.Tensor,
    ) -> tf.Tensor:
        """Count the step taken from the position `before`. Returns whether the sums are finite."""
        sums = self.open + tf.concat([[reward, 1], tf.cast(statistics, tf.float64)], axis=0)
        labels = [tf.cast(label, tf.float64) for label in (before.steps + 1, exploration)]
        self._log.scatter_nd_update([[before.episodes % CAPACITY]], [tf.concat([labels, sums], 0)])
        self.open.assign(tf.where(ended, tf.zeros_like(sums), sums))
        return tf.reduce_all(tf.math.is_finite(sums))

    def rows(self, start: int, stop: int) -> list[dict[str, Any]]:
        """The episodes from `start` up to `stop`, counted from 0, as rows counted from 1."""
        if start == stop:
            return []
        rows = []
        logged = self._log.numpy()[np.arange(start, stop) % CAPACITY].tolist()
        for number, (step, exploration, total, length, updates, *sums) in enumerate(logged, start):
            averages = [_rounded(value / updates) if updates else None for value in sums]
            values = [number + 1, int(step), total, int(length), *averages, _rounded(exploration)]
            rows.append(dict(zip(self.columns, values, strict=True)))
        return rows


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")  # the digits that float32 has
