"""Ring buffers in TensorFlow variables, updated in place by both engines."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from qvkeras.agent.packing import Packing

Columns = Mapping[str, tuple[tuple[int, ...], str]]  # name -> (shape, dtype)

SPARE_FRAMES = 0.04  # each episode stores one stack more than it has steps


class Table:
    """Rows of named columns. The float32 columns share a variable: one write and one read."""

    def __init__(self, columns: Columns, rows: int) -> None:
        self._floats = Packing({n: s for n, (s, dtype) in columns.items() if dtype == "float32"})
        others = {name: column for name, column in columns.items() if column[1] != "float32"}
        stored = {"floats": ((self._floats.size,), "float32"), **others}
        self.variables = {
            name: tf.Variable(tf.zeros((rows, *shape), dtype))
            for name, (shape, dtype) in stored.items()
        }

    def write(self, row: tf.Tensor, values: Mapping[str, tf.Tensor]) -> None:
        values = {**values, "floats": self._floats.pack(values)}
        for name, variable in self.variables.items():
            variable.scatter_nd_update(row[None, None], values[name][None])

    def read(self, rows: tf.Tensor) -> dict[str, tf.Tensor]:
        values = {name: tf.gather(variable, rows) for name, variable in self.variables.items()}
        return self._floats.unpack(values.pop("floats")) | values


class Frames:
    """Stacks of frames, each frame stored once. A stack is known by its newest frame's number."""

    def __init__(self, stack_shape: tuple[int, ...], dtype: str, transitions: int) -> None:
        self._depth, *frame_shape = stack_shape
        self._slots = self.slots(self._depth, transitions)
        self.frames = tf.Variable(tf.zeros((self._slots, *frame_shape), dtype))
        self.written = tf.Variable(0, dtype=tf.int64)

    @staticmethod
    def slots(depth: int, transitions: int) -> int:
        return math.ceil(transitions * (1 + SPARE_FRAMES)) + 3 * depth

    @property
    def in_use(self) -> int:
        return min(int(self.written) + self._depth, self._slots)

    def append(self, frames: tf.Tensor, keep: tf.Tensor | int) -> None:
        """Write `frames`, but count only the first `keep`: that needs no branch."""
        slots = (self.written + tf.range(frames.shape[0], dtype=tf.int64)) % self._slots
        self.frames.scatter_nd_update(slots[:, None], frames)
        self.written.assign_add(keep)

    def stacks(self, newest: tf.Tensor) -> tf.Tensor:
        numbers = newest[:, None] + tf.range(1 - self._depth, 1, dtype=tf.int64)
        return tf.gather(self.frames, numbers % self._slots)

    def overwritten(self, newest: tf.Tensor) -> tf.Tensor:
        return newest + 1 - self._depth < self.written + self._depth - self._slots


def row_bytes(columns: Columns) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in columns.values())
