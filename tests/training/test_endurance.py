"""Runs in processes of their own, which get killed, run out of disk, or go on for long."""

import gc
import json
import os
import random
import resource
import signal
import time
from pathlib import Path

import psutil
import pytest
from helpers import QUICK, assert_same_run, run_command, start_command

import qvkeras
from qvkeras.runs import checkpoint
from qvkeras.runs.planning import plan_run
from qvkeras.training.engines import make_engine
from qvkeras.training.trainer import Trainer

pytestmark = [pytest.mark.slow, pytest.mark.long]


def request(env, steps, out):
    # A checkpoint follows every event, so that many kills land inside one.
    preset = QUICK | {"checkpoint_seconds": 0, "replay": {"capacity": 20_000}}
    Path("quick.json").write_text(json.dumps(preset))
    words = ["run", "--agent", "dqv_max2", "--env", env, "--preset", "quick.json", "--steps", steps]
    return [*words, "--set", "evaluation.every=250", "--out", out]


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.0005)


def size_of(path):
    return path.stat().st_size if path.exists() else 0


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("env", "steps"), [("CartPole-v1", 40_000), ("toy_envs:Drift-v0", 25_000)])
def test_ten_kills_change_nothing(cli, env, steps):
    assert cli(*request(env, steps, "whole")).exit_code == 0
    rng, log, partial = (
        random.Random(0),
        Path("killed/episodes.csv"),
        Path("killed/.checkpoint.npz.partial"),
    )
    final_size, inside_a_write = size_of(Path("whole/episodes.csv")), 0
    for kill in range(10):
        process = start_command(*(["resume", "killed"] if kill else request(env, steps, "killed")))
        mark = max(size_of(log) + 1, final_size * (kill + rng.random()) / 13)
        wait_until(lambda mark=mark: size_of(log) > mark, process)
        if kill % 2:
            wait_until(partial.exists, process)
        else:
            time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.communicate()
        inside_a_write += partial.exists()

    assert cli("resume", "killed").exit_code == 0
    assert_same_run("whole", "killed")
    assert inside_a_write


def test_a_full_disk_and_signals_leave_a_run_that_resumes(cli):
    def no_file_over_300_kb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    assert cli(*request("CartPole-v1", 30_000, "whole")).exit_code == 0
    full = run_command(*request("CartPole-v1", 30_000, "cut"), preexec_fn=no_file_over_300_kb)
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    assert "qvkeras resume cut" in full.stderr

    log = Path("cut/episodes.csv")
    for number, code in [(signal.SIGINT, 130), (signal.SIGTERM, 143)]:
        size, process = size_of(log), start_command("resume", "cut")
        wait_until(lambda size=size: size_of(log) > size, process)
        os.kill(process.pid, number)
        assert "qvkeras resume cut" in process.communicate()[1]
        assert process.returncode == code

    assert cli("resume", "cut").exit_code == 0
    assert_same_run("whole", "cut")


@pytest.mark.parametrize(
    ("engine", "steps", "gathering"),
    [
        ("compiled", 1_200_000, {}),
        ("gymnasium", 150_000, {"num_envs": 5}),
        ("gymnasium", 150_000, {"num_envs": 5, "replay.type": "rollout"}),
    ],
)
def test_memory_is_flat_and_nothing_compiles_again(engine, steps, gathering):
    sizes = []

    def measure(event):
        if isinstance(event, qvkeras.Evaluated):
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss)

    settings = {"evaluation.every": steps // 20, "checkpoint_seconds": 1} | gathering
    options = {"preset": QUICK, "settings": settings, "steps": steps, "engine": engine}
    qvkeras.train("dqn", "CartPole-v1", **options, export=False, callbacks=[measure])
    assert len(sizes) == 20
    assert max(sizes[3:]) - sizes[3] < 5e6


def peak():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return peak()


def test_memory_follows_what_is_stored_and_not_the_capacity():
    settings, before = {"replay.capacity": 25_000}, reset_peak()  # 2 GB, of which 40 MB get used
    run = qvkeras.train(
        "dqv", "field.small_envs:Wide-v0", preset=QUICK, settings=settings, steps=500
    )
    qvkeras.resume(run, steps=600)
    assert peak() - before < 600e6


def test_a_checkpoint_and_a_resume_do_not_double_the_replay():
    config = plan_run("dqn", "ALE/Pong-v5", settings={"warmup_steps": 4})
    before, trainer = reset_peak(), Trainer(make_engine(config))
    trainer.engine.begin()
    variables, store = trainer.engine.agent.variables, trainer.engine.agent.store
    variables["store/next_frames"].assign_add([104_000])  # as if the ring were full
    for _ in range(2):
        while trainer.engine.counts.updates < 1:
            trainer.engine.advance(4, 1)
        checkpoint.save(Path("checkpoint.npz"), trainer.state(), variables, store.rings(4))
        checkpoint.restore(Path("checkpoint.npz"), variables, store.rings(0))

    replay = size_of(Path("checkpoint.npz"))
    assert replay > 730e6
    assert peak() - before < 1.6 * replay
