"""A report can be handed to anyone, and pasted into a paper."""

import errno
import re
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import pytest
from study_fixtures import MadeUpExecutor, made_up_files, made_up_study, text_of, tiny_study

import qvkeras
from qvkeras.reports.metrics import METRICS
from qvkeras.study.worker import crash_files

ARGS = {"url": "tcp://ann:hunter2@plant.example:99/x", "login": {"pin": 4711}, "size": 3}
PRIVATE = ("hunter2", "plant.example", "4711", "sesame", "Ann Smith", "annsmith")


@pytest.fixture(autouse=True)
def plant(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Plant-v0", lambda **_: gym.make("CartPole-v1"))
    monkeypatch.setitem(gym.registry, "Plant-v0", spec)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("qvkeras.reports.report.draw_group", lambda _: [])


def talkative(config):
    error = (
        f"went away: {config.env.args} from plant.example as HUNTER2, reading "
        r"/home/annsmith/a.py, '/Users/Ann Smith' and C:\Users\Ann Smith\b.py"
    )
    return crash_files(config, error) if config.seed % 2 else made_up_files(config, 1)


def assert_shareable(text):
    assert [word for word in (*PRIVATE, str(Path.cwd())) if word.lower() in text.lower()] == []


def test_no_private_argument_or_path_is_in_a_report(no_figures):
    envs = [{"id": "Plant-v0", "args": ARGS | {"key": f"sesame{n}"}} for n in range(3)]
    envs[2]["name"] = "The old plant"
    study = made_up_study(tiny_study(envs=envs), talkative)
    other = shutil.copytree(study.path, Path("more/made_up").absolute())
    title = "Plant-v0 (url=hidden, login=hidden, size=3, key=hidden {})"
    made = qvkeras.report(study.path.absolute())
    groups = [run["group"] for run in made.data["runs"][::2]]
    assert groups == [title.format(1), title.format(2), "The old plant"]
    assert "went away" in text_of(made)
    assert_shareable(text_of(made))
    for folders, count in (([study.runs.absolute()], 3), ([study.path.absolute(), other], 6)):
        made = qvkeras.report(*folders)
        assert len({run["group"] for run in made.data["runs"]}) == count
        assert_shareable(text_of(made))
    assert "hunter2" in Path(made.data["runs"][0]["run_dir"], "config.json").read_text()


def test_nor_in_what_tune_writes(monkeypatch):
    def files(config):
        return talkative(config.model_copy(update={"seed": int(config.settings.gamma < 0.6)}))

    monkeypatch.setattr("qvkeras.study.tune.open_executor", lambda *_: MadeUpExecutor(files))
    space = {"settings": {"gamma": [0.5, 0.9]}}
    tuning = qvkeras.tune("dqn", "Plant-v0", env_args=ARGS, trials=6, seeds=1, space=space)
    text = tuning.preset.read_text() + (tuning.folder / "trials.csv").read_text()
    assert "went away" in text
    assert_shareable(text)


def test_a_full_disk_names_the_file(cli, monkeypatch, no_figures):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    study = made_up_study(tiny_study(), lambda config: made_up_files(config, 1))
    monkeypatch.setattr("os.fsync", full)
    result = cli("report", study.path)
    assert result.exit_code == 1
    assert re.search(r"No space left.*report.files\.json", result.stderr)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile_and_fit_the_page(no_figures):
    def files(config):
        if config.seed == 4 and config.settings.gamma < 0.6:
            return crash_files(config, "A_long{error}\\ 中文 😀 " * 60)
        return made_up_files(config, -123456.7 * (1 + config.seed) * config.settings.gamma)

    names = ["W" * 100, 'é γ & 50% <a_b> "c" $^~ ' * 4, "dqn"]
    agents = [{"name": name, "extends": "dqn"} for name in names]
    published = [{"agent": "dqn", "env": "Acrobot-v1", "grid": {"gamma": 0.9}, "mean": {"mu": 1}}]
    envs = [{"id": "CartPole-v1", "name": "x" * 100}, "Acrobot-v1"]
    grid = {"gamma": [0.5, 0.9, 0.99]}
    study = tiny_study(agents=agents, envs=envs, grid=grid, seeds=6, published=published)
    made = qvkeras.report(made_up_study(study, files).path, metrics=list(METRICS))
    assert "$$" not in (made.folder / "tables.tex").read_text().replace(r"\$", "")
    for size in (10, 12):
        (made.folder / "paper.tex").write_text(
            rf"\documentclass[{size}pt]{{article}}\usepackage{{booktabs}}"
            r"\begin{document}\input{tables}\end{document}"
        )
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
        ended = subprocess.run(command, cwd=made.folder, capture_output=True, check=False)
        log = ended.stdout.decode(errors="replace")
        assert ended.returncode == 0, log[-2000:]
        assert re.findall(r".*(?:Overfull|too large|Missing character).*", log) == []
