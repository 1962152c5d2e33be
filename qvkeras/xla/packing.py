"""Many small tensors as one. TensorFlow's overhead is per tensor, and dwarfs their arithmetic."""

import math
from collections.abc import Mapping
from typing import Generic, TypeVar

import tensorflow as tf

Key = TypeVar("Key")


class Packing(Generic[Key]):
    """Lays named tensors end to end along the last axis, and takes them apart again."""

    def __init__(self, shapes: Mapping[Key, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self._sizes = [math.prod(shape) for shape in self.shapes.values()]
        self.size = sum(self._sizes)

    def pack(self, tensors: Mapping[Key, tf.Tensor], batch: tuple[int, ...] = ()) -> tf.Tensor:
        return tf.concat([tf.reshape(tensors[key], [*batch, -1]) for key in self.shapes], axis=-1)

    def unpack(self, packed: tf.Tensor) -> dict[Key, tf.Tensor]:
        pieces = tf.split(packed, self._sizes, axis=-1)
        return {
            key: tf.reshape(piece, [*packed.shape[:-1], *shape])
            for (key, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }
