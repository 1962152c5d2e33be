"""Each task agrees with its exact model, and is worth learning."""

import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import batch_space, iterate
from helpers import ROOT

from qvkeras.everyday import TASKS, solver
from qvkeras.everyday.grading import solve

LOST_SALES = [("LostSales-v0", {"penalty": p, "lead_time": n}) for p in (4, 9) for n in (2, 3, 4)]
SUITE = LOST_SALES + [(name, {}) for name in TASKS[1:]]
SIMULATED = [(name, {}) for name in TASKS] + [
    ("LostSales-v0", {"penalty": 9, "lead_time": n}) for n in (1, 3)
]


def key(observation):
    parts = observation.values() if isinstance(observation, dict) else [observation]
    return b"".join(np.asarray(part, float).tobytes() for part in parts)


def assert_unbiased(errors):
    assert abs(np.mean(errors)) <= 4 * np.std(errors) / len(errors) ** 0.5 + 1e-9


@pytest.mark.parametrize(("name", "args"), SIMULATED, ids=str)
def test_the_model_predicts_each_step(name, args):
    """Good, constant and random play each reach states that the others miss."""
    env, model, rng = gym.make(name, **args), solve(name, args).model, np.random.default_rng(0)
    states, actions = model.rewards.shape
    seen = iterate(batch_space(env.observation_space, states), model.observations)
    numbers = {key(observation): number for number, observation in enumerate(seen)}
    assert len(numbers) == states
    best, steps = solver.optimal_policy(model, 0.99), []
    constant, _ = solver.best_constant(model)
    observation, info = env.reset(seed=0)
    for step, random_action in enumerate(rng.integers(actions, size=18_000)):  # some are illegal
        state = numbers[key(observation)]
        assert model.masks is None or (info["action_mask"] == model.masks[state]).all()
        action = (best[state], constant, random_action)[step // 6000]
        observation, reward, ended, cut, info = env.step(action)
        assert ended or not cut or model.horizon is None
        steps.append((state * actions + action, reward, -1 if ended else numbers[key(observation)]))
        if ended or cut:
            observation, info = env.reset()
            assert model.start[numbers[key(observation)]] > 0
    rows, rewards, following = map(np.array, zip(*steps, strict=True))
    goes_on = following >= 0
    assert (model.transitions[rows[goes_on], following[goes_on]] > 0).all()
    assert_unbiased(rewards - model.rewards.ravel()[rows])
    for probe in (np.ones(states), np.arange(states), model.rewards.mean(axis=1)):
        assert_unbiased(goes_on * probe[following] - (model.transitions @ probe)[rows])


@pytest.mark.parametrize(("lead_time", "cost"), [(1, 4.04), (2, 4.40), (3, 4.60), (4, 4.73)])
def test_zipkins_optimal_costs(lead_time, cost):
    assert round(solve("LostSales-v0", {"penalty": 4, "lead_time": lead_time}).optimum, 2) == -cost


@pytest.mark.parametrize(("name", "args"), SUITE, ids=str)
def test_a_constant_falls_short_and_discounting_does_not(name, args):
    model, optimum, constant = solve(name, args)
    discounted = solver.score(model, solver.optimal_policy(model, 0.99))
    assert optimum - constant > 0.1 * abs(optimum)
    assert 0.995 <= (discounted - constant) / (optimum - constant) <= 1 + 1e-6


def test_the_manual_gives_the_true_figures():
    page = (ROOT / "docs/everyday.md").read_text().replace("−", "-").replace(",", "")
    rows = re.findall(r"\| (-?[\d.]+) \| (-?[\d.]+) \|$", page, re.MULTILINE)
    assert np.array(rows, float) == pytest.approx(
        np.array([solve(*task)[1:] for task in SUITE]), rel=5e-4
    )


@pytest.mark.parametrize("name", TASKS)
def test_gymnasium_accepts_the_task(name):
    check_env(gym.make(name).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("name", TASKS)
def test_unit_and_bonus_change_only_the_rewards(name):
    bonus = {} if solve(name).model.horizon else {"bonus": 7.0}
    plain, other = gym.make(name), gym.make(name, unit=1e-3, **bonus)
    model = solve(name).model
    seen = iterate(batch_space(plain.observation_space, len(model.start)), model.observations)
    policy = dict(zip(map(key, seen), solver.optimal_policy(model), strict=True))
    observation, _ = plain.reset(seed=0)
    other.reset(seed=0)
    ended = cut = False
    while not (ended or cut):
        action = policy[key(observation)]
        observation, reward, ended, cut, _ = plain.step(action)
        assert other.step(action)[1] == pytest.approx(reward * 1e-3 + bonus.get("bonus", 0))


def test_making_a_task_loads_no_heavy_library():
    script = (
        "import sys, gymnasium; gymnasium.make('qvkeras.everyday:Battery-v0');"
        "assert not {'scipy', 'tensorflow', 'keras'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
