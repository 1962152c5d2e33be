"""Compiling parts of a step with XLA, where the step as a whole runs faster without it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

Function = Callable[..., Any]
Fuse = Callable[[Function], Function]


def as_is(function: Function) -> Function:
    return function


def with_xla() -> Fuse:
    """It compiles each function once, however often it is given that function."""
    return cache(lambda function: tf.function(function, jit_compile=True, autograph=False))
