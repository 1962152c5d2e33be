import numpy as np
import pytest
import tensorflow as tf

from qvkeras.rules.exploration import (
    NEVER_HELD,
    NOTHING_HELD,
    boltzmann,
    draw,
    draw_and_hold,
    epsilon_greedy,
    open_episode,
)
from qvkeras.rules.values import ActionValues


@pytest.mark.parametrize(
    ("policy", "q", "mask", "level", "expected"),
    [
        (boltzmann, [1000, 1001], None, 1.0, [0.269, 0.731]),
        (boltzmann, [0, 2, 9], [1, 1, 0], 2.0, [0.269, 0.731, 0]),
        (epsilon_greedy, [1, 3, 2], None, 0.3, [0.1, 0.8, 0.1]),
        (epsilon_greedy, [3, 3, 2], None, 0.0, [0.5, 0.5, 0]),
        (epsilon_greedy, [1, 3, 2], [1, 0, 1], 0.4, [0.2, 0, 0.8]),
    ],
)
def test_probabilities(policy, q, mask, level, expected):
    values = ActionValues(tf.constant([q], tf.float32), mask and tf.constant([mask], tf.float32))
    assert policy(values, level)[0].numpy() == pytest.approx(expected, abs=1e-3)


def hold(values, epsilon, repeat, held, uniforms, *, is_first=False):
    held, is_first = np.full(len(uniforms), held, "int32"), np.full(len(uniforms), is_first)
    return map(np.array, draw_and_hold(values, epsilon, repeat, held, is_first, uniforms))


def test_held_actions_come_in_stretches_that_take_the_share_epsilon_of_steps():
    count, rng = 20_000, np.random.default_rng(0)
    values, held = ActionValues(tf.constant([[1.0, 3, 2]] * count)), NOTHING_HELD
    for _ in range(40):
        before = held
        action, held = hold(values, 0.3, 0.8, held, rng.random(count))

    assert np.bincount(action) / count == pytest.approx([0.1, 0.8, 0.1], abs=0.01)
    assert (action == np.where(held == NOTHING_HELD, 1, held)).all()
    # It is held, or a new stretch starts (0.06 / 0.76 of the rest) and draws it again.
    assert np.mean(held[before == 2] == 2) == pytest.approx(0.8 + 0.2 * 0.079 / 3, abs=0.03)


def test_an_episodes_first_step_holds_nothing_over_and_explores_with_chance_epsilon():
    values, evenly = ActionValues(tf.constant([[1.0, 3, 2]] * 100)), (np.arange(100) + 0.5) / 100
    held, _ = open_episode(2, True, 1.0, evenly[0:1])
    action, held = hold(values, 0.3, 0.9, held[0], evenly, is_first=True)
    assert np.bincount(action).tolist() == [10, 80, 10]
    assert (held == NOTHING_HELD).sum() == 70


def test_only_a_share_of_episodes_hold_and_the_rest_explore_by_single_steps():
    values, evenly = ActionValues(tf.constant([[1.0, 3, 2]] * 100)), (np.arange(100) + 0.5) / 100
    held, _ = open_episode(2, True, 0.25, evenly)
    assert held.numpy().tolist() == [NOTHING_HELD] * 25 + [NEVER_HELD] * 75
    action, held = hold(values, 0.3, 0.9, NEVER_HELD, evenly)
    assert np.bincount(action).tolist() == [10, 80, 10]
    assert set(held) == {NEVER_HELD}


def test_a_held_action_is_dropped_once_it_is_illegal():
    values = ActionValues(tf.zeros((50, 3)), tf.constant([[0.0, 1, 1]] * 50))
    action, _ = hold(values, 1.0, 0.9, 0, np.arange(50) / 50)
    assert set(action) == {1, 2}


def test_a_draw_never_picks_an_entry_without_weight_and_says_where_in_its_entry_it_fell():
    uniforms = tf.constant([0, 0.249, 0.25, 0.625, 1 - 2**-53], tf.float64)
    choice, within = draw(tf.constant([[0, 1.0, 0, 3, 0]] * 5), uniforms)
    assert choice.numpy().tolist() == [1, 1, 3, 3, 3]
    assert within.numpy() == pytest.approx([0, 0.996, 0, 0.5, 1])
