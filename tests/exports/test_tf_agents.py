"""TF-Agents cannot be installed beside Gymnasium, so it runs in another interpreter."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from agent_internals import Step, agent_with, learn, weights_of
from sample_policies import make_run

import qvkeras
from qvkeras.runs.planning import plan_run

PYTHON = os.environ.get("QVKERAS_TF_AGENTS_PYTHON")
PEER = Path(__file__).with_name("tf_agents_peer.py")
STARTED_IN = Path.cwd()  # each test moves to a scratch folder

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="set QVKERAS_TF_AGENTS_PYTHON: see docs/tf-agents.md"),
]


def ask_tf_agents(*jobs):
    done = subprocess.run(
        [STARTED_IN / PYTHON, "-I", PEER, "answers.json"],
        input=json.dumps(jobs, default=lambda x: str(x) if isinstance(x, Path) else x.tolist()),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(Path("answers.json").read_text())


def test_exports_run_in_its_policy_and_driver():
    pole, masked, cards = (
        qvkeras.export(make_run(kind, kind, seed=1), format="tf-agents")
        for kind in ("mlp", "masked", "tuple")
    )
    masks, hands = np.eye(4, dtype=int), [(14, 10, 0), (21, 2, 1), (5, 5, 0)]
    driven, *actions = ask_tf_agents(
        ("drive", {"export": pole}),
        *(("act_masked", {"export": masked, "state": 3, "mask": mask}) for mask in masks),
        *(("act_on_tuple", {"export": cards, "hand": hand}) for hand in hands),
    )
    assert driven["episodes"] == 3 and set(driven["actions"]) == {0, 1}
    assert driven["actions"] == qvkeras.load("mlp").act(driven["observations"]).tolist()
    assert driven["accessors"] == [-1, {}, 8]  # six weights, the scale and the shift
    assert actions == [-1, 0, 1, 2, *qvkeras.load("tuple").act(hands)]


def test_its_dqn_and_double_dqn_compute_our_losses():
    random, size, gamma = np.random.default_rng(0), 32, 0.9
    data = {
        "observation": random.standard_normal((size, 4), np.float32),
        "next_observation": random.standard_normal((size, 4), np.float32),
        "action": random.integers(2, size=size, dtype=np.int32),
        "reward": random.standard_normal(size, np.float32),
        "goes_on": np.float32(random.random(size) < 0.7),
    }
    columns = (data[name] for name in ("observation", "action", "reward", "next_observation"))
    steps = [
        Step(*row, terminal=not goes_on, ended=True)
        for *row, goes_on in zip(*columns, data["goes_on"], strict=True)
    ]
    ours, jobs = [], []
    for name, peer in (("dqn", "DqnAgent"), ("double_dqn", "DdqnAgent")):
        for loss in ("squared", "huber"):
            settings = {"network.hidden": [16], "loss": loss, "gamma": gamma}
            settings |= {"replay.capacity": size, "batch_size": size, "warmup_steps": 0}
            config = plan_run(name, "CartPole-v1", preset="keras_rl", settings=settings)
            agent = agent_with(config, steps)
            weights = {"online": weights_of(agent)["q"], "lagging": weights_of(agent)["q-"]}
            job = {"agent": peer, "loss": loss, "gamma": gamma, "batch": data, **weights}
            jobs.append(("loss", job))
            ours.append(learn(agent)["q"])
    np.testing.assert_allclose(ours, ask_tf_agents(*jobs), rtol=1e-5)
    assert np.diff(sorted(ours)).min() > 1e-3  # or the four checks could be one
