"""Ring buffers in TensorFlow variables, which a compiled step updates in place."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from qvkeras.xla.packing import Packing
from qvkeras.xla.ring import Ring

Columns = Mapping[str, tuple[tuple[int, ...], str]]  # name -> (shape, dtype)

SPARE_FRAMES = 0.04  # each episode stores one stack more than it has steps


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

    def set_float(self, rows: tf.Tensor, name: str, value: float) -> None:
        ring = self.rings["floats"]
        columns = self._floats.unpack(ring.read(rows))
        columns[name] = tf.fill(rows.shape, value)
        ring.write(rows, self._floats.pack(columns, batch=rows.shape))


class Frames:
    """Stacks of frames, each frame stored once. A stack is known by its newest frame's number.

    Of N copies, copy i has the numbers i, i + N, i + 2N and so on, as it has with steps.
    """

    def __init__(self, stack: tuple[int, ...], dtype: str, transitions: int, copies: int) -> None:
        self._depth, self._copies = stack[0], copies
        self._slots = self.slots(self._depth, transitions, copies)
        self.ring = Ring(self._slots, stack[1:], dtype)
        self.next_numbers = tf.Variable(tf.range(copies, dtype=tf.int64))

    @staticmethod
    def slots(depth: int, transitions: int, copies: int) -> int:
        return copies * (math.ceil(transitions / copies * (1 + SPARE_FRAMES)) + 3 * depth)

    @property
    def in_use(self) -> int:
        return min(int(max(self.next_numbers)) + self._depth * self._copies, self._slots)

    def newest(self, copy: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.next_numbers, copy) - self._copies

    def following(self, number: tf.Tensor) -> tf.Tensor:
        return number + self._copies

    def begin(self, stacks: tf.Tensor) -> None:
        """Write a whole stack for each copy."""
        self.ring.write(self._slots_from(self.next_numbers, self._depth), stacks)
        self.next_numbers.assign(self.next_numbers + self._depth * self._copies)

    def append(self, copy: tf.Tensor, frames: tf.Tensor, keep: tf.Tensor) -> None:
        """Write `frames`, but count only the first `keep`: that needs no branch."""
        self.ring.write(
            self._slots_from(tf.gather(self.next_numbers, copy), frames.shape[0]), frames
        )
        is_own = tf.one_hot(copy, self._copies, dtype=tf.int64)
        self.next_numbers.assign_add(is_own * keep * self._copies)

    def stacks(self, newest: tf.Tensor) -> tf.Tensor:
        return self.ring.read(self._slots_from(self._oldest(newest), self._depth))

    def overwritten(self, newest: tf.Tensor) -> tf.Tensor:
        reach = tf.gather(self.next_numbers, newest % self._copies) + self._depth * self._copies
        return self._oldest(newest) < reach - self._slots

    def _oldest(self, newest: tf.Tensor) -> tf.Tensor:
        return newest - (self._depth - 1) * self._copies

    def _slots_from(self, number: tf.Tensor, count: int) -> tf.Tensor:
        return (number[..., None] + self._copies * tf.range(count, dtype=tf.int64)) % self._slots


def row_bytes(columns: Columns) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in columns.values())
