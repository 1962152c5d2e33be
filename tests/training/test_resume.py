import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, TESTS, assert_same_run, assert_same_weights, plan, run_command

import qvkeras
from qvkeras.runs.folder import RunFolder, read_columns
from qvkeras.training.engines import EngineCache
from qvkeras.training.recorder import Recorder

BUSY = {
    "evaluation": {"every": 300, "confirm_episodes": 4},
    "exploration": {"epsilon": {"start": 1, "end": 0.1, "over": 1500}, "repeat": 0.5},
    "n_step": 3,
}

FIVE = BUSY | {"num_envs": 5}
ROLLOUT = {"num_envs": 5, "trace_lambda": 0.7, "replay": {"type": "rollout", "rollout_steps": 6}}
ROLLOUT |= {"evaluation": BUSY["evaluation"], "exploration": BUSY["exploration"]}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def train(agent, env, settings=BUSY, **options):
    return qvkeras.train(
        agent, env, settings=settings, **{"preset": QUICK, "export": False} | options
    )


@pytest.mark.parametrize(
    ("agent", "env", "settings"),
    [
        ("dqv_max2", "CartPole-v1", BUSY | {"replay.type": "prioritized", "n_step_cut": True}),
        ("sarsa", "toy_envs:Drift-v0", BUSY),
        ("dqn", "CartPole-v1", {"evaluation": {"rule": "thesis", "every": 5, "unit": "episodes"}}),
        slow("dqn", "CartPole-v1", FIVE | {"replay.type": "prioritized", "n_step_cut": True}),
        slow("sarsa", "toy_envs:Drift-v0", FIVE),
        slow("dqn", "toy_envs:Drift-v0", ROLLOUT),
    ],
    ids=[
        *("compiled", "gymnasium", "thesis rule"),
        *("five compiled", "five gymnasium", "rollout"),
    ],
)
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(agent, env, settings):
    whole = train(agent, env, settings, steps=2500)
    ends = read_columns(whole.run_dir / "episodes.csv")["step"]
    stop = next(step for step in range(1001, 1100, 5) if step not in ends)  # also in mid-round
    half = train(agent, env, settings, steps=stop)
    assert read_columns(half.run_dir / "episodes.csv")["step"][-1] < stop, "it stopped mid-episode"

    resumed = qvkeras.resume(half, steps=2500, export=False)

    assert_same_run(whole, resumed)
    assert whole.summary["best"] == resumed.summary["best"]
    assert whole.summary["train_return_total"] == resumed.summary["train_return_total"]


@pytest.mark.slow
def test_periods_hold_over_five_resumes_of_four_copies():
    settings = {"num_envs": 4, "train_every": 10, "target_network.period": 7, "warmup_steps": 0}
    whole, run = (train("dqn", "toy_envs:Drift-v0", settings, steps=n) for n in (95, 13))
    for steps in (27, 40, 58, 69, 95):
        run = qvkeras.resume(run, steps=steps, export=False)
        assert run.summary["updates"] == steps // 10
    assert_same_run(whole, run)


@pytest.mark.slow
def test_an_atari_run_resumes_exactly():
    settings = {"warmup_steps": 100, "replay.capacity": 150, "target_network.period": 30}
    settings |= {"evaluation": {"final_episodes": 1, "episodes": 1, "max_steps": 5}}
    runs = [train("dqn", "ALE/Pong-v5", settings, preset="atari", steps=n) for n in (240, 181)]
    assert_same_run(runs[0], qvkeras.resume(runs[1], steps=240, export=False))


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
@pytest.mark.slow
def test_the_same_seed_gives_the_same_weights_in_another_process_without_evaluation(engine):
    Path("quick.json").write_text(json.dumps(QUICK))
    here = train("dqv", "CartPole-v1", {"evaluation.every": 70}, seed=5, engine=engine, steps=600)
    there = run_command(
        *("run", "--agent", "dqv", "--env", "CartPole-v1", "--preset", "quick.json", "--seed", 5),
        *("--engine", engine, "--steps", 600, "--out", "there", "--json"),
    )
    assert json.loads(there.stdout)["engine"] == engine
    assert there.stderr.startswith("Training dqv on CartPole-v1, seed 5\n")
    assert all("steps" in line for line in there.stderr.splitlines()[1:]), "no library noise"
    assert_same_weights(here, "there")
    assert (here.run_dir / "episodes.csv").read_text() == Path("there/episodes.csv").read_text()


@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:Drift-v0"])
@pytest.mark.slow
def test_a_reused_engine_gives_the_same_run_without_tracing_again(env):
    cache, settings = EngineCache(), BUSY | {"replay.type": "prioritized", "steps": 700}
    first = cache.engine_for(plan("dqv2", env, settings | {"gamma": 0.5, "q_weight": 0.3}, seed=1))
    Recorder(first, RunFolder.new(first.config, "first")).run()
    second = cache.engine_for(plan("dqv2", env, settings, seed=2))
    summary = Recorder(second, RunFolder.new(second.config, "second")).run()

    alone = train("dqv2", env, settings, seed=2)

    assert (second, summary["compile_seconds"]) == (first, 0)
    assert_same_weights(alone, "second", "best")
    for log in ("episodes.csv", "evaluations.csv"):
        assert (
            Path("second", log).read_text()
            == Path(alone, log).read_text()
            != Path("first", log).read_text()
        )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_leaves_a_checkpoint_and_no_second_writer_gets_in(number):
    def interrupt(event):
        if isinstance(event, qvkeras.Progress) and event.steps >= 600:
            with pytest.raises(qvkeras.InputError, match="Another process is writing"):
                qvkeras.resume("run")
            for _ in range(2):  # a wrapper may pass the same signal on again
                os.kill(os.getpid(), number)

    handler = signal.getsignal(number)
    with pytest.raises(qvkeras.Interrupted, match="qvkeras resume run") as caught:
        train("dqn", "CartPole-v1", out="run", callbacks=[interrupt])
    assert (caught.value.signal_number, signal.getsignal(number)) == (number, handler)

    events = []
    qvkeras.resume("run", export=False, callbacks=[events.append])
    assert events[0].steps == 600
    assert read_columns(Path("run/evaluations.csv"))["step"].tolist() == [300, 600, 900, 1200, 1500]


def test_an_environment_that_does_not_repeat_itself_goes_on_from_a_new_episode():
    run = train("dqn", "toy_envs:Unrepeatable-v0", steps=203)
    with pytest.warns(UserWarning, match="did not repeat itself"):
        run = qvkeras.resume(run, steps=400, export=False)
    episodes = read_columns(run.run_dir / "episodes.csv")
    np.testing.assert_array_equal(episodes["episode"], np.arange(run.summary["episodes"]) + 1)
    assert 203 in episodes["step"] - episodes["length"]


@pytest.fixture
def stored_run():
    return Path(shutil.copytree(TESTS / "fixtures/run_format_1", "stored"))


def test_a_stored_run_opens_whole(stored_run):
    summary, before = (
        RunFolder(stored_run).read_summary(),
        (stored_run / "episodes.csv").read_text(),
    )
    assert qvkeras.evaluate(stored_run)["returns"] == summary["best"]["returns"]

    run = qvkeras.resume(stored_run, steps=summary["steps"] + 200, callbacks=[lambda _: None])

    assert run.summary["updates"] == summary["updates"] + 200
    assert (stored_run / "episodes.csv").read_text().startswith(before)
    assert qvkeras.load(run.saved_model).act([0, 0, 0, 0]) in (0, 1)


@pytest.mark.parametrize(
    ("file", "spoil", "steps", "message"),
    [
        ("checkpoint.npz", lambda data: data, 100, "already at 400 steps"),
        ("checkpoint.npz", lambda data: data[:-200], 900, "checkpoint.npz is damaged"),
        ("episodes.csv", lambda data: data[:-20], 900, "shorter than the checkpoint"),
        (
            "config.json",
            lambda data: data.replace(b'_version": 1', b'_version": 9'),
            900,
            "upgrade",
        ),
    ],
)
def test_a_refused_resume_changes_nothing(stored_run, file, spoil, steps, message):
    def contents():
        return {path.name: path.read_bytes() for path in stored_run.glob("[!.]*")}

    (stored_run / file).write_bytes(spoil((stored_run / file).read_bytes()))
    before = contents()
    with pytest.raises(qvkeras.InputError, match=message):
        qvkeras.resume(stored_run, steps=steps, callbacks=[lambda _: None])
    assert contents() == before


@pytest.mark.slow
def test_resuming_from_elsewhere_exports_where_the_run_began(tmp_path, monkeypatch):
    run = train("dqn", "toy_envs:Echo-v0", steps=50, export=True)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert qvkeras.resume(run, steps=60).saved_model == tmp_path / "saved_models/dqn-Echo-v0/2"
    assert not list(Path().iterdir())


def test_a_finished_run_without_a_checkpoint_is_not_trained_over(stored_run):
    (stored_run / "checkpoint.npz").unlink()
    with pytest.raises(qvkeras.InputError, match="no checkpoint"):
        qvkeras.resume(stored_run, steps=900)
