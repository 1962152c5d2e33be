"""The manual's commands and Python examples, run in each page's order on tiny budgets."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import PAGES, blocks

from qvkeras.cli.main import main
from qvkeras.spec import registry

TINY = {
    "steps": 300,
    "warmup_steps": 50,
    "replay": {"capacity": 1000},
    "evaluation": {"every": 300, "episodes": 1, "final_episodes": 2, "max_steps": 50},
}
SMALLER = {"steps": 400, "seeds": 2, "trials": 1}
# These pages' studies take from minutes to an hour, so they are only planned.
RESULTS_PAGES = ("benchmarks.md", "defaults.md", "pixels.md", "q-weight.md", "replication.md")
OWN_TESTS = ("plugins.md", "simulator.md")
CART_POLE_RUN = "qvkeras run --agent dqn --env CartPole-v1"
ASSUMED = {
    "exporting.md": CART_POLE_RUN,
    "runs.md": "qvkeras run --agent dqv_max2 --env MountainCar-v0",
    "tf-agents.md": CART_POLE_RUN,
}
MY_MODULE = """
import gymnasium
gymnasium.register("MyEnv-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=50)

def MyEnv(**args):
    return gymnasium.make("MyEnv-v0")
"""


def shrunk(text):
    text = re.sub(
        r'\b(steps|seeds|trials)("?:? |=)\d[\d_]*', lambda m: f"{m[1]}{m[2]}{SMALLER[m[1]]}", text
    )
    return text.replace("\\\n", "")


def commands(page):
    lines = [ASSUMED.get(page.name, ""), *shrunk("".join(blocks(page, "sh|console"))).splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("qvkeras ")]


def scripts(page):
    """But for those that need TF-Agents, which has tests of its own, or SLURM."""
    return [
        shrunk(code) for code in blocks(page, "python") if not re.search("tf_agents|SLURM", code)
    ]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """Tiny presets, and the files that the manual asks its reader to save."""
    built_in = shutil.copytree(registry.BUILT_IN, tmp_path / "built_in")
    monkeypatch.setattr(registry, "BUILT_IN", built_in)
    for path in (
        built_in / "presets" / name for name in ("default.json", "atari.json", "minatar.json")
    ):
        path.write_text(json.dumps(json.loads(path.read_text()) | TINY))
    Path("my_module.py").write_text(MY_MODULE)
    Path("blend.json").write_text(blocks("docs/tutorial.md", "json")[0])
    Path("my_study.json").write_text(shrunk(blocks("docs/studies.md", "json")[0]))


@pytest.mark.slow
@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[] if page.name == "README.md" else pytest.mark.long)
        for page in PAGES
        if page.name not in OWN_TESTS and (commands(page) or scripts(page))
    ],
    ids=lambda p: p.name,
)
def test_examples_run(page, cli):
    if page.name != "agents.md":  # which makes its own
        Path("my_agent.json").write_text(blocks("README.md", "json")[0])
    for name, *words in commands(page):
        if (
            name in ("serve", "play") or "--scheduler" in words
        ):  # these wait for others, so only parse them
            main.commands[name].make_context(name, words)
            continue
        if name == "study":
            words += ["--dry-run"] * (page.name in RESULTS_PAGES)
        if name in ("study", "tune"):
            words += ["--seeds", "2", "--jobs", "1"]  # each worker would compile for itself
        result = cli(name, *words)
        assert result.exit_code == 0, (name, words, result.output)
    for script in scripts(page):
        exec(script, {})
