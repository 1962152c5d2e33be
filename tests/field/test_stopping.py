"""Signals that come while the environment keeps the run waiting."""

import json
import signal
import time
from pathlib import Path

import psutil
import pytest
from helpers import QUICK, assert_same_run, start_command

import qvkeras
from field.running import Notices, env_id, helpers_of, survivors, train

pytestmark = pytest.mark.slow
WAITING = "Waiting for the environment to answer"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(
        "Signs", {"num_envs": 2, "evaluation.every": 0}, out=tmp_path_factory.mktemp("run")
    )


@pytest.mark.parametrize(
    ("arguments", "workers", "number", "message"),
    [
        ("how=hang at=125", 1, signal.SIGINT, WAITING),
        ("how=hang_in_c at=125", 1, signal.SIGTERM, "stuck in native code"),
        ("how=hang_in_c at=125 simulator=true", 2, signal.SIGTERM, WAITING),
        ("how=dawdle seed=7", 1, signal.SIGTERM, "Stopped, with a checkpoint"),
    ],
)
def test_a_signal_ends_the_wait_and_keeps_what_there_is(
    unbroken, arguments, workers, number, message
):
    Path("quick.json").write_text(json.dumps(QUICK | {"num_envs": 2}))
    words = [f"--env-arg={argument}" for argument in arguments.split()]
    words += ["--env", env_id("Mishap"), "--preset", "quick.json", "--steps", 300, "--out", "run"]
    with start_command("run", "--agent", "dqn", *words, "--env-workers", workers) as process:
        try:
            while not Path("waiting").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            helpers = helpers_of(psutil.Process(process.pid))
            process.send_signal(number)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()

    assert process.returncode == 128 + number
    assert message in said and "qvkeras resume run" in said and "Traceback" not in said
    assert not survivors(helpers)
    assert qvkeras.load("run").act([1, 0]) in (0, 1)
    Path("mended").touch()
    assert_same_run(unbroken, qvkeras.resume("run", export=False, callbacks=[Notices()]))
