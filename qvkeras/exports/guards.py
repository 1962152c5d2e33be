"""What keeps an exported model from giving an ordinary answer to a question that has none.

Only exports carry these ops. Training and `Policy` check their inputs before the model runs.
"""

import functools
import math
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.networks.encoder import Symbolic, flatten, join

NO_ACTION = -(2**31)  # far below any space's start, and no valid index from the end either
NO_ANSWER = (
    "The policy has no answer: an input is NaN or infinite, a discrete value is out of range, "
    "an action_mask allows nothing or is not 0s and 1s, or the values overflow. Rows at fault:"
)
_LARGEST = np.finfo("float32").max.item()

Named = Mapping[str, Symbolic]


def guarded_model(model: keras.Model, spaces: Spaces) -> keras.Model:
    return keras.Model(model.input, guard(model.input, model.output, spaces), name=model.name)


def guard(inputs: Named, outputs: Named, spaces: Spaces) -> dict[str, Symbolic]:
    """The outputs, with `NO_ACTION` and NaN values in each row that is not sound."""
    sound = _sound_rows(inputs, outputs, spaces)
    guarded = {}
    for name, value in outputs.items():
        rows = ops.reshape(sound, (-1, *[1] * (len(value.shape) - 1)))
        guarded[name] = ops.where(rows, value, NO_ACTION if name == "action" else math.nan)
    return guarded


def raise_unless_answered(action: tf.Tensor, excused: tf.Tensor | bool = False) -> None:
    """XLA and the converters drop assertions, so the outputs are guarded as well."""
    answered = tf.reduce_all(action != NO_ACTION, axis=range(1, len(action.shape)))
    fine = tf.logical_or(answered, excused)
    tf.raw_ops.Assert(condition=tf.reduce_all(fine), data=[NO_ANSWER, tf.where(~fine)], summarize=9)


def _sound_rows(inputs: Named, outputs: Named, spaces: Spaces) -> Symbolic:
    floats = [value for name, value in outputs.items() if name != "action"]
    floats += [inputs[leaf.name] for leaf in spaces.leaves if leaf.dtype == "float32"]
    # NaN fails every comparison. Converters may simplify arithmetic such as `x * 0` away.
    tests = [ops.less_equal(ops.abs(join([flatten(x) for x in floats])), _LARGEST)]
    for leaf in spaces.of_kind("discrete", "mask"):
        values = flatten(inputs[leaf.name])
        low, high = (limit.ravel().astype(leaf.dtype) for limit in leaf.whole_range)
        tests.append(ops.logical_and(ops.greater_equal(values, low), ops.less_equal(values, high)))
    rows = [ops.all(test, axis=1) for test in tests]
    if spaces.masked:
        rows.append(ops.greater(ops.max(inputs[MASK], axis=1), 0))
    return functools.reduce(ops.logical_and, rows)
