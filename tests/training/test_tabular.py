"""The tabular agents against the classical rules, written plainly."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import last_weights, predict, started, trained

ALPHA, GAMMA = 0.25, 0.9


def replay_classically(name, steps):
    q, v = np.zeros((16, 4)), np.zeros(16)
    for (s, a, r, s2, terminal), (_, a2, *_) in zip(steps, [*steps[1:], (0, 0)], strict=True):
        d = 0 if terminal else GAMMA
        if name == "q_learning":
            q[s, a] += ALPHA * (r + d * q[s2].max() - q[s, a])
        elif name == "tabular_sarsa":
            q[s, a] += ALPHA * (r + d * q[s2, a2] - q[s, a])
        else:
            ahead = q[s2].max() if "max" in name else v[s2]
            beta, own = (ALPHA / 10, q[s, a]) if name.endswith("2") else (ALPHA, v[s])
            v[s] += beta * (r + d * ahead - own)
            q[s, a] += ALPHA * (r + d * v[s2] - q[s, a])
    return q, v


@pytest.mark.parametrize("name", ["q_learning", "tabular_sarsa", "qv", "qv_max", "qv2", "qv_max2"])
def test_updates_match_the_classical_rules(name):
    steps = []

    class Recorded(gym.Wrapper):
        def step(self, action):
            state = self.unwrapped.s
            after, _, terminal, *rest = self.env.step(action)
            reward = after / 10 - action / 4
            steps.append((state, action, reward, after, terminal))
            return after, reward, terminal, *rest

    def make():
        return Recorded(gym.make("FrozenLake-v1", max_episode_steps=10**6))

    engine = started(name, make, {"optimizer.learning_rate": ALPHA})
    steps.clear()  # of the probe's
    while engine.counts.episodes < 40:
        engine.advance(10**6, 40)
    engine.play_with(last_weights(engine))

    outputs, (q, v) = predict(engine, observation=np.arange(16)), replay_classically(name, steps)
    assert engine.counts.updates == len(steps) > 200
    np.testing.assert_allclose(outputs["q_values"], q, atol=1e-5)
    np.testing.assert_allclose(outputs.get("state_value", v), v, atol=1e-5)


def test_qv2_stays_bounded_on_frozen_lake_under_the_default_preset():
    """QV-Max2 has no fixed point, and does not: see `test_shipped_presets`."""
    engine = trained(
        "qv2", "FrozenLake-v1", {"evaluation.every": 0}, preset="default", steps=40_000
    )
    assert np.abs(predict(engine, observation=np.arange(16))["q_values"]).max() < 2


@pytest.mark.slow
def test_q_learning_walks_the_cliffs_edge_and_sarsa_keeps_away():
    rate = {"start": 0.5, "end": 0.05, "over": 20_000}
    settings = {"optimizer.learning_rate": rate, "exploration.epsilon": 0.1, "gamma": 1}
    settings |= {"evaluation.max_steps": 100, "steps": 25_000}
    scores = [
        trained(name, "CliffWalking-v1", settings).real_player.play([0]).mean
        for name in ("q_learning", "tabular_sarsa")
    ]
    assert scores[0] == -13
    assert scores[1] in (-15, -17)
