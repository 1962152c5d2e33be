"""What a report says that it found, over one environment and over several."""

import json
from pathlib import Path

import numpy as np
import pytest
from study_fixtures import made_up_files, made_up_study, results_of, tiny_study

import qvkeras
from qvkeras.reports import statistics
from qvkeras.reports.curves import average
from qvkeras.reports.style import COLOURS
from qvkeras.study.plan import plan_study
from qvkeras.study.worker import crash_files

CART, CAR = "CartPole-v1", "MountainCar-v0"


@pytest.fixture(autouse=True)
def no_group_figures(monkeypatch):
    monkeypatch.setattr("qvkeras.reports.report.draw_group", lambda _: [])


def study_of(scores, **fields):
    """`scores` has a list for each agent, or for each agent and environment. None fails."""

    def files_of(config):
        own = scores.get(config.agent.name) or scores[config.agent.name, config.env.id]
        score = own[config.seed]
        return crash_files(config, "It broke.") if score is None else made_up_files(config, score)

    agents = list(dict.fromkeys(key if isinstance(key, str) else key[0] for key in scores))
    seeds = len(next(iter(scores.values())))
    return made_up_study(tiny_study(agents=agents, seeds=seeds, **fields), files_of).path


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        (
            {"dqn": [1, 2, 3], "dqv": [21, 22, 23]},
            "dqv is ahead in final score, with 22.00 against 2.00 for dqn: a gap of 20.00. "
            "That is more than chance would explain (p < 0.001).",
        ),
        ({"dqn": [1, 2, 3], "dqv": [2, 3, 4]}, "cannot tell that from chance (p = 0.288)."),
        ({"dqn": [1], "dqv": [9]}, "One seed cannot tell whether that is chance."),
        ({"dqn": [5, 5], "dqv": [5, 5]}, "dqn and dqv are level in final score, at 5.00."),
        ({"dqn": [4, 6]}, "dqn has a final score of 5.00, over 2 runs."),
        ({"dqn": [None]}, "No run has a final score. Some seeds failed"),
        ({"dqn": [9, None], "dqv": [1, 2]}, "which ranks a row lower: dqn on 1 of 2."),
        (
            {"dqn": [1, 2, 3], "dqv": [21, 22, 23], "dqv2": [20, 22, 23]},
            "The seeds put dqv clearly ahead of dqn.",
        ),
    ],
)
def test_a_report_opens_with_its_finding(scores, words):
    made = qvkeras.report(study_of(scores))
    assert words in made.findings[CART]
    opening = made.page.read_text().split("<body>")[1].split("<table")[0]
    assert words.replace("<", "&lt;") in opening


SUITE = {
    ("dqn", CART): [0, 100],
    ("dqv", CART): [300, 400],
    ("dqn", CAR): [-200, -200],
    ("dqv", CAR): [-150, -100],
}


def test_environments_weigh_the_same_whatever_their_units():
    made = qvkeras.report(study_of(SUITE, envs=[CART, CAR]))
    dqv, dqn = made.data["aggregate"]
    # dqv has 0.75, 1, 0.5 and 1. dqn has 0, 0.25, 0 and 0.
    assert (dqv["row"], dqv["iqm"], dqv["mean"]) == ("dqv", 0.875, 0.8125)
    assert (dqv["iqm_low"], dqv["iqm_high"]) == (0.625, 1)
    assert (dqn["iqm"], dqn["mean"], dqn["runs"]) == (0, 0.0625, 4)
    assert next(iter(made.findings)) == "Both environments"


def test_a_study_can_say_which_scores_are_0_and_1_and_a_failure_is_the_worst():
    envs = [{"id": CART, "score_range": [0, 200]}, {"id": CAR, "score_range": [-200, -100]}]
    made = qvkeras.report(study_of(SUITE | {("dqv", CAR): [None, -100]}, envs=envs))
    assert [row["mean"] for row in made.data["aggregate"]] == [(1.75 + 0.5) / 2, 0.25 / 2]
    with pytest.raises(qvkeras.InputError, match="score_range: must be a low score"):
        plan_study(tiny_study(envs=[{"id": CART, "score_range": [1, 1]}]))


def test_the_stratified_interval_and_test_keep_their_levels_with_three_seeds():
    random, centres = np.random.default_rng(0), np.linspace(-0.2, 0.2, 5)[:, None]
    draws = centres + random.standard_normal((200, 2, 5, 3))
    intervals = np.array([statistics.stratified_iqm_interval(list(a)) for a, _ in draws])
    assert np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) > 0.88
    assert np.mean([statistics.compare_stratified(a, b) < 0.05 for a, b in draws]) < 0.09
    assert statistics.compare_stratified(draws[0, 0] + 3, draws[0, 1]) < 0.01


def test_a_report_states_its_settings_and_a_file_that_plans_the_same_runs():
    request = tiny_study(agents=["dqv_max2", "sarsa", "pqn", "c51"], grid={"gamma": [0.9, 0.8]})
    request["settings"] = {"steps": 3000}
    made = qvkeras.report(made_up_study(request, lambda config: made_up_files(config, 1)).path)
    page = made.page.read_text()
    assert f"qvkeras study repeat/{CART}.json" in page
    assert "<td>network.activation</td><td>relu</td>" in page
    assert "<td>gamma</td><td>0.8</td><td>dqv_max2, gamma=0.8; sarsa" in page
    assert "<td>version.tensorflow</td>" in page
    first, again = plan_study(request), plan_study(made.folder / f"repeat/{CART}.json")
    for one, other in zip(first.jobs, again.jobs, strict=True):
        assert (one.config.seed, one.config.agent.heads) == (
            other.config.seed,
            other.config.agent.heads,
        )
        assert one.config.settings.model_dump() == other.config.settings.model_dump()


@pytest.mark.slow
def test_the_command_in_a_report_repeats_its_runs_exactly():
    first = qvkeras.run_study(tiny_study(seeds=1), jobs=1)
    again = qvkeras.run_study(qvkeras.report(first).folder / f"repeat/{CART}.json", jobs=1)
    assert results_of(Path(first.runs[0]["run_dir"])) == results_of(Path(again.runs[0]["run_dir"]))


def test_smoothing_is_a_centred_moving_average():
    curve = average([(np.arange(4.0), np.array([0.0, 3, 9, 0]))], smooth=3)
    assert curve.mean.tolist() == [1.5, 4, 4, 4.5]


def test_a_seed_whose_last_episode_ends_a_little_sooner_makes_no_jump():
    series = [(np.linspace(1, end, 50), np.full(50, y)) for end, y in ((97, 0), (99, 6), (100, 6))]
    assert set(average(series).mean) == {4}


def test_a_panel_takes_the_users_labels_order_and_size(cli):
    study = study_of({"dqn": [1, 2], "dqv": [3, 4]}, grid={"gamma": [0.9]})
    rows = {"DQV, gamma=0.9": "_Ours $", "dqn, gamma=0.9": "DQN"}
    drawn = qvkeras.figure(study, rows=rows, size=(5, 2), title="", y_label="Score", out="a.pdf")
    [axes], [legend] = drawn.axes, drawn.legends
    assert [text.get_text() for text in legend.get_texts()] == ["_Ours $", "DQN"]
    assert [line.get_ydata()[0] for line in axes.lines] == [3.5, 1.5]
    assert (axes.get_title(), axes.get_ylabel(), *drawn.get_size_inches()) == ("", "Score", 5, 2)
    assert [line.get_color() for line in axes.lines] == [COLOURS[1], COLOURS[0]]
    assert qvkeras.figure(study, legend="inside").axes[0].get_legend()
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")

    ranking = qvkeras.figure(study, panel="Finding", rows=["dqn, gamma=0.9=γ=0.9"])
    assert [tick.get_text() for tick in ranking.axes[0].get_yticklabels()] == ["γ=0.9"]
    assert (
        cli("figure", study, "--panel", "seeds", "--size", "3X2", "--out", "b/c.SVG").exit_code == 0
    )
    assert 'width="216pt"' in Path("b/c.SVG").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Choose with --group, from: CartPole-v1; MountainCar-v0"),
        (["--panel", "trainig"], "Did you mean 'training'"),
        (["--group", CART, "--row", "dqm=DQN"], "There is no row 'dqm'"),
        (["--group", CART, "--panel", "predicted_v"], "logged nothing"),
        (["--size", "wide"], "a width and a height"),
        (["--size", "900x2"], "from 1 to 40 inches"),
        (["--smooth", "0"], "smooth must be"),
        (["--out", "a.doc"], "must end in one of"),
    ],
)
def test_a_bad_request_for_a_panel_is_named(cli, words, message):
    result = cli("figure", study_of(SUITE, envs=[CART, CAR]), "--out", "a.png", *words)
    assert (result.exit_code, message in result.output, [*Path().glob("a.*")]) == (2, True, [])


def test_json_output_has_the_findings(cli):
    printed = json.loads(cli("report", study_of({"dqn": [1]}), "--json").stdout)
    assert printed["findings"] == {CART: "dqn has a final score of 1.00, over one run."}
