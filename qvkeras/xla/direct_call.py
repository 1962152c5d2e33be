"""Calling a TensorFlow graph once a step, at the least cost."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute


class DirectCall:
    """A function of arrays, traced at its first call. Returns its outputs as a flat list.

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

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        if self._graph is None:
            return self._first_call(arrays)
        inputs = [*map(tf.constant, arrays), *self._captured]
        outputs = execute.execute(self._name, self._output_count, inputs, None, context.context())
        return [output.numpy() for output in outputs]

    def _first_call(self, arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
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
