import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx
from study_fixtures import made_up_files, made_up_study, tiny_study

from qvkeras.errors import InputError
from qvkeras.reports import report as report_module
from qvkeras.reports.formats import as_csv
from qvkeras.reports.latex import latex_text
from qvkeras.reports.report import report
from qvkeras.study.worker import crash_files

HOSTILE = "<b>=1+1 & 50%_[red]"
LEVELS = {"dqn": [1, 3], "dqv": [10, 10]}


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report_module, "draw_group", lambda _: [])


def levelled(config):
    return made_up_files(config, LEVELS[config.agent.name][config.seed])


def two_agents(**fields):
    return made_up_study(tiny_study(agents=["dqn", "dqv"], **fields), levelled)


def test_each_metric_of_a_run(no_figures):
    run = report(two_agents().path).data["runs"][1]
    expected = {"mu": 12, "mu_prime": 6, "reward": 3, "loss": 2, "mean_q": 3, "final_score": 3}
    assert {name: run[name] for name in expected} == expected
    assert run["best_of_row"]


def test_solved_and_steps_follow_each_runs_summary(no_figures):
    study = two_agents()
    [path] = study.runs.glob("dqn-*/seed1/summary.json")
    summary = json.loads(path.read_text())
    summary["best"]["mean_return"], summary["steps"] = 475, 77  # just CartPole's threshold
    path.write_text(json.dumps(summary))
    runs = report(study.path).data["runs"]
    assert [run["solved"] for run in runs[:2]] == [0, 1]
    assert runs[1]["steps"] == 77


def test_a_run_that_finished_no_episode_has_no_total(no_figures):
    study = made_up_study(tiny_study(), lambda c: made_up_files(c, -5, episodes=4 * c.seed))
    made = report(study.path, metrics=["mu"])
    assert [run["mu"] for run in made.data["runs"]] == [None, -20]
    assert made.tables[0].rows[0][:3] == ["dqn", "2", "-20.00 (1 of 2)"]


def test_pairs_put_the_better_row_first(no_figures):
    [pair] = report(two_agents().path, metrics=["reward"]).data["pairs"]
    assert (pair["row"], pair["against"], pair["difference"]) == ("dqv", "dqn", 8)
    assert pair["improvement"] == 1
    assert pair["p_holm"] == approx(0.07917, abs=1e-5)  # t = 8 at one degree of freedom


def test_published_rows_form_one_family_and_single_runs_get_a_percentile(no_figures):
    envs = ["CartPole-v1", "Acrobot-v1"]
    figures = {"agent": "dqn", "seeds": 10, "mean": {"reward": 10}, "sd": {"reward": 0}}
    single = {"agent": "dqv", "env": envs[0], "mean": {"reward": 10}}
    study = two_agents(envs=envs, published=[*(figures | {"env": env} for env in envs), single])
    first, alone, second = report(study.path).data["published"]
    assert first["p"] == approx(0.07917, abs=1e-5)
    assert first["p_holm"] == second["p_holm"] == approx(2 * first["p"])
    assert (first["percentile"], alone["percentile"], alone["p"]) == (None, 50, None)


def test_failed_missing_and_damaged_runs_are_named(cli, no_figures):
    def files(config):
        return made_up_files(config, 5) if config.seed else crash_files(config, "out of luck")

    study = made_up_study(tiny_study(seeds=4), files)
    [cell] = study.runs.iterdir()
    shutil.rmtree(cell / "seed1")
    (cell / "seed2/episodes.csv").write_text("")
    shown = cli("report", study.path).stdout
    for text in (shown, *((study.report / f).read_text() for f in ("report.html", "tables.md"))):
        for part in ("1 of 4", "out of luck", "has not finished", "cannot be read"):
            assert part in text


def test_a_study_without_any_result_still_reports():
    study = made_up_study(tiny_study(), lambda config: crash_files(config, "killed"))
    assert [record["n"] for record in report(study.path).data["summary"]] == [0, 0]


def test_loose_runs_are_grouped_by_config_and_counted_once(no_figures):
    study = two_agents(grid={"gamma": [0.5, 0.9]})
    shutil.copytree(study.runs, "copy")
    made = report(study.runs, "copy", metrics=["reward"])
    assert made.folder == Path("report")
    assert {r["row"]: (r["n"], r["mean"]) for r in made.data["summary"]} == {
        f"{agent}, gamma={gamma}": (2, mean)
        for agent, mean in (("dqn", 2), ("dqv", 10))
        for gamma in (0.5, 0.9)
    }


def test_a_report_replaces_only_its_own_files(no_figures):
    study = two_agents()
    folder = report(study.path).folder
    (folder / "notes.txt").write_text("mine")
    report(*study.runs.glob("dqn*"), out=folder)
    assert (folder / "notes.txt").exists()
    assert not (folder / "pairs.csv").exists()
    with pytest.raises(InputError, match="holds no report"):
        report(study.path, out=study.runs)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["nowhere"], "holds no study and no run"), (["made_up", "--metric", "los"], "'loss'?")],
)
def test_a_bad_request_is_refused(cli, words, message):
    study = two_agents()
    result = cli("report", *words)
    assert (result.exit_code, study.report.exists(), Path("report").exists()) == (2, False, False)
    assert message in result.stderr


def test_a_manifest_cannot_point_outside_its_study():
    study = two_agents()
    manifest = json.loads(study.manifest_file.read_text())
    manifest["groups"][0]["rows"][0]["cell"] = "../../elsewhere"
    study.manifest_file.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="cell"):
        report(study.path)


def test_names_stay_text_everywhere_and_tensorflow_stays_unloaded():
    agents = [{"name": name, "extends": "dqn"} for name in (HOSTILE, r"=_$\nonsense{$|")]
    study = made_up_study(tiny_study(agents=agents), lambda c: made_up_files(c, c.seed))
    script = (
        "import sys; from qvkeras.cli.main import main; import qvkeras.study.runner;"
        "main(['report', 'made_up'], standalone_mode=False); assert 'tensorflow' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    page, latex, markdown, table = (
        (study.report / name).read_text()
        for name in ("report.html", "tables.tex", "tables.md", "summary.csv")
    )
    assert HOSTILE in shown.stdout.decode()
    assert "&lt;b&gt;=1+1 &amp; 50%_[red]" in page
    assert "<b>" not in page
    assert r"\textless{}b\textgreater{}=1+1 \& 50\%\_{[}red{]}" in latex
    assert r"| \<b\>=1+1 \& 50%\_\[red\] |" in markdown
    labels = {row["row"] for row in csv.DictReader(table.splitlines())}
    assert labels == {HOSTILE, r"'=_$\nonsense{$|"}
    assert page.count('src="data:image/png') == page.count("src=") == 5
    assert {path.name for path in (study.report / "figures").iterdir()} == {
        f"CartPole-v1-{figure}.{kind}"
        for figure in ("learning", "updates", "test", "values")
        for kind in ("png", "pdf")
    } | {"finding.png", "finding.pdf"}


def test_negative_numbers_stay_numbers_in_csv():
    assert as_csv([{"name": "-1+2", "value": -1.5}]) == "name,value\n'-1+2,-1.5\n"


def test_latex_needs_no_unicode_for_our_own_symbols():
    assert latex_text("μ′ ± σ") == r"$\mu'$ $\pm$ $\sigma$"
