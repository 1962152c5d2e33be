import numpy as np
import pytest
import tensorflow as tf

from qvkeras.rules.returns import mixture, traces

REWARDS, BOOTSTRAPS = tf.constant([[1.0, 2, 4]]), np.array([[16, 32, 64]])


def flags(*rows):
    return tf.constant([[mark == "x" for mark in row] for row in rows])


def test_a_trace_stops_at_an_end_before_a_cut_and_with_the_trajectory():
    ended, cut = flags("....", ".x..", "....", "...."), flags("....", "....", "..x.", "x...")
    assert traces(ended, cut, 0.5).numpy().tolist() == [
        [0.5, 0.5, 0.5, 0],
        [0.5, 0, 0.5, 0],
        [0.5, 0, 0.5, 0],
        [0.5, 0.5, 0.5, 0],  # the first action is given, so it may be any
    ]


def test_a_mixture_weighs_the_n_step_targets():
    stops = mixture(REWARDS, tf.constant([[0.5, 0.5, 0.5]]), tf.constant([[0.25, 0.5, 0]]))
    assert stops.weight.numpy().tolist() == [[0.75, 0.125, 0.125]]
    assert stops.reward.numpy().tolist() == [[1, 2, 3]]
    assert stops.discount.numpy().tolist() == [[0.5, 0.25, 0.125]]


@pytest.mark.parametrize(
    ("discounts", "trace", "expected"),
    [
        pytest.param([0.5, 0.5, 0.5], [0, 0, 0], 1 + 8, id="one step"),
        pytest.param([0.5, 0.5, 0.5], [1, 1, 0], 1 + 1 + 1 + 8, id="three steps"),
        # G₂ = 4 + 32 = 36, G₁ = 2 + (16 + 18) / 2 = 19, G₀ = 1 + (8 + 9.5) / 2
        pytest.param([0.5, 0.5, 0.5], [0.5, 0.5, 0], 9.75, id="lambda"),
        pytest.param([0.5, 0.5, 0.5], [1, 0, 0], 1 + 1 + 8, id="a time limit"),
        pytest.param([0.5, 0, 0.5], [1, 0, 0], 1 + 1, id="a terminal state"),
        pytest.param([0.5, 0, 0.5], [1, 1, 0], 1 + 1, id="a lost life"),
    ],
)
def test_return(discounts, trace, expected):
    stops = mixture(REWARDS, tf.constant([discounts]), tf.constant([trace], tf.float32))
    assert np.sum(stops.weight) == 1
    assert np.sum(stops.weight * (stops.reward + stops.discount * BOOTSTRAPS)) == expected
