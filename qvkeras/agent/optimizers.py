"""Keras optimizers by name."""

import inspect
from collections.abc import Callable

import keras
import tensorflow as tf

from qvkeras.errors import InputError, suggest
from qvkeras.spec.model import fold
from qvkeras.spec.settings import Optimizer

_CLASSES: dict[str, type[keras.Optimizer]] = {
    name.lower(): member
    for name, member in inspect.getmembers(keras.optimizers, inspect.isclass)
    if "learning_rate" in inspect.signature(member).parameters and member is not keras.Optimizer
}
_ELEMENTWISE = {"adadelta", "adagrad", "adam", "adamax", "adamw", "lion", "nadam", "rmsprop", "sgd"}


def is_elementwise(settings: Optimizer) -> bool:
    """Whether it gives the same result on one long vector as on separate weights."""
    return fold(settings.name) in _ELEMENTWISE and "clipnorm" not in (settings.model_extra or {})


def make_optimizer(settings: Optimizer, learning_rate: Callable[[], tf.Tensor]) -> keras.Optimizer:
    kind = _CLASSES.get(fold(settings.name))
    if kind is None:
        raise InputError(
            f"optimizer.name: Keras has no {settings.name!r}. {suggest(settings.name, _CLASSES)}"
        )
    arguments = settings.model_extra or {}
    known = set(inspect.signature(kind).parameters) - {"kwargs"}
    for name, value in arguments.items():
        if name not in known:
            raise InputError(f"optimizer.{name}: unknown key. {suggest(name, known)}")
        if not isinstance(value, int | float | list | None):
            raise InputError(f"optimizer.{name}: must be a number, true or false, not {value!r}.")
    try:
        return kind(learning_rate=learning_rate, **arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"optimizer: {error}") from error
