"""Grading functions and runs."""

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import last_weights, plan

import qvkeras
from qvkeras.everyday import grade
from qvkeras.everyday.__main__ import main
from qvkeras.files import write_json
from qvkeras.runs.folder import RunFolder
from qvkeras.training.engines import make_engine


def order_up_to_16(observations):
    return np.clip(16 - observations.sum(axis=-1), 0, 10)


def untrained_run(name, settings=None, seed=0, **args):
    config = plan("dqn", f"qvkeras.everyday:{name}", settings, env_args=args, seed=seed)
    engine, run = make_engine(config), RunFolder.new(config)
    engine.begin()
    run.write_config(config)
    run.write_weights("best", last_weights(engine))
    write_json(run.summary_file, {"best": None})
    return run.path


def test_a_score_is_what_a_long_simulation_earns():
    env = gym.make("LostSales-v0").unwrapped
    observation, total = env.reset(seed=0)[0], 0.0
    for _ in range(20_000):
        observation, reward, *_ = env.step(order_up_to_16(observation))
        total += reward
    assert grade(order_up_to_16, "LostSales-v0").score == pytest.approx(total / 20_000, rel=0.02)


def test_scores_follow_the_units_and_shares_do_not():
    plain = grade(order_up_to_16, "LostSales-v0")
    other = grade(order_up_to_16, "qvkeras.everyday:LostSales-v0", {"unit": 1e6, "bonus": 5e6})
    assert other[:3] == pytest.approx([score * 1e6 + 5e6 for score in plain[:3]])
    assert other[3:] == plain[3:]
    assert plain.cost_above_optimum == pytest.approx(plain.score / plain.optimum - 1)
    assert 0 < plain.gap_closed < 1


def test_a_function_is_given_the_masks():
    accept_all = grade(lambda _, action_mask: action_mask[:, 1], "Admission-v0")
    assert accept_all.gap_closed == pytest.approx(0)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ((order_up_to_16,), "Pass env="),
        ((order_up_to_16, "CartPole-v1"), "not an everyday task"),
        ((order_up_to_16, "LostSales-v0", {"lead_time": 5}), "up to a lead_time of 4"),
        ((order_up_to_16, "LostSales-v0", {"lead_time": 0}), "at least 1"),
        ((order_up_to_16, "LostSales-v0", {"unit": 0}), "above 0"),
        ((order_up_to_16, "Pricing-v0", {"bonus": 1}), "bonus"),
        ((order_up_to_16, "Pricing-v0", {"max_episode_steps": 5}), "whole episodes"),
        ((order_up_to_16, "Curing-v0"), "0 to 2"),
        ((lambda _: 0, "Curing-v0"), "one action for each"),
    ],
)
def test_a_faulty_request_is_explained(request_, message):
    with pytest.raises(qvkeras.InputError, match=message):
        grade(*request_)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Battery-v0", {}), ("Admission-v0", {"action_mask": False}), ("Maintenance-v0", {})],
)
def test_a_run_names_its_own_task(name, settings):
    run = untrained_run(name, settings, unit=10)
    act = qvkeras.load(run).act
    function = (lambda batch, action_mask: act(batch)) if settings else act
    assert grade(run) == grade(function, name, {"unit": 10})


def test_the_command_groups_runs_by_task():
    runs = [untrained_run("LostSales-v0", seed=seed, penalty=9) for seed in range(3)]
    RunFolder(runs.pop()).summary_file.unlink()
    low, high = sorted(grade(run).score for run in runs)
    result = CliRunner().invoke(main, ["runs"], catch_exceptions=False)
    assert "LostSales-v0 (penalty=9): optimum -6.09364" in result.stdout
    assert f"dqn  seeds 2  score {(low + high) / 2:.5g} ({low:.5g} to {high:.5g})" in result.stdout
    assert "seed2: it failed, or has not ended" in result.stderr


def test_the_command_needs_a_run():
    result = CliRunner().invoke(main, ["."])
    assert (result.exit_code, "no finished run" in result.stderr) == (2, True)
