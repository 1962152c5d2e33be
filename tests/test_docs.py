"""The manual's links and tables stay true, and so does what ships with it."""

import json
import re
import subprocess
import sys
import zipfile

import pytest
from helpers import PAGES, ROOT, blocks
from pydantic import BaseModel

import qvkeras
from qvkeras.spec.registry import Registry
from qvkeras.spec.schedule import Schedule


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_example_agents_and_presets_are_valid():
    registry = Registry()
    agents = [
        json.loads(b) for page in ("README.md", "docs/agents.md") for b in blocks(page, "json")
    ]
    presets = [json.loads(block) for block in blocks("docs/settings.md", "json")]
    assert agents
    assert presets
    for agent in agents:
        assert all(registry.settings(registry.agent(agent), preset) for preset in presets)


def test_every_setting_and_agent_is_documented():
    registry = Registry()
    reference = (ROOT / "docs/settings.md").read_text()
    for name, value in registry.settings(registry.agent("dqn"), "default"):
        is_group = isinstance(value, BaseModel) and not isinstance(value, Schedule)
        keys = [f"{name}.{key}" for key, _ in value] if is_group else [name]
        assert [key for key in keys if f"`{key}`" not in reference] == []
    algorithms = (ROOT / "docs/algorithms.md").read_text()
    assert [name for name in registry.files("agents") if f"`{name}`" not in algorithms] == []


@pytest.mark.parametrize(
    ("name", "solved_at"), [("CartPole-v1", 475), ("Acrobot-v1", -100), ("MountainCar-v0", -110)]
)
def test_shipped_policies_solve_their_tasks(name, solved_at):
    score = qvkeras.evaluate(ROOT / "saved_models" / name / "1", episodes=20, seed=1000)
    assert score["mean_return"] >= solved_at


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_data_file_under_one_name(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    [wheel] = tmp_path.glob("*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert shipped == {
        "qvkeras/" + path.relative_to(ROOT).as_posix().removeprefix("qvkeras/")
        for folder in ("qvkeras", "cli", "registry")
        for path in (ROOT / folder).rglob("*.*")
        if path.suffix != ".pyc"
    }
