"""Calling a TensorFlow graph once a step, at the least cost."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf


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
        self._graph: Any = None
        self.compile_seconds = 0.0  # the whole first call

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        if self._graph is None:
            return self._first_call(arrays)
        outputs = self._graph.call_flat(*map(tf.constant, arrays), *self._captured)
        return [output.numpy() for output in outputs or ()]

    def _first_call(self, arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        started = time.perf_counter()
        specs = [
            tf.TensorSpec((None, *array.shape[1:]) if self._any_batch else array.shape, array.dtype)
            for array in arrays
        ]
        concrete = self._function.get_concrete_function(*specs)
        self._graph, self._captured = concrete.inference_fn, concrete.captured_inputs
        outputs = self(*arrays)
        self.compile_seconds = time.perf_counter() - started
        return outputs
