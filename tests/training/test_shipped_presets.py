"""Under the presets as they ship, each built-in agent reaches its published form's fixed point.

`Wages` has three steps that each pay their action, 0 or 1. Play is random and γ is 1, so a step
pays ½ on average. Every rule's Q(s, a) is then a + what it takes the next state to be worth.
"""

from typing import NamedTuple

import numpy as np
import pytest
from helpers import last_weights, predict, started, train_until

from qvkeras.spec.registry import Registry

RANDOM_PLAY = {"gamma": 1, "exploration": {"epsilon": 1, "repeat": 0}}


class Values(NamedTuple):
    """For states 0, 1 and 2."""

    ahead: list  # Q(s, a) - a
    v: list | None = None


def optimal(_):
    return Values([2, 1, 0], [3, 2, 1])


def on_policy(_):
    """So too for DQV2, whose blend is unbiased since the mean Q(s, a) is V(s)."""
    return Values([1, 0.5, 0], [1.5, 1, 0.5])


def dqv_max(_):
    """V(s) = ½ + max Q(s'), and Q(s, a) = a + V(s'): every other step is valued as random."""
    return Values([1.5, 0.5, 0], [2, 1.5, 0.5])


def dqv_max2(settings):
    """w (½ + V(s')) + (1 − w) V(s) = ½ + max Q(s'), where the right side is ½, 1½ and then 2."""
    w = settings.q_weight
    v1 = (1.5 - w * (0.5 + 0.5)) / (1 - w)
    return Values([v1, 0.5, 0], [(2 - w * (0.5 + v1)) / (1 - w), v1, 0.5])


def pengs(settings):
    """Without the cut, the next action is worth 1 with weight 1 − λ, and ½ with weight λ."""
    step = 1 - settings.trace_lambda / 2
    return Values([2 * step, step, 0])


def munchausen(_):
    """The best action is valued as by DQN. The other loses α times the floor: 0.9 of the scale."""
    return Values([2, 1, 0])


def qv2(_):
    """At w = 1, V takes a tenth of each of Q's steps, so V(s) = (Q(s, 0) + Q(s, 1)) / 10."""
    return Values([0.12, 0.1, 0], [0.124, 0.12, 0.1])


FIXED_POINTS = {
    **dict.fromkeys(["c51", "qr_dqn", "rainbow", "rdq"], optimal),
    "munchausen_dqn": munchausen,
    "distributional_dqv_max2": dqv_max2,
    **dict.fromkeys(["dqn", "double_dqn", "dueling_dqn", "bc_dqv_max", "q_learning"], optimal),
    **dict.fromkeys(["sarsa", "expected_sarsa", "tabular_sarsa"], on_policy),
    **dict.fromkeys(["dqv", "dqv2", "dueling_dqv", "qv"], on_policy),
    **dict.fromkeys(["dqv_max", "qv_max"], dqv_max),
    "dqv_max2": dqv_max2,
    "qv2": qv2,
    "pqn": pengs,
}
QUICK_CASES = [("dqv", None)]
CASES = [
    *((name, None) for name in FIXED_POINTS),  # None is the agent's own preset, or else `default`
    *((name, "parallel") for name in ("dqv", "dqv_max2")),
]


def mean_outputs(engine, steps):
    """A constant learning rate keeps the values moving about their fixed point."""
    snapshots = []
    for step in steps:
        train_until(engine, step)
        snapshots.append(predict(engine, observation=[0, 1, 2]))
    return {name: np.mean([each[name] for each in snapshots], axis=0) for name in snapshots[0]}


@pytest.mark.parametrize(
    ("agent", "preset"),
    [pytest.param(*case, marks=[] if case in QUICK_CASES else pytest.mark.slow) for case in CASES],
)
def test_fixed_point(agent, preset):
    engine = started(agent, "toy_envs:Wages-v0", RANDOM_PLAY, preset=preset)
    expected = FIXED_POINTS[agent](engine.config.settings)

    outputs = mean_outputs(engine, range(4000, 7001, 200))

    if agent == "munchausen_dqn":
        outputs["q_values"][:, 0] += 0.9 * last_weights(engine)["units"][0].item()
    np.testing.assert_allclose(outputs["q_values"], np.add.outer(expected.ahead, [0, 1]), atol=0.12)
    if "state_value" in outputs:
        np.testing.assert_allclose(outputs["state_value"], expected.v, atol=0.12)


@pytest.mark.slow
def test_qv_max2_drifts_as_its_published_form_does():
    """It has no fixed point here. V(2) stops at 0.1 as in QV2, so V(1)'s error stays 1 − 0.1."""
    engine = started("qv_max2", "toy_envs:Wages-v0", RANDOM_PLAY, preset=None)
    early, late = (mean_outputs(engine, [step]) for step in (2400, 4800))
    np.testing.assert_allclose(late["q_values"][1:], [[0.1, 1.1], [0, 1]], atol=1e-3)
    drift = late["state_value"][1] - early["state_value"][1]
    assert drift == pytest.approx(800 * 0.01 * 0.9, rel=0.01)  # visits × V's rate × the error


@pytest.mark.slow
def test_a_soft_rule_keeps_its_fixed_point_under_longer_returns():
    agent = {"heads": {"q": {"type": "q", "target": "mellowmax", "parameters": {"temperature": 1}}}}
    engine = started(
        agent, "toy_envs:Wages-v0", RANDOM_PLAY | {"scale_values": False, "n_step": 3}, preset=None
    )
    step = np.log((1 + np.e) / 2)  # 0.62, where a return that followed the best action gives 1
    q_values = mean_outputs(engine, range(4000, 7001, 200))["q_values"]
    np.testing.assert_allclose(q_values, np.add.outer([2 * step, step, 0], [0, 1]), atol=0.05)


def test_no_built_in_agent_is_left_out():
    assert set(Registry().files("agents")) == {*FIXED_POINTS, "qv_max2"}
