import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

from qvkeras.runs.planning import plan_run
from qvkeras.training.engines import make_engine
from qvkeras.training.trainer import Trainer

TESTS = Path(__file__).parent
ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Small enough to learn a toy in a second, and independent of the default preset's tuning.
QUICK = {
    "extends": None,
    "steps": 1500,
    "gamma": 0.9,
    "q_weight": 0.1,
    "batch_size": 16,
    "warmup_steps": 16,
    "loss": "squared",
    "optimizer": {"name": "adam", "learning_rate": 0.01},
    "network": {"hidden": [16], "standardize": True},
    "replay": {"capacity": 500},
    "target_network": {"tau": 0.1},
    "exploration": {"epsilon": 0.3},
    "evaluation": {"every": 0, "episodes": 4, "final_episodes": 10},
}


def blocks(page, language):
    """A manual page's code blocks. `language` is a pattern."""
    return re.findall(rf"```(?:{language})\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def plan(agent, env, settings=None, **options):
    return plan_run(agent, env, **{"preset": QUICK, "settings": settings} | options)


def started(agent, env, settings=None, **options):
    engine = make_engine(plan(agent, env, settings, **options))
    engine.begin()
    return engine


def trained(agent, env, settings=None, **options):
    """An engine after training, whose policy has the last weights."""
    engine = started(agent, env, settings, **options)
    list(Trainer(engine).train())
    engine.play_with(last_weights(engine))
    return engine


def train_until(engine, step):
    """Without evaluation. The policy then has the last weights. Returns the episodes that ended."""
    episodes = []
    while engine.counts.steps < step:
        episodes += engine.advance(step, 10**9)
        assert engine.failure is None
    engine.play_with(last_weights(engine))
    return episodes


def last_weights(engine):
    return engine.agent.heads.get_weights()


def predict(engine, **inputs):
    outputs = engine.policy({name: np.asarray(value) for name, value in inputs.items()})
    return {name: np.asarray(value) for name, value in outputs.items()}


def start_command(*words, **options):
    """The command line, in a process of its own that can import the toy environments."""
    return subprocess.Popen(
        [sys.executable, "-m", "qvkeras", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(TESTS)},
        **options,
    )


def run_command(*words, **options):
    process = start_command(*words, **options)
    return subprocess.CompletedProcess(words, *_finish(process))


def ask_server(serve, url, body):
    """Start `qvkeras serve` on a free port, and return its first prediction."""
    with start_command(*serve, "--port", 0) as server:
        try:
            port = re.search(r":(\d+)/", server.stdout.readline())[1]
            opener = build_opener(ProxyHandler({}))
            with opener.open(url.replace("8501", port), body.encode(), timeout=60) as response:
                return json.load(response)["predictions"][0]
        finally:
            server.terminate()


def _finish(process):
    stdout, stderr = process.communicate(timeout=280)
    return process.returncode, stdout, stderr


def assert_same_weights(one, other, which="last"):
    with (
        np.load(Path(one, f"{which}.weights.npz")) as a,
        np.load(Path(other, f"{which}.weights.npz")) as b,
    ):
        assert list(a) == list(b)
        for name in a:
            np.testing.assert_array_equal(a[name], b[name], err_msg=name)


def assert_same_run(one, other):
    assert_same_weights(one, other, "last")
    assert_same_weights(one, other, "best")
    for log in ("episodes.csv", "evaluations.csv"):
        assert Path(one, log).read_text() == Path(other, log).read_text()
