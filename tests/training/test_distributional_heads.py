"""Each kind of head learns a return that is 1 three times in ten, and else 0."""

import numpy as np
import pytest
from helpers import assert_same_run, last_weights, plan, predict, started, train_until

import qvkeras
from qvkeras.training.engines import make_engine

GAMMA, STEPS = 0.5, 8000


def with_distribution(parent, **distribution):
    heads = ["q", "v"] if parent.startswith("dqv") else ["q"]
    return {"extends": parent, "heads": {name: {"distribution": distribution} for name in heads}}


def learned(agent, units, settings=None):
    settings = {"gamma": GAMMA, "steps": STEPS, "exploration.epsilon": 1} | (settings or {})
    env = "unit_envs:Lottery-v0"
    configs = [plan(agent, env, settings, preset=None, env_args={"unit": unit}) for unit in units]
    engine = make_engine(configs[0])
    for unit, config in zip(units, configs, strict=True):
        engine.restart(config)
        engine.begin()
        train_until(engine, config.settings.steps)
        outputs = predict(engine, observation=[0, 1])
        prizes = unit * np.array([GAMMA, 1])[:, None]
        yield (
            outputs["q_values"] / prizes,
            outputs["atoms"] / prizes[..., None],
            outputs["probabilities"],
        )


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("c51", {}),
        ("qr_dqn", {}),
        (with_distribution("dqv_max2", type="categorical"), {}),
        (with_distribution("dqv2", type="quantile", atoms=20), {"trace_lambda": 0.3}),
        (
            with_distribution("expected_sarsa", type="categorical"),
            {"replay": {"type": "rollout", "rollout_steps": 64, "epochs": 1}, "steps": 60_000},
        ),
    ],
)
@pytest.mark.slow
def test_the_two_points_are_learned_through_time_limits_in_any_units(agent, settings):
    for means, atoms, probabilities in learned(agent, [1, 10_000], settings):
        np.testing.assert_allclose(means, 0.3, atol=0.05)
        for point, share in ((0, 0.7), (1, 0.3)):
            near = np.sum(probabilities * (abs(atoms - point) < 0.3), axis=2)
            np.testing.assert_allclose(near, share, atol=0.07)


@pytest.mark.slow
def test_hl_gauss_learns_the_mean():
    for means, _, _ in learned(with_distribution("dueling_dqn", type="hl_gauss"), [1, 10_000]):
        np.testing.assert_allclose(means, 0.3, atol=0.05)


@pytest.mark.slow
def test_a_given_range_is_in_the_users_units():
    agent = with_distribution("dqn", type="categorical", atoms=3, low=0, high=800)
    [(_, atoms, probabilities)] = learned(agent, [800])
    np.testing.assert_allclose(atoms[1], [[0, 0.5, 1]] * 2, atol=1e-6)
    np.testing.assert_allclose(probabilities[:, 0], [[0.7, 0.3, 0], [0.7, 0, 0.3]], atol=0.04)


@pytest.mark.parametrize(
    ("heads", "reason"),
    [
        ({"q": {"distribution": {"type": "quantile"}}}, "knows only the mean"),
        ({"v": {"distribution": {"type": "hl_gauss"}}}, "blends them atom by atom"),
        ({"q": {"distribution": {"type": "quantile", "low": 0, "high": 1}}}, "belongs to"),
        ({"q": {"distribution": {"type": "hl_gauss", "low": 0}}}, "both low and high"),
        ({"q": {"parameters": {"temperature": 1}}}, "It has none"),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_reason(heads, reason):
    with pytest.raises(qvkeras.InputError, match=reason):
        plan({"extends": "dqv_max2", "heads": heads}, "CartPole-v1")


def test_a_longer_return_that_no_head_can_take_is_refused():
    agent = {"extends": "c51", "heads": {"q": {"target": "munchausen"}}}
    assert plan(agent, "CartPole-v1", preset="parallel").agent.chain("q", 32) == ("q",)
    with pytest.raises(qvkeras.InputError, match="one-step returns only"):
        plan(agent, "CartPole-v1", {"trace_lambda": 0.8})


def test_noise_explores_and_is_learned_but_is_in_no_stored_weight():
    engine = started("dqn", "toy_envs:Wages-v0", {"network.noisy": True, "exploration.epsilon": 0})
    plain = started("dqn", "toy_envs:Wages-v0")
    np.testing.assert_equal(last_weights(engine), last_weights(plain))
    sigma = engine.agent.heads.trainable("q")[-1]
    at_first = sigma.numpy()

    returns = [row["return"] for row in train_until(engine, 1500)]

    assert len(set(returns[:20])) > 1
    assert np.mean(returns[-20:]) == 3
    assert np.abs(sigma).mean() < np.abs(at_first).mean()


@pytest.mark.slow
def test_rainbow_resumes_exactly_and_exports_its_distribution():
    fixed = {"replay.beta": 0.5, "optimizer.learning_rate": 0.001, "exploration.repeat_share": 0}
    options = {"settings": fixed | {"num_envs": 3}, "export": False}
    whole = qvkeras.train("rainbow", "toy_envs:Drift-v0", steps=600, **options)
    part = qvkeras.train("rainbow", "toy_envs:Drift-v0", steps=301, **options)
    assert_same_run(qvkeras.resume(part, steps=600, export=False), whole)

    for format in ("savedmodel", "keras", "tflite", "onnx"):
        policy = qvkeras.load(qvkeras.export(whole, format, format=format))
        outputs = policy.answer({"observation": [[0.5, -1]] * 2})
        means = np.sum(outputs["atoms"] * outputs["probabilities"], axis=2)
        np.testing.assert_allclose(means, outputs["q_values"], rtol=1e-4)
        np.testing.assert_array_equal(*outputs["q_values"])
