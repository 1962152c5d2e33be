"""Compiling parts of a step with XLA, where the step as a whole runs faster without it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Function = Callable[..., Any]
Fuse = Callable[[Function], Function]


def as_is(function: Function) -> Function:
    return function


def with_xla(function: Function) -> Function:
    return tf.function(function, jit_compile=True, autograph=False)
