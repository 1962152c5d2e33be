"""Calling a TensorFlow graph once a step, at the least cost."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

try:
    from tensorflow.python.eager.context import context
    from tensorflow.python.eager.execute import execute
except ImportError:  # they are outside TensorFlow's documented API
    execute = None

ALIGNMENT = 64  # bytes


class DirectCall:
    """A function of arrays or tensors, traced at its first call. Returns a flat list of arrays.

    `tf.function` checks and matches its arguments at every call, which costs several times as
    much as a small network's update. Later calls must therefore bring the same shapes and dtypes.
    """

    def __init__(
        self, function: Callable[..., Any], *, jit_compile: bool, any_batch: bool = False
    ) -> None:
        self._function = tf.function(function, jit_compile=jit_compile, autograph=False)
        self._any_batch = any_batch
        self._graph: Any = None  # TensorFlow forgets it unless it is kept
        self.compile_seconds = 0.0  # the whole first call

    def __call__(self, *arrays: Any) -> list[np.ndarray]:
        if self._graph is None:
            return self._first_call(arrays)
        inputs = [tf.constant(x) if type(x) is np.ndarray else x for x in arrays]
        if execute is None:
            outputs = tf.nest.flatten(self._graph(*inputs))
            return [output.numpy() for output in outputs if output is not None]
        outputs = execute(self._name, self._output_count, inputs + self._captured, None, context())
        return [output.numpy() for output in outputs]

    def _first_call(self, arrays: tuple[Any, ...]) -> list[np.ndarray]:
        started = time.perf_counter()
        specs = [
            tf.TensorSpec((None, *array.shape[1:]) if self._any_batch else array.shape, array.dtype)
            for array in arrays
        ]
        self._graph = graph = self._function.get_concrete_function(*specs)
        self._name, self._captured = graph.name.decode(), graph.captured_inputs
        self._output_count = len(graph.outputs)
        outputs = self(*arrays)
        self.compile_seconds = time.perf_counter() - started
        return outputs


def shared_array(shape: tuple[int, ...], dtype: str) -> tuple[np.ndarray, tf.Tensor]:
    """An array of zeros, and a tensor in the same memory. Making a tensor costs half a call."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    array = memory[start : start + size].view(dtype).reshape(shape)
    return array, tf.experimental.dlpack.from_dlpack(array.__dlpack__())
