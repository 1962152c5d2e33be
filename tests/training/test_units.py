"""The default preset learns the same whatever the rewards' units, and answers in those units."""

import numpy as np
import pytest
from helpers import last_weights, plan, predict, started, train_until

import qvkeras
from qvkeras.runs.folder import RunFolder
from qvkeras.training.engines import make_engine

SHORT = {"gamma": 0.9, "steps": 4000}
RIGHT_AND_WRONG = [[10, 9], [9, 10]]  # Q of `Cues` that never end


def values_in(agent, env, cases, settings=SHORT):
    """Q of states 0 and 1 under each case's arguments. One compiled program serves them all."""
    configs = [plan(agent, env, settings, preset=None, env_args=args) for args in cases]
    engine = make_engine(configs[0])
    for config in configs:
        engine.restart(config)
        engine.begin()
        train_until(engine, config.settings.steps)
        outputs = predict(engine, observation=range(config.spaces.leaves[0].counts[0]))
        yield outputs["q_values"].astype(float), outputs["action"].tolist()


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("dqv_max2", {"exploration.epsilon": 0.02}),
        ("q_learning", {}),
        pytest.param(
            "dqn", {"loss": "huber", "replay.type": "prioritized"}, marks=pytest.mark.slow
        ),
        pytest.param("dqn", {"exploration.type": "boltzmann"}, marks=pytest.mark.slow),
        pytest.param(
            "dqn", {"replay.type": "rollout", "replay.epochs": 16}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_factor_or_a_constant_changes_only_the_units(agent, settings):
    cases = [{"unit": 1e-6}, {"unit": 1e9}, {"unit": 1, "bonus": 5000}, {"unit": 2, "bonus": -300}]
    found = values_in(agent, "unit_envs:Cues-v0", cases, SHORT | settings)
    for case, (q_values, actions) in zip(cases, found, strict=True):
        assert actions == [0, 1]
        plain = (q_values - 10 * case.get("bonus", 0)) / case["unit"]
        np.testing.assert_allclose(plain, RIGHT_AND_WRONG, atol=0.3, err_msg=str(case))


@pytest.mark.slow
def test_a_late_first_reward_or_a_late_rise_is_learned():
    cases = [
        {"unit": 1e-6, "quiet": 1500},
        {"unit": 1e9, "quiet": 1500},
        {"unit": 1e6, "quiet": 1500, "bonus": 1},
    ]
    settings = SHORT | {"steps": 8000, "replay.capacity": 1000}
    found = values_in("dqn", "unit_envs:Cues-v0", cases, settings)
    for case, (q_values, _) in zip(cases, found, strict=True):
        np.testing.assert_allclose(q_values / case["unit"], RIGHT_AND_WRONG, atol=0.3)


@pytest.mark.slow
def test_a_late_first_termination_does_not_change_the_task():
    """Taking the mean reward out would make staying free, and leaving a loss."""
    cases = [{"unit": unit, "closed": 1500} for unit in (1e-6, 1e9)]
    settings = SHORT | {"steps": 6000, "replay.capacity": 1000}
    found = values_in("dqn", "unit_envs:LateExit-v0", cases, settings)
    for case, (q_values, _) in zip(cases, found, strict=True):
        np.testing.assert_allclose(q_values / case["unit"], [[-1 - 0.9 * 3, -3]], atol=0.1)


def test_exploration_waits_for_the_first_reward_that_differs():
    settings = {"steps": 2000, "exploration.epsilon": {"start": 1, "end": 0, "over": 500}}
    engine = started("dqn", "unit_envs:Cues-v0", settings, preset=None, env_args={"quiet": 1000})
    epsilon = {row["step"]: row["exploration"] for row in train_until(engine, 1600)}
    assert [epsilon[step] for step in (1000, 1250, 1600)] == pytest.approx([1, 0.5, 0], abs=0.03)
    assert last_weights(engine)["units"][0].item() > 0


@pytest.mark.slow
def test_dqv_max2_stays_bounded_on_a_task_with_a_cycle():
    engine = started("dqv_max2", "qvkeras.everyday:Battery-v0", {"steps": 10_000}, preset=None)
    mean_q = [row["mean_q"] for row in train_until(engine, 10_000)[1:]]
    assert np.abs(mean_q).max() < 910 / (1 - 0.99) * 1.5  # the optimum earns 910 a step


@pytest.mark.slow
def test_a_short_run_in_large_units_is_solved_and_its_schedules_outlast_a_resume():
    args = {"unit": 1e6, "ends": True}
    run = qvkeras.train("dqv_max2", "unit_envs:Cues-v0", env_args=args, steps=3000)
    assert run.mean_return == 1e7
    assert qvkeras.load(run.saved_model).q_values(0).min() > 1e6
    before = RunFolder(run).read_config().settings
    assert before.optimizer.learning_rate.over == 3000

    qvkeras.resume(run, steps=3500, export=False)

    assert RunFolder(run).read_config().settings == before.model_copy(update={"steps": 3500})
