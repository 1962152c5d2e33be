"""Copies that are stepped in other processes."""

import json
import threading
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from helpers import assert_same_run

import qvkeras
from field.running import GATHERINGS, Notices, helpers_of, survivors, train
from field.small_envs import Signs

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_process_is_left_behind():
    before = helpers_of(psutil.Process())
    yield
    assert not survivors(helpers_of(psutil.Process()) - before)


def test_workers_change_no_result():
    env, settings = "Rooms", GATHERINGS["5 copies"] | {"evaluation.final_episodes": 30}
    alone = train(env, settings)
    shared = train(env, settings, steps=143, env_workers=2)
    shared = qvkeras.resume(shared, steps=300, env_workers=3, export=False)

    assert_same_run(alone, shared)
    assert alone.summary["best"] == shared.summary["best"]
    assert qvkeras.evaluate(alone, env_workers=2)["returns"] == alone.summary["best"]["returns"]


def test_nor_on_images_and_rollouts():
    settings = GATHERINGS["rollouts"]
    assert_same_run(*(train("Sloppy", settings, env_workers=count) for count in (1, 2)))


@pytest.mark.parametrize(
    ("copies", "arguments", "message"),
    [
        (4, {"how": "die", "at": 63}, r"lost its worker process \(exit code 3\) at step 249"),
        (1, {"how": "hang_in_c", "at": 250}, "hung for 5 s in its worker process at step 250"),
        (4, {"how": "leave", "seed": 7}, r"SystemExit.* evaluation episode \(seed 7\)"),
    ],
)
def test_a_worker_that_dies_or_hangs_fails_the_run_and_keeps_the_best(copies, arguments, message):
    settings = {"num_envs": copies, "env_timeout_seconds": 5}
    options = {"env_workers": 2, "out": "run", "callbacks": [notices := Notices()]}
    with pytest.raises(qvkeras.RunFailed, match=f"{message}.*best model until then is kept"):
        train("Mishap", settings, env_args=arguments | {"simulator": True}, **options)

    assert json.loads(Path("run/summary.json").read_text())["status"] == "failed"
    assert qvkeras.evaluate("run", Signs)["mean_return"] == 10
    assert any("--set num_envs=2" in notice for notice in notices) == (copies == 1)


def test_workers_get_a_closure_or_an_id_that_the_caller_registered(monkeypatch):
    pay, lock = 2, threading.Lock()
    spec = gym.envs.registration.EnvSpec("Local-v0", lambda: Signs(3))
    monkeypatch.setitem(gym.registry, spec.id, spec)

    run = train(lambda: Signs(pay), {"num_envs": 2}, env_workers=2)

    assert run.mean_return == 20
    assert qvkeras.evaluate(run, "Local-v0", env_workers=2)["mean_return"] == 30
    with pytest.raises(qvkeras.InputError, match="cannot be sent to a worker"):
        qvkeras.evaluate(run, lambda: lock and Signs(), env_workers=2)
