"""Branches and loops, in the forms that XLA runs without copying."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

State = TypeVar("State")


def when(condition: tf.Tensor, action: Callable[[], Any], otherwise: Any = None) -> Any:
    """The result of `action` if the condition holds, else `otherwise`.

    A branch copies each variable that it may change but does not. A loop leaves it in place.
    """

    def once(*_: Any) -> tuple[bool, Any]:
        result = action()
        return False, () if otherwise is None else result

    first = (condition, () if otherwise is None else otherwise)
    return tf.while_loop(lambda due, _: due, once, first)[1]


def do_while(
    step: Callable[[State], State], more: Callable[[State], tf.Tensor], state: State, *, most: int
) -> State:
    """Take `step` once, and again while `more`. A loop that never repeats is left out."""
    if most == 1:
        return step(state)
    going = tf.while_loop(
        lambda first, state: first | more(state),
        lambda _, state: (False, step(state)),
        (True, state),
    )
    return going[1]
