"""A large variable of rows, in the form that XLA updates in place."""

import math

import tensorflow as tf


class Ring:
    """Rows of one shape. They are stored flat, which makes each read or write one block copy."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self._shape = shape
        # Left unfilled, so that the system commits memory only as rows are written.
        self.variable = tf.Variable(tf.raw_ops.Empty(shape=(rows, math.prod(shape)), dtype=dtype))

    def write(self, rows: tf.Tensor, values: tf.Tensor) -> None:
        indices = tf.reshape(rows, (-1, 1))
        flat = tf.reshape(values, (-1, self.variable.shape[1]))
        if indices.shape[0] == 1:
            # XLA may fuse a lone write into a later read, and then copies the whole ring at every
            # step to do it. Writing the same row twice keeps the write an operation of its own.
            indices, flat = tf.concat([indices] * 2, axis=0), tf.concat([flat] * 2, axis=0)
        self.variable.scatter_nd_update(indices, flat)

    def read(self, rows: tf.Tensor) -> tf.Tensor:
        """Only rows that were written hold anything."""
        return tf.reshape(tf.gather(self.variable, rows), (*rows.shape, *self._shape))
