"""Whole runs through the Python API."""

import subprocess
import sys

import gymnasium as gym
import pytest
import tensorflow as tf
from helpers import QUICK

import qvkeras
from qvkeras.runs.seeds import MAX_SEED, Seeds


def train(env, settings=None, agent="dqn", **options):
    settings = {"evaluation.every": 100} | (settings or {})
    return qvkeras.train(agent, env, settings=settings, **{"preset": QUICK, "steps": 600} | options)


def test_offset_spaces_keep_the_environments_numbering():
    run = train("toy_envs:Echo-v0", {"exploration.epsilon": 1})
    serve = tf.saved_model.load(str(run.saved_model)).signatures["serving_default"]
    assert serve(observation=tf.constant([-1, 0, 1], tf.int64))["action"].numpy().tolist() == [
        -1,
        0,
        1,
    ]
    assert run.mean_return == 1

    [events] = run.run_dir.glob("events.out.tfevents.*")
    records = map(
        tf.compat.v1.Event.FromString, tf.data.TFRecordDataset(str(events)).as_numpy_iterator()
    )
    scalars = {(v.tag, r.step): v.simple_value for r in records for v in r.summary.value}
    assert scalars["evaluation/mean_return", 600] == 1
    assert ("train/loss_q", 600) in scalars
    assert (run.run_dir / "curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_composite_spaces_train_evaluate_and_export():
    settings = {
        "exploration.epsilon": 1,
        "optimizer.learning_rate": 0.003,
        "evaluation.episodes": 20,
    }
    run = train("toy_envs:Composite-v0", settings, "dueling_dqv", steps=1000)
    assert run.mean_return == qvkeras.evaluate(run.saved_model)["mean_return"] == 1
    env = gym.make("Composite-v0")
    assert env.step(qvkeras.load(run.saved_model).act(env.reset(seed=77)[0]))[1] == 1


def test_an_overflowing_loss_stops_the_compiled_engine():
    with pytest.raises(qvkeras.RunFailed, match=r"diverged at step \d\d:"):
        train("CartPole-v1", {"optimizer": {"name": "sgd", "learning_rate": 1000}})


def test_an_endless_episode_is_cut_and_reported():
    run = train(
        "toy_envs:Endless-v0",
        {"evaluation": {"final_episodes": 2}, "evaluation.every": 0},
        export=False,
    )
    assert (run.mean_return, run.summary["best"]["cut_episodes"]) == (10_000, 2)


def test_stopping_at_a_score_or_by_callback():
    run = train("toy_envs:Echo-v0", stop_at=1, export=False)
    assert (run.summary["status"], run.summary["steps"], run.mean_return) == ("stopped", 100, 1)
    assert qvkeras.resume(run, export=False).summary == run.summary

    def enough(event):
        return isinstance(event, qvkeras.Evaluated) and event.row["step"] == 300

    assert qvkeras.resume(run, steps=900, export=False, callbacks=[enough]).summary["steps"] == 300


def test_a_replay_that_the_device_cannot_hold_is_refused_before_training(monkeypatch, tmp_path):
    def no_room(**_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr(tf.raw_ops, "Empty", no_room)
    with pytest.raises(qvkeras.InputError, match=r"has no room for it\. Lower replay\.capacity"):
        train("CartPole-v1")
    assert not list(tmp_path.iterdir())


def test_final_selection_and_training_seeds_never_meet():
    for seed in (0, 1, MAX_SEED):
        seeds = Seeds(seed)
        assert all(MAX_SEED < s < 2**30 for s in seeds.selection_episodes(MAX_SEED - 5, 10))
        assert all(2**30 <= seeds.training_episode(n) < 2**31 for n in (0, 10**12))


def test_importing_and_planning_load_no_tensorflow_and_change_no_state():
    script = """
import logging, os, sys
before = dict(os.environ), logging.root.handlers[:]
import qvkeras
qvkeras.train, qvkeras.load
from qvkeras.cli.main import main
for words in (["--help"], ["agents", "list"], ["run", "--agent", "dqn", "--env", "Pendulum-v1"]):
    main(words, standalone_mode=False)
assert not {"tensorflow", "keras"} & set(sys.modules)
assert before == (dict(os.environ), logging.root.handlers)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
