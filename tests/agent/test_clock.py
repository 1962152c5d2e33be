import pytest
from helpers import plan

from qvkeras.agent.clock import Clock


def test_schedules_count_their_own_unit_and_stop_at_their_end():
    settings = {
        "exploration.epsilon": {"start": 0.5, "end": 0.01, "decay": 0.99, "unit": "episodes"},
        "q_weight": {"start": 0, "end": 0.2, "over": 1000},
        "optimizer.learning_rate": {"start": 0.1, "end": 0, "over": 20, "unit": "episodes"},
    }
    clock = Clock(plan("dqv2", "CartPole-v1", settings).settings)
    for steps, episodes, expected in [
        (0, 0, [0.9, 0, 0.5, 0.1]),
        (250, 10, [0.9, 0.05, 0.5 * 0.99**10, 0.05]),
        (10**9, 10**6, [0.9, 0.2, 0.01, 0]),
    ]:
        clock.counts.assign([steps, episodes])
        now = clock.numbers
        found = now.gamma, now.q_weight, now.exploration, now.learning_rate
        assert list(map(float, found)) == pytest.approx(expected, 1e-5)
