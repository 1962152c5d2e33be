import numpy as np
import pytest
import tensorflow as tf
from helpers import plan

from qvkeras.agent.exploration import NOTHING_HELD, ActionValues, choose, draw, probabilities
from qvkeras.agent.schedules import Schedules
from qvkeras.spec.settings import Exploration


def policy(q, level, mask=None, **settings):
    values = ActionValues(tf.constant([q], tf.float32), mask and tf.constant([mask], tf.float32))
    return probabilities(Exploration(**settings), level, values)[0].numpy()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"q": [1000, 1001], "level": 1.0, "type": "boltzmann"}, [0.269, 0.731]),
        ({"q": [0, 2, 9], "level": 2.0, "type": "boltzmann", "mask": [1, 1, 0]}, [0.269, 0.731, 0]),
        ({"q": [1, 3, 2], "level": 0.3}, [0.1, 0.8, 0.1]),
        ({"q": [3, 3, 2], "level": 0.0}, [0.5, 0.5, 0]),
        ({"q": [1, 3, 2], "level": 0.4, "mask": [1, 0, 1]}, [0.2, 0, 0.8]),
    ],
)
def test_probabilities(arguments, expected):
    assert policy(**arguments) == pytest.approx(expected, abs=1e-3)


def test_held_actions_come_in_stretches_that_take_the_share_epsilon_of_steps():
    settings, count, rng = Exploration(repeat=0.8), 20_000, np.random.default_rng(0)
    values, held = (
        ActionValues(tf.constant([[1.0, 3, 2]] * count)),
        np.full(count, NOTHING_HELD, "int32"),
    )
    for _ in range(40):
        before = np.array(held)
        action, held = map(np.array, choose(settings, 0.3, values, held, rng.random(count)))

    assert np.bincount(action) / count == pytest.approx([0.1, 0.8, 0.1], abs=0.01)
    assert (action == np.where(held == NOTHING_HELD, 1, held)).all()
    # It is held, or a new stretch starts (0.06 / 0.76 of the rest) and draws it again.
    assert np.mean(held[before == 2] == 2) == pytest.approx(0.8 + 0.2 * 0.079 / 3, abs=0.03)


def test_a_held_action_is_dropped_once_it_is_illegal():
    values = ActionValues(tf.zeros((50, 3)), tf.constant([[0.0, 1, 1]] * 50))
    action, _ = choose(Exploration(repeat=0.9), 1.0, values, [0] * 50, np.arange(50) / 50)
    assert set(action.numpy()) == {1, 2}


def test_a_draw_never_picks_an_entry_without_weight():
    uniforms = tf.constant([0, 0.249, 0.25, 1 - 2**-53], tf.float64)
    assert draw(tf.constant([[0, 1.0, 0, 3, 0]] * 4), uniforms)[0].numpy().tolist() == [1, 1, 3, 3]


def test_an_empty_mask_gives_a_finite_value():
    assert np.isfinite(ActionValues(tf.ones((1, 2)), tf.zeros((1, 2))).max())


def test_schedules_count_their_own_unit_and_stop_at_their_end():
    settings = {
        "exploration.epsilon": {"start": 0.5, "end": 0.01, "decay": 0.99, "unit": "episodes"},
        "q_weight": {"start": 0, "end": 0.2, "over": 1000},
        "optimizer.learning_rate": {"start": 0.1, "end": 0, "over": 20, "unit": "episodes"},
    }
    schedules = Schedules()
    schedules.load(plan("dqv2", "CartPole-v1", settings).settings)
    for steps, episodes, expected in [
        (0, 0, [0.9, 0, 0.5, 0.1]),
        (250, 10, [0.9, 0.05, 0.5 * 0.99**10, 0.05]),
        (10**9, 10**6, [0.9, 0.2, 0.01, 0]),
    ]:
        assert list(map(float, schedules.at(steps, episodes)[:4])) == pytest.approx(expected, 1e-5)
