"""Real worker processes, a real Dask scheduler, and real deaths."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from study_fixtures import TINY, results_of, tiny_study, write_study

import qvkeras
from qvkeras.runs.folder import RunFolder
from qvkeras.study.folder import needs_training
from qvkeras.study.local import KILLED
from qvkeras.study.plan import plan_study
from qvkeras.study.runner import carry_out, run_study

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "qvkeras"]
# Acts on its nth training run in a process, while a file beside it says so.
TROUBLED_ENV = """
import os, signal, sys, time
from pathlib import Path
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

ORDERS, runs = Path(__file__).with_name("orders.txt"), 0

class Troubled(CartPoleEnv):
    steps = 0

    def step(self, action):
        global runs
        self.steps += 1
        if self.steps == 290 and ORDERS.exists():
            runs += 1
            order = dict(enumerate(ORDERS.read_text().split(), 1)).get(runs)
            print("an environment's chatter")
            if order == "die":
                ORDERS.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            if order == "raise":
                raise ValueError("the pole broke")
            if order == "hang":
                ORDERS.unlink()
                time.sleep(600)
        return super().step(action)

gym.register("Troubled-v0", Troubled, max_episode_steps=20)
"""

# Goes wrong only on a seed of the final score.
LATE_ENV = """
import sys
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Late(CartPoleEnv):
    def __init__(self, how=None, pay=None):
        super().__init__()
        self.how = how

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.how and self.np_random_seed == 1:
            if self.how == "exit":
                sys.exit(0)
            reward = float("nan") if self.how == "nan" else 1 / 0
        return observation, reward, *rest

gym.register("Late-v0", Late, max_episode_steps=20)
"""


@pytest.fixture(autouse=True)
def forget_the_users_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("troubled_env", None)
    gym.registry.pop("Troubled-v0", None)


def troubled_study(orders, seeds):
    Path("troubled_env.py").write_text(TROUBLED_ENV)
    Path("orders.txt").write_text(orders)
    return write_study(envs=["troubled_env:Troubled-v0"], seeds=seeds)


def all_results(folder):
    return {run.relative_to(folder): results_of(run) for run in folder.glob("runs/*/seed*")}


def wait_until(condition):
    while not condition():  # pytest-timeout ends a wait that never does
        time.sleep(0.1)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_worker_two_workers_and_dask_agree():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        Path("sent_along.py").write_text("from sent_parts.deep import part")
        Path("sent_parts/deep").mkdir(parents=True)
        Path("sent_parts/deep/__init__.py").touch()
        Path("sent_parts/deep/part.py").write_text("from .. import other")
        Path("sent_parts/other.py").touch()
        study = tiny_study(envs=["sent_along:CartPole-v1"], grid={"gamma": [0.9, 0.99]})
        one = all_results(run_study(study, jobs=1, out="one").folder)
        two = all_results(run_study(study, jobs=2, out="two").folder)
        plan = plan_study(study)
        # As on another machine: one module is out of date there, and the others are missing.
        Path("sent_along.py").write_text("raise SystemExit('out of date')")
        shutil.rmtree("sent_parts")
        dask = all_results(carry_out(plan, scheduler=cluster.scheduler_address, out="dask").folder)
    assert len(one) == 4
    assert one == two == dask


def test_late_failures_keep_their_models_and_changed_files_count_for_nothing(cli):
    Path("late_env.py").write_text(LATE_ENV)
    Path("pay.txt").write_text("1")
    hows = ["raise", "nan", "exit"]
    envs = [
        {"id": "late_env:Late-v0", "args": {"how": how}, "name": f"E{n}"}
        for n, how in enumerate(hows)
    ]
    paid = {"id": "late_env:Late-v0", "args": {"pay": "pay.txt"}, "name": "paid"}
    plan = plan_study(tiny_study(envs=[*envs, paid], seeds=1))
    Path("pay.txt").write_text("100")
    study = carry_out(plan, jobs=1)
    assert len(study.failed) == 4
    assert "differs from what the study was planned with" in study.failed["paid, dqn, seed 0"]
    runs = qvkeras.report(study).data["runs"]
    assert [Path(run["run_dir"], "best.weights.npz").exists() for run in runs] == [1, 1, 1, 0]
    assert cli("export", runs[0]["run_dir"]).exit_code == 0


def test_a_crash_and_a_killed_worker_each_cost_one_named_run():
    words = [*COMMAND, "study", troubled_study("play raise die", seeds=4), "--jobs", "1", "--json"]
    ended = subprocess.run(words, capture_output=True, text=True, check=False)
    errors = [run["error"] for run in json.loads(ended.stdout)["runs"]]
    assert ended.returncode == 1
    assert "the pole broke" in errors.pop(1)
    assert errors == [None, KILLED, None]
    assert [needs_training(RunFolder(run)) for run in sorted(Path().rglob("seed?"))] == [
        False,
        True,
        True,
        False,
    ]
    assert "Failed: Troubled-v0, dqn, seed 2" in ended.stderr


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_study_keeps_its_runs_and_leaves_no_worker(sent, code):
    study = troubled_study("play hang", seeds=2)
    with subprocess.Popen([*COMMAND, "study", study, "--jobs", "1"]) as parent:
        wait_until(lambda: not Path("orders.txt").exists() and any(Path().rglob("seed0")))
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(sent)
    wait_until(lambda: all(map(has_ended, children)))
    assert parent.returncode == code
    assert len(all_results(Path("studies/tiny"))) == 1
    assert run_study(study, seeds=1).reused == 1  # and the lock is free


def test_what_only_keras_can_refuse_leaves_no_folder(cli):
    result = cli("study", write_study(settings=TINY | {"optimizer.name": "adamm"}), "--jobs", 1)
    assert (result.exit_code, Path("studies").exists()) == (2, False)
    assert "adamm" in result.stderr
