import math
from types import SimpleNamespace

import pytest
import tensorflow as tf

from qvkeras.rules.target import TARGETS
from qvkeras.rules.values import ActionValues

# Three transitions: an ordinary one, one whose s' forbids its best action, and a terminal one.
MASK = tf.constant([[1.0, 1, 1], [1, 0, 1], [0, 0, 0]])
STEP = SimpleNamespace(
    action=tf.constant([0, 1, 2]),
    reward=tf.constant([1.0, 2, 3]),
    discount=tf.constant([0.5, 0.5, 0]),
    next_action=tf.constant([2, 0, 1]),
    q=lambda: ActionValues(tf.constant([[7.0, 9, 8], [-1, -3, -2], [0, 0, 4]])),
    next_q=lambda: ActionValues(tf.constant([[2.0, 8, 4], [-4, 50, -2], [9, 9, 9]]), MASK),
    next_online_q=lambda: ActionValues(tf.constant([[3.0, 2, 1], [5, 6, 4], [1, 2, 3]]), MASK),
    next_v=lambda: tf.constant([10.0, -6, 9]),
    next_policy=lambda: tf.constant([[0.25, 0.5, 0.25], [0.5, 0, 0.5], [1, 0, 0]]),
)
EXPECTED = {
    "max_q": [1 + 8 / 2, 2 - 2 / 2, 3],
    "double_q": [1 + 2 / 2, 2 - 4 / 2, 3],
    "sarsa": [1 + 4 / 2, 2 - 4 / 2, 3],
    "expected_sarsa": [1 + 5.5 / 2, 2 - 3 / 2, 3],
    "v": [1 + 10 / 2, 2 - 6 / 2, 3],
    "greedy_q": [9, -1, 4],
}


def log_sum_exp(*values):
    return 2 * math.log(sum(math.exp(value / 2) for value in values))  # at temperature 2


SOFT = [log_sum_exp(2, 8, 4), log_sum_exp(-4, -2)]
SOFT_EXPECTED = {
    "mellowmax": (
        {},
        [1 + (SOFT[0] - 2 * math.log(3)) / 2, 2 + (SOFT[1] - 2 * math.log(2)) / 2, 3],
    ),
    # τ log π is -3.36, -3.36 and -0.48 before its floor.
    "munchausen": (
        {"alpha": 0.5, "floor": -3},
        [1 - 1.5 + SOFT[0] / 2, 2 - 1.5 + SOFT[1] / 2, 3 + (4 - log_sum_exp(0, 0, 4)) / 2],
    ),
}


@pytest.mark.parametrize("name", SOFT_EXPECTED)
def test_soft_target(name):
    parameters, expected = SOFT_EXPECTED[name]
    targets = TARGETS[name].compute(STEP, temperature=2.0, **parameters)
    assert targets.numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", EXPECTED)
def test_target(name):
    assert TARGETS[name].compute(STEP).numpy().tolist() == EXPECTED[name]


def test_no_built_in_target_is_left_out():
    built_in = {name for name, x in TARGETS.items() if x.compute.__module__.startswith("qvkeras.")}
    assert built_in == {*EXPECTED, *SOFT_EXPECTED}
