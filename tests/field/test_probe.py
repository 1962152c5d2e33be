"""Environments whose copies are not many, independent and repeatable."""

import random

import numpy as np
import pytest
from helpers import assert_same_run, assert_same_weights, plan

import qvkeras
from field.global_dice import RareDice
from field.running import Notices, env_id, train
from field.small_envs import Licensed, Signs

ONE_OBJECT = Signs()


@pytest.mark.parametrize(
    ("env", "arguments", "obstacle"),
    [
        (env_id("Signs"), {}, None),
        (env_id("Licensed"), {}, "limited"),
        (env_id("Licensed"), {"seats": 5}, "limited"),
        (env_id("Licensed"), {"seats": 6}, None),
        (env_id("Remote"), {}, "entangled"),
        (env_id("SharedDice"), {}, "entangled"),
        (lambda: ONE_OBJECT, {}, "entangled"),
        (env_id("Clockwork"), {}, "unrepeatable"),
    ],
)
def test_the_probe_falls_back_to_one_copy(env, arguments, obstacle):
    config = plan("dqn", env, {"num_envs": 5}, env_args=arguments)
    assert (config.obstacle, config.settings.num_envs) == (obstacle, 1 if obstacle else 5)
    assert not Licensed.seated


def test_single_env_takes_no_step_before_training():
    class Live(Signs):
        def step(self, action):
            raise AssertionError

    assert plan("dqn", Live).obstacle == "faulty"
    assert plan("dqn", Live, {"single_env": True}).obstacle is None


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Remote", "disturb each other"),
        pytest.param("Clockwork", "does not repeat itself", marks=pytest.mark.slow),
    ],
)
def test_one_copy_gets_the_true_score_with_no_option(name, cause):
    run = train(name, {"num_envs": 5}, callbacks=[notices := Notices()])
    assert run.mean_return == qvkeras.evaluate(run)["mean_return"] == 10
    assert cause in notices[0]


def test_lending_the_only_copy_to_evaluation_changes_no_weights():
    with pytest.warns(UserWarning, match="cannot have that many copies open"):
        run = train("Licensed", {"evaluation.every": 35}, steps=155)
    run = qvkeras.resume(run, steps=300)

    assert run.mean_return == qvkeras.evaluate(run.saved_model)["mean_return"] == 10
    assert_same_weights(run, train("Signs", {"evaluation.every": 0}))
    assert not Licensed.seated


def test_evaluation_makes_do_with_the_copies_that_open():
    assert train("Licensed", {"num_envs": 2}, env_args={"seats": 4}).mean_return == 10


@pytest.mark.slow
def test_global_generators_repeat_in_workers_and_across_a_resume():
    env, runs = "field.global_dice:GlobalDice-v0", []
    for steps, workers in [(300, 1), (153, 2)]:
        np.random.seed(steps)
        random.seed(steps)
        runs.append(train(env, {"num_envs": 3}, steps=steps, env_workers=workers))
    assert_same_run(runs[0], qvkeras.resume(runs[1], steps=300, export=False))
    assert qvkeras.evaluate(runs[0])["returns"] == runs[0].summary["best"]["returns"]


def test_a_global_draw_that_the_probe_never_meets_repeats_too():
    env = plan("dqn", RareDice).env.make()
    starts = [env.reset(seed=3)[0].tolist() for _ in range(30)]
    assert starts == starts[:1] * 30


@pytest.mark.slow
def test_minatar_repeats_its_score_and_resumes_exactly():
    pytest.importorskip("minatar")
    settings = {"num_envs": 2, "evaluation.final_episodes": 60}
    whole, part = (train("MinAtar/Breakout-v1", settings, steps=steps) for steps in (400, 205))
    assert_same_run(
        whole, qvkeras.resume(part, steps=400, export=False, callbacks=[n := Notices()])
    )
    assert qvkeras.evaluate(whole)["returns"] == whole.summary["best"]["returns"]
    assert not n
