"""The targets of stored random trajectories, against rlax's for the same episodes."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from agent_internals import Step, agent_with, outputs, targets
from helpers import plan

from qvkeras.rules.distributions import Support, project, quantile_loss
from qvkeras.rules.values import Distribution

PYTHON = os.environ.get("QVKERAS_RLAX_PYTHON")
PEER = Path(__file__).with_name("rlax_peer.py")
STARTED_IN = Path.cwd()  # each test moves to a scratch folder

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="set QVKERAS_RLAX_PYTHON, as `make test-slow` does"),
]

GAMMA, EPSILON, COPIES, ROUNDS = 0.9, 0.3, 3, 12
RULES = ("max_q", "double_q", "sarsa", "expected_sarsa", "v")
OFF_POLICY = ("max_q", "double_q")
# Each head is named after its rule, and reads itself.
HEADS = {
    rule: {
        "type": "v" if rule == "v" else "q",
        "target": rule,
        "from": rule,
        "target_network": True,
    }
    for rule in RULES
}
AGENT = {"heads": HEADS, "act_with": "expected_sarsa"}
RETURNS = [
    {"n_step": 1},
    *(
        length | {"n_step_cut": cut}
        for length in ({"n_step": 3}, {"trace_lambda": 0.7}, {"trace_lambda": 0.7, "n_step": 3})
        for cut in (False, True)
    ),
]
# Each with the number of steps taken. The replay has wrapped, and stopped in mid-round.
SOURCES = [
    ({"replay": {"capacity": 13 * COPIES + 2}}, 61),
    ({"replay": {"type": "rollout", "rollout_steps": ROUNDS}}, 2 * ROUNDS * COPIES),
]


def random_steps(rng, count):
    """The copies take turns. A terminal step that ends no episode is a lost life."""
    states, actions = list(rng.normal(size=(COPIES, 2))), list(rng.integers(3, size=COPIES))
    for number in range(count):
        copy, ended = number % COPIES, rng.random() < 0.2
        facts = rng.random() < (0.5 if ended else 0.05), ended, rng.random() < 0.3
        after, next_action = rng.normal(size=2), rng.integers(3)
        yield Step(states[copy], actions[copy], rng.normal(), after, next_action, *facts)
        states[copy], actions[copy] = rng.normal(size=2) if ended else after, next_action


def episodes_of(steps, kept):
    """Step numbers as [episode, time], with -1 in front of short episodes: no return looks back."""
    episodes = []
    for copy in range(COPIES):
        episodes.append([])
        for number in (number for number in kept if number % COPIES == copy):
            episodes[-1].append(number)
            episodes += [[]] * steps[number].ended
    padded = np.full((len(kept) // 2, ROUNDS + 2), -1)
    for row, episode in zip(padded, filter(None, episodes), strict=False):
        row[-len(episode) :] = episode
    assert sorted(padded[padded >= 0]) == list(kept)
    return padded


def cases(settings, steps):
    """For each rule: what rlax is asked, the targets of qvkeras, and where they belong."""
    fixed = {"gamma": GAMMA, "num_envs": COPIES, "exploration.epsilon": EPSILON}
    config = plan(AGENT, "MountainCar-v0", fixed | settings | {"network.hidden": [4]})
    agent, all_steps = agent_with(config, steps), Step(*map(np.array, zip(*steps, strict=True)))
    length, trace = config.settings.n_step, settings.get("trace_lambda", 1.0)
    next_is_greedy = ~np.roll(all_steps.strayed, -COPIES)
    for rule in RULES:
        ours = targets(agent, rule, length)
        numbers = episodes_of(steps, range(len(steps) - len(ours), len(steps)))
        is_cut = rule in OFF_POLICY and settings.get("n_step_cut", False)
        columns = {
            "reward": all_steps.reward,
            "discount": GAMMA * ~all_steps.terminal,
            "lambda": trace * (next_is_greedy | (not is_cut)),
            "values": outputs(agent, f"{rule}-", all_steps.next_state),
            "online": outputs(agent, rule, all_steps.next_state),
            "next_action": all_steps.next_action,
            "epsilon": np.full(len(steps), EPSILON),
        }
        episodes = {name: column[numbers].tolist() for name, column in columns.items()}
        question = {"rule": rule, "n": settings.get("n_step", 1000), "episodes": episodes}
        yield question, ours[numbers % len(ours)], numbers >= 0, f"{rule} under {settings}"


def ask(questions):
    Path("cases.json").write_text(json.dumps(questions))
    done = subprocess.run(
        [STARTED_IN / PYTHON, "-I", PEER, "cases.json", "answers.json"],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return map(np.array, json.loads(Path("answers.json").read_text()))


def test_every_kind_of_return_equals_rlaxs():
    rng, asked = np.random.default_rng(0), []
    for kind, (source, count) in itertools.product(RETURNS, SOURCES):
        asked += cases(kind | source, list(random_steps(rng, count)))

    answers = ask([question for question, *_ in asked])

    for (_, ours, real, label), theirs in zip(asked, answers, strict=True):
        np.testing.assert_allclose(ours[real], theirs[real], atol=1e-5, err_msg=label)


def test_the_projection_and_the_quantile_loss_equal_rlaxs():
    rng, rows, questions, ours = np.random.default_rng(0), 40, [], []
    atoms, quantiles = np.float32(8 * rng.normal(size=(rows, 9))), rng.normal(size=(rows, 7))
    probabilities, levels = np.float32(rng.dirichlet([1] * 9, rows)), np.float32(rng.random(7))
    even = Distribution(atoms, np.full_like(atoms, 1 / 9))
    losses = [quantile_loss(np.float32(quantiles), levels, even, kappa) for kappa in (0, 0.5)]
    for support in (Support(21, even=True).atoms, Support(21, even=False).atoms):
        columns = {"atoms": atoms, "probabilities": probabilities, "quantiles": quantiles}
        columns |= {"support": np.tile(support, (rows, 1)), "levels": np.tile(levels, (rows, 1))}
        episodes = {name: column.tolist() for name, column in columns.items()}
        questions.append({"rule": "distributional", "episodes": episodes})
        ours.append(
            np.column_stack([project(Distribution(atoms, probabilities), support), *losses])
        )

    np.testing.assert_allclose(ours, list(ask(questions)), atol=1e-5, rtol=1e-5)
