"""Whatever could change a result gives new runs, and nothing else does."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import ROOT
from study_fixtures import made_up_files, tiny_study

import qvkeras
from qvkeras.errors import RunFailed
from qvkeras.runs.code import planned_survey, with_digest
from qvkeras.runs.code.learning import learning_digest
from qvkeras.runs.folder import RunFolder
from qvkeras.runs.planning import plan_run
from qvkeras.study.folder import publish
from qvkeras.study.plan import plan_study
from qvkeras.study.shipping import adopt

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")

ENV = """
import importlib
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
import lab_top
from lab_package import first

class Lab(CartPoleEnv):
    def __init__(self, **_):
        super().__init__()
        self.pay = lab_top.PAY

    def step(self, action):
        import lab_late, lab_far, lab_installed
        return importlib.import_module(f"lab_levels.{action}")

gym.register("Lab-v0", "lab_env:Lab")
"""
FILES = {
    "lab_env.py": ENV,
    "lab_top.py": "PAY = 1",
    "lab_late.py": "from pathlib import Path\nMAP = Path(__file__).parent / 'maps' / 'a.json'",
    "maps/a.json": "1",
    "lab_package/__init__.py": "",
    "lab_package/first.py": "from .inner import second",
    "lab_package/inner/second.py": "",
    "lab_levels/hard.py": "",
    "path/lab_far.py": "def f(): open('log.csv', 'a').write(open('rates.csv').read())",
    "path/rates.csv": "1",
    "table.csv": "1",
    "data/deep/prices.bin": "1",
    "days/1.txt": "1",
}
ARGS = {"table": "table.csv", "more": [{"folder": "data"}, "days/*.txt"], "separator": "/"}
INSTALLED = "site-packages/lab_dist-1.dist-info"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture(autouse=True)
def lab(monkeypatch, tmp_path):
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir("lab")
    for name, text in FILES.items():
        write(name, text)
    write("site-packages/lab_installed.py", "")
    write(f"{INSTALLED}/METADATA", "Name: lab_dist\nVersion: 1")
    write(f"{INSTALLED}/RECORD", "lab_installed.py,,")
    for folder in ("path", "site-packages"):
        monkeypatch.syspath_prepend(Path(folder).absolute())
    yield
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]
    gym.registry.pop("Lab-v0", None)


def planned(**fields):
    return plan_study(tiny_study(envs=[{"id": "lab_env:Lab-v0", "args": ARGS}], **fields))


def cell():
    return planned().jobs[0].cell


@pytest.mark.parametrize("name", [*FILES, "data/new.bin", "days/2.txt"])
def test_an_edit_gives_new_runs(name):
    before = cell()
    write(name, FILES.get(name, "") + "\n2")
    assert cell() != before


def test_so_does_another_release_of_an_imported_package():
    before = cell()
    write(f"{INSTALLED}/METADATA", "Name: lab_dist\nVersion: 2")
    assert cell() != before


def test_other_files_imports_places_and_processes_change_nothing(tmp_path):
    before = cell()
    write("lab_notes.py", "")
    write("log.csv", "1")
    write("data/runs/one/config.json", "")
    write("data/runs/one/episodes.csv", "")
    importlib.invalidate_caches()
    importlib.import_module("lab_notes")
    importlib.import_module("lab_late")
    assert cell() == before
    moved = shutil.copytree(".", tmp_path / "moved", copy_function=shutil.copy)
    write(moved / "s.json", json.dumps(tiny_study(envs=[{"id": "lab_env:Lab-v0", "args": ARGS}])))
    shown = subprocess.check_output(
        [sys.executable, "-m", "qvkeras", "study", "s.json", "--dry-run"],
        cwd=moved,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(["path", "site-packages"])},
    )
    assert before in shown.decode()


def test_a_file_too_large_to_read_is_still_watched(monkeypatch):
    monkeypatch.setattr("qvkeras.runs.code.named_files.MAX_BYTES_READ", 0)
    os.utime("table.csv", (1, 1))
    before = cell()
    write("table.csv", "2")
    assert cell() != before


def test_a_process_never_passes_an_old_module_off_as_the_edited_one():
    def code():
        return plan_run("dqn", "lab_env:Lab-v0").code, gym.make("Lab-v0").unwrapped.pay

    first = code()
    write("lab_top.py", "PAY = 2")
    between = code()
    planned()  # imports it afresh
    last = code()
    assert (first[1], last[1]) == (1, 2)
    assert first[0] != between[0]
    assert (between[0] == last[0]) == (between[1] == last[1])


def test_a_function_is_known_by_its_code_and_what_it_captures():
    def capturing(steps):
        return lambda: gym.make("CartPole-v1", max_episode_steps=steps)

    def functions():
        yield from map(capturing, (9, 10))
        yield from (partial(gym.make, "CartPole-v1", sutton_barto_reward=x) for x in (True, False))
        yield lambda: gym.make("CartPole-v1")
        yield lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5)

    once, again = ([plan_run("dqn", make).code for make in functions()] for _ in range(2))
    assert once == again
    assert len(set(once)) == 6


def test_a_class_in_a_notebook_is_known_by_its_code_and_globals():
    source = """
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
class Lab(CartPoleEnv):
    copies = 0
    def __init__(self):
        super().__init__()
        Lab.copies += 1
        self.gravity = GRAVITY * %d
gym.register("Lab-v0", Lab)
"""

    def code(gravity, factor):
        exec(source % factor, {"__name__": "notebook", "GRAVITY": gravity})
        [digest] = {plan_run("dqn", "Lab-v0").code for _ in range(2)}
        return digest

    assert code(1, 1) == code(1, 1)
    assert len({code(1, 1), code(2, 1), code(1, 2)}) == 3


def test_how_qvkeras_learns_counts_and_its_comments_do_not():
    def digest(source):
        write(f"{len(source)}/rules/a.py", source)
        return learning_digest(Path(str(len(source))).absolute())

    plain = digest('def f():\n    return "#1"\n')
    assert (
        digest('"""A."""\n\n# b\ndef f():\n    """C\n    "d"."""\n    return "#1"  # e\n') == plain
    )
    assert digest('def f():\n    return "#22"\n') != plain


def test_a_worker_with_another_release_refuses_the_run():
    config = planned().jobs[0].config
    write(f"{INSTALLED}/METADATA", "Name: lab_dist\nVersion: 2")
    with pytest.raises(RunFailed, match=r"lab_installed \(2, not 1\)"):
        adopt(planned_survey(config.sources, {}, config.code[-1]), config.sources)


def test_runs_from_before_and_after_an_edit_are_two_rows(monkeypatch):
    monkeypatch.setattr("qvkeras.reports.report.draw_group", lambda _: [])
    for pay, seeds in ((1, [0, 1]), (100, [2, 3])):
        write("lab_top.py", f"PAY = {pay}")
        for job in planned(seeds=seeds).jobs:
            publish(RunFolder(f"runs/{job.config.seed}"), made_up_files(job.config, pay))
    rows = qvkeras.report("runs", metrics=["final_score"]).data["summary"]
    assert [(row["row"][:10], row["mean"]) for row in rows] == [
        ("dqn, code=", 1),
        ("dqn, code=", 100),
    ]


def test_a_format_1_study_reports_whole_and_is_never_pooled_with_new_runs(monkeypatch):
    monkeypatch.setattr("qvkeras.reports.report.draw_group", lambda _: [])
    old = Path(shutil.copytree(ROOT / "tests/fixtures/study_format_1", "old"))
    made = qvkeras.report(old)
    assert [run["error"] for run in made.data["runs"]] == [None] * 4
    assert [table.title for table in made.tables if table.kind == "results"] == [
        f"FrozenLake-v1 (map_name=hidden {n}, is_slippery=false)" for n in (1, 2)
    ]
    run = RunFolder(made.data["runs"][0]["run_dir"])
    assert run.read_weights("best")
    for seed, code in ((5, ("a-b-c-d",)), (6, with_digest((), "a-b-c-d"))):
        config = run.read_config().model_copy(update={"seed": seed, "code": code})
        publish(RunFolder(run.path.with_name(f"seed{seed}")), made_up_files(config, 1))
    rows = qvkeras.report(run.path.parent, metrics=["reward"]).data["summary"]
    assert [row["n"] for row in rows] == [2, 1, 1]
    assert rows[0]["row"] == "dqn, code=unrecorded"
    shutil.rmtree(old / "runs")
    assert {run["group"] for run in qvkeras.report(old).data["runs"]} == {
        "FrozenLake-v1",
        "FrozenLake-v1 (2)",
    }
