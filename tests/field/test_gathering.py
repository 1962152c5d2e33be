"""What must hold however experience is gathered."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import plan

import qvkeras
from field.running import GATHERINGS, env_id, train
from field.small_envs import Rooms
from qvkeras.runs.folder import read_columns

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("agent", "gathering"),
    [
        ("double_dqn", "5 copies"),
        pytest.param("double_dqn", "1 copy", marks=slow),
        pytest.param("pqn", "rollouts", marks=slow),
        *(pytest.param("sarsa", name, marks=slow) for name in GATHERINGS),
        pytest.param("dqv", "rollouts", marks=slow),
    ],
)
def test_limits_masks_and_odd_spaces_give_the_known_values(agent, gathering):
    settings = GATHERINGS[gathering] | {
        "exploration.epsilon": 1,
        "n_step": 3,
        "n_step_cut": True,
        "network": {"hidden": [32], "activation": "elu"},  # dead ReLUs would merge rooms
        "optimizer.learning_rate": {"start": 0.02, "end": 0.0002, "over": 7000},
        "evaluation.every": 0,
        "evaluation.final_episodes": 30,
    }
    if gathering == "rollouts":
        settings |= {"replay.epochs": 16}
    run = train("Rooms", settings, agent, steps=8000, export=True)
    policy = qvkeras.load(run.saved_model)

    def q(room, policy=policy):
        return policy.q_values(Rooms.view(room), Rooms.mask(room))

    quiz = 1 / 6 if agent in ("sarsa", "dqv") else 1  # these learn the value of random play
    known = {Rooms.LOOP: 10, Rooms.HALL: -9, Rooms.STAIRS: 5 * 0.9**3, Rooms.LOBBY: 0.9 * quiz}
    for room, value in known.items():
        np.testing.assert_allclose(q(room), value, atol=0.25, err_msg=f"room {room}")
    np.testing.assert_allclose(q(Rooms.HALL), q(Rooms.HALL, qvkeras.load(run)), atol=1e-5)
    for room, door in {Rooms.TOLL: (1, 1), Rooms.QUIZ: Rooms.RIGHT_DOOR}.items():
        action = policy.act(Rooms.view(room), Rooms.mask(room))
        assert tuple(action) == door and Rooms.action_space.contains(action)
    assert set(run.summary["best"]["returns"]) == {5, -10, 0, 1}
    assert qvkeras.evaluate(run.saved_model)["returns"] == run.summary["best"]["returns"]
    episodes = read_columns(run.run_dir / "episodes.csv")
    logged = set(zip(episodes["length"], episodes["return"], strict=True))
    assert logged == {(5, 5), (2, -10), (3, 0), (1, 5), (2, 0), (2, 1)}


@pytest.mark.parametrize("gathering", GATHERINGS)
def test_the_best_model_outlives_a_collapse_and_a_nan(gathering):
    copies = GATHERINGS[gathering]["num_envs"]
    settings = GATHERINGS[gathering] | {"replay.capacity": 50, "exploration.epsilon": 1}
    fault = f"gave nan as its reward at step {901 - copies}.*best model until then is kept"
    with pytest.raises(qvkeras.RunFailed, match=fault):
        train("Sours", settings, env_args={"turn": 300 // copies}, steps=1000, out="run")

    scores = read_columns(Path("run/evaluations.csv"))["mean_return"].tolist()
    assert scores[2] == 1 and scores[-1] == 0
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["status"], summary["best"]["step"]) == ("failed", 100 * scores.index(0, 2))
    assert qvkeras.load("run").act(0) == 1


@pytest.mark.parametrize("gathering", GATHERINGS)
def test_a_budget_within_the_warm_up_is_refused(gathering):
    with pytest.raises(qvkeras.InputError, match="nothing would be learned"):
        plan("dqn", env_id("Signs"), GATHERINGS[gathering] | {"warmup_steps": 5000}, steps=1000)
