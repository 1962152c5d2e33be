"""Ring buffers in TensorFlow variables, updated in place by both engines."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from qvkeras.xla.packing import Packing

Columns = Mapping[str, tuple[tuple[int, ...], str]]  # name -> (shape, dtype)

SPARE_FRAMES = 0.04  # each episode stores one stack more than it has steps


class Ring:
    """Rows of one shape. They are stored flat, which makes each read or write one block copy."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self._shape = shape
        self.variable = tf.Variable(tf.zeros((rows, math.prod(shape)), dtype))

    def write(self, rows: tf.Tensor, values: tf.Tensor) -> None:
        indices = tf.reshape(rows, (-1, 1))
        flat = tf.reshape(values, (-1, self.variable.shape[1]))
        if indices.shape[0] == 1:
            # XLA may fuse a lone write into a later read, and then copies the whole ring at every
            # step to do it. Writing the same row twice keeps the write an operation of its own.
            indices, flat = tf.concat([indices] * 2, axis=0), tf.concat([flat] * 2, axis=0)
        self.variable.scatter_nd_update(indices, flat)

    def read(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.gather(self.variable, rows), (*rows.shape, *self._shape))


class Table:
    """Rows of named columns. The float32 columns share a ring: one write and one read."""

    def __init__(self, columns: Columns, rows: int) -> None:
        self._floats = Packing({n: s for n, (s, dtype) in columns.items() if dtype == "float32"})
        others = {name: column for name, column in columns.items() if column[1] != "float32"}
        stored = {"floats": ((self._floats.size,), "float32"), **others}
        self.rings = {name: Ring(rows, *column) for name, column in stored.items()}

    def write(self, row: tf.Tensor, values: Mapping[str, tf.Tensor]) -> None:
        values = {**values, "floats": self._floats.pack(values)}
        for name, ring in self.rings.items():
            ring.write(row, values[name])

    def read(self, rows: tf.Tensor) -> dict[str, tf.Tensor]:
        values = {name: ring.read(rows) for name, ring in self.rings.items()}
        return self._floats.unpack(values.pop("floats")) | values


class Frames:
    """Stacks of frames, each frame stored once. A stack is known by its newest frame's number."""

    def __init__(self, stack_shape: tuple[int, ...], dtype: str, transitions: int) -> None:
        self._depth = stack_shape[0]
        self._slots = self.slots(self._depth, transitions)
        self.ring = Ring(self._slots, stack_shape[1:], dtype)
        self.written = tf.Variable(0, dtype=tf.int64)

    @staticmethod
    def slots(depth: int, transitions: int) -> int:
        return math.ceil(transitions * (1 + SPARE_FRAMES)) + 3 * depth

    @property
    def in_use(self) -> int:
        return min(int(self.written) + self._depth, self._slots)

    def append(self, frames: tf.Tensor, keep: tf.Tensor | int) -> None:
        """Write `frames`, but count only the first `keep`: that needs no branch."""
        numbers = self.written + tf.range(frames.shape[0], dtype=tf.int64)
        self.ring.write(numbers % self._slots, frames)
        self.written.assign_add(keep)

    def stacks(self, newest: tf.Tensor) -> tf.Tensor:
        numbers = newest[:, None] + tf.range(1 - self._depth, 1, dtype=tf.int64)
        return self.ring.read(numbers % self._slots)

    def overwritten(self, newest: tf.Tensor) -> tf.Tensor:
        return newest + 1 - self._depth < self.written + self._depth - self._slots


def row_bytes(columns: Columns) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in columns.values())
