"""Each agent's update against the papers' equations in NumPy, differentiated numerically."""

import numpy as np
import pytest
from agent_internals import Step, agent_with, learn, prioritize, sampling_weights, weights_of
from helpers import plan

RATE, W, TAU, EPSILON, GAMMA = 0.3, 0.4, 0.25, 0.2, 0.9
SETTINGS = {
    "optimizer": {"name": "sgd", "learning_rate": RATE},
    "network": {"hidden": [5], "activation": "tanh", "initializer": "fan_in", "standardize": False},
    "q_weight": W,
    "target_network": {"tau": TAU},
    "exploration.epsilon": EPSILON,
    "replay": {"type": "uniform", "capacity": 6},
    "batch_size": 6,
    "warmup_steps": 0,
}
rng = np.random.default_rng(0)
S, S2, R = 2 * rng.normal(size=(6, 2)), 2 * rng.normal(size=(6, 2)), rng.normal(size=6)
A, A2 = np.array([0, 1, 2, 2, 1, 0]), np.array([1, 1, 0, 2, 2, 0])
# Rows 1 and 4 are terminal. A cut-off transition keeps its discount, like the rest.
D = GAMMA * np.array([1, 0, 1, 1, 0, 1])
ROWS = np.arange(6)
STEPS = [Step(S[i], A[i], R[i], S2[i], A2[i], terminal=not D[i], ended=True) for i in ROWS]


def forward(weights, x, aggregation="mean"):
    hidden = np.tanh(x @ weights[0] + weights[1])
    outputs = [hidden @ k + b for k, b in zip(weights[2::2], weights[3::2], strict=True)]
    if len(outputs) == 1:
        return outputs[0]
    value, advantage = sorted(outputs, key=lambda output: output.shape[1])
    baseline = {"mean": advantage.mean(1), "max": advantage.max(1), "sum": np.zeros(6)}
    return value + advantage - baseline[aggregation][:, None]


def q(weights, x=S, a=A, aggregation="mean"):
    return forward(weights, x, aggregation)[ROWS, a]


def v(weights, x=S):
    return forward(weights, x)[:, 0]


def max_q(weights, x=S2, aggregation="mean"):
    return forward(weights, x, aggregation).max(axis=1)


def expected_q(n):
    greedy = np.eye(3)[forward(n["q"], S2).argmax(axis=1)]
    return (((1 - EPSILON) * greedy + EPSILON / 3) * forward(n["q-"], S2)).sum(axis=1)


def dueling(how):
    return {"q": lambda own, n: R + D * max_q(n["q-"], S2, how) - q(own, S, A, how)}


# The error of each head, in update order. `own` is differentiated and `n` is held constant.
Q_FROM_V = {"q": lambda own, n: R + D * v(n["v"], S2) - q(own)}
Q_FROM_V_COPY = {"q": lambda own, n: R + D * v(n["v-"], S2) - q(own)}
V_FROM_MAX_Q = {"v": lambda own, n: R + D * max_q(n["q-"]) - v(own)}
ERRORS = {
    "dqn": {"q": lambda own, n: R + D * max_q(n["q-"]) - q(own)},
    "double_dqn": {
        "q": lambda own, n: R + D * q(n["q-"], S2, forward(n["q"], S2).argmax(axis=1)) - q(own)
    },
    "dueling_dqn": dueling("mean"),
    "sarsa": {"q": lambda own, n: R + D * q(n["q"], S2, A2) - q(own)},
    "expected_sarsa": {"q": lambda own, n: R + D * expected_q(n) - q(own)},
    "dqv": {"v": lambda own, n: R + D * v(n["v-"], S2) - v(own)} | Q_FROM_V_COPY,
    "dqv_max": V_FROM_MAX_Q | Q_FROM_V,
    "dqv2": {"v": lambda own, n: R + D * v(n["v-"], S2) - W * q(n["q"]) - (1 - W) * v(own)}
    | Q_FROM_V_COPY,
    "dqv_max2": {"v": lambda own, n: R + D * max_q(n["q-"]) - W * q(n["q"]) - (1 - W) * v(own)}
    | Q_FROM_V,
    "bc_dqv_max": {"v": lambda own, n: max_q(n["q"], S) - v(own)} | Q_FROM_V_COPY,
}
CASES = [
    *[pytest.param(name, errors, id=name) for name, errors in ERRORS.items()],
    *[
        pytest.param(
            {"extends": "dueling_dqn", "heads": {"q": {"aggregation": how}}}, dueling(how), id=how
        )
        for how in ("max", "sum")
    ],
    pytest.param(
        {"extends": "dqv_max", "update_order": ["q", "v"]}, Q_FROM_V | V_FROM_MAX_Q, id="q first"
    ),
]


def test_rdq_adds_its_penalty_on_both_streams():
    agent = make_agent({"extends": "rdq", "heads": {"q": {"penalty": 0.2}}})
    nets = weights_of(agent)

    def objective(own):
        hidden = np.tanh(S @ own[0] + own[1])
        streams = np.hstack([hidden @ own[2] + own[3], hidden @ own[4] + own[5]])
        errors = dueling("sum")["q"](own, nets)
        return np.mean(errors**2 / 2 + 0.2 * (streams**2).sum(axis=1) / 2)

    learn(agent)

    assert_close({"q": weights_of(agent)["q"]}, {"q": descend(nets["q"], objective)}, atol=2e-6)


def make_agent(spec, **settings):
    return agent_with(plan(spec, "MountainCar-v0", SETTINGS | settings), STEPS)


def descend(weights, objective):
    moved = [w.copy() for w in weights]
    for array, result in zip(weights := [w.copy() for w in weights], moved, strict=True):
        for index in np.ndindex(array.shape):
            array[index] += 1e-6
            higher = objective(weights)
            array[index] -= 2e-6
            result[index] -= RATE * (higher - objective(weights)) / 2e-6
            array[index] += 1e-6
    return moved


def assert_update(agent, errors, loss=np.square, **how):
    nets, losses = weights_of(agent), {}
    for name, error in errors.items():
        losses[name] = loss(error(nets[name], nets)).mean()
        nets[name] = descend(nets[name], lambda own, error=error: loss(error(own, nets)).mean())
    for name in [name for name in nets if name.endswith("-")]:
        pairs = zip(nets[name], nets[name[:-1]], strict=True)
        nets[name] = [(1 - TAU) * copy + TAU * online for copy, online in pairs]

    assert learn(agent, **how) == pytest.approx(losses, rel=1e-5)
    assert_close(weights_of(agent), nets, atol=2e-6)


def assert_close(actual, expected, atol):
    assert actual.keys() == expected.keys()
    for name in expected:
        for a, b in zip(actual[name], expected[name], strict=True):
            np.testing.assert_allclose(a, b, rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize(("spec", "errors"), CASES)
def test_update_matches_the_equations(spec, errors):
    assert_update(make_agent(spec), errors)


def test_update_is_the_same_under_xla():
    assert_update(make_agent("dqv_max2"), ERRORS["dqv_max2"], jit_compile=True)


def test_update_is_the_same_when_only_its_parts_are_compiled():
    agent = agent_with(plan("dqv_max2", "MountainCar-v0", SETTINGS), STEPS, fused=True)
    assert_update(agent, ERRORS["dqv_max2"])


def test_without_copies_q_reads_the_v_that_was_just_updated():
    agent = make_agent("dqv", target_network=None)
    assert_update(agent, {"v": lambda own, n: R + D * v(n["v"], S2) - v(own)} | Q_FROM_V)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("half_squared", lambda e: e * e / 2),
        ("huber", lambda e: np.minimum(abs(e), 1) * (abs(e) - np.minimum(abs(e), 1) / 2)),
    ],
)
def test_other_losses(name, loss):
    assert_update(make_agent("dqn", loss=name), ERRORS["dqn"], loss)


def test_classical_form_moves_v_by_the_whole_error():
    spec = {"extends": "dqv_max2", "heads": {"v": {"form": "classical"}}}
    # At w = 1 the error is Q's. The last two terms cancel in value, and give V its gradient.
    errors = {"v": lambda own, n: R + D * max_q(n["q-"]) - q(n["q"]) + v(n["v"]) - v(own)}
    assert_update(make_agent(spec, q_weight=1), errors | Q_FROM_V)


@pytest.mark.parametrize(("mixed", "base"), [("dqv2", "dqv"), ("dqv_max2", "dqv_max")])
def test_w_mixed_at_zero_is_exactly_its_base(mixed, base):
    agents = [make_agent(mixed, q_weight=0), make_agent(base)]
    for agent in agents:
        learn(agent)
    assert_close(*map(weights_of, agents), atol=0)


def test_a_learning_rate_factor_scales_its_own_heads_step():
    agent = make_agent({"extends": "dqv", "heads": {"v": {"learning_rate_factor": 0.25}}})
    nets, errors = weights_of(agent), ERRORS["dqv"]
    expected = {
        "v": descend(nets["v"], lambda own: 0.25 * np.mean(errors["v"](own, nets) ** 2)),
        "q": descend(nets["q"], lambda own: np.mean(errors["q"](own, nets) ** 2)),
    }
    learn(agent)
    assert_close({name: weights_of(agent)[name] for name in "vq"}, expected, atol=2e-6)


def test_a_shared_trunk_is_moved_by_each_head_in_turn():
    agent = make_agent("dqv", **{"network.shared_trunk": True})
    nets = weights_of(agent)
    new_v = descend(nets["v"], lambda own: np.mean(ERRORS["dqv"]["v"](own, nets) ** 2))
    new_q = descend(
        new_v[:2] + nets["q"][2:], lambda own: np.mean(ERRORS["dqv"]["q"](own, nets) ** 2)
    )
    learn(agent)
    after = {name: weights_of(agent)[name] for name in "vq"}
    assert_close(after, {"v": new_q[:2] + new_v[2:], "q": new_q}, atol=2e-6)


def test_packing_weights_does_not_change_what_adam_does():
    adam = {"name": "adam", "learning_rate": 0.01}
    # A clipnorm that never bites turns packing off.
    agents = [make_agent("dqv", optimizer=adam | extra) for extra in ({}, {"clipnorm": 1e9})]
    assert [len(agent.heads.trainable("q")) for agent in agents] == [1, 4]
    for agent in agents * 3:
        learn(agent)
    assert_close(*map(weights_of, agents), atol=1e-6)


def test_importance_weights_scale_each_loss_and_the_errors_become_the_priorities():
    replay = {"type": "prioritized", "capacity": 6, "alpha": 1, "beta": 0.5}
    agent, priorities = make_agent("dqn", replay=replay), np.array([16.0, 9, 1, 4, 2, 5])
    prioritize(agent, priorities)
    nets = weights_of(agent)
    errors = abs(ERRORS["dqn"]["q"](nets["q"], nets))

    assert_update(agent, ERRORS["dqn"], lambda e: e**2 / priorities**0.5, shares=priorities)

    expected = errors[1:].min() / np.array([16, *errors[1:]])
    assert sampling_weights(agent) == pytest.approx(expected, rel=1e-3)
