import json
import sys
from pathlib import Path

import jsonschema
import pytest
from study_fixtures import TINY, tiny_study, write_study

from qvkeras.runs.identity import cell_name
from qvkeras.spec.registry import BUILT_IN
from qvkeras.study.local import Backlog
from qvkeras.study.plan import plan_study
from qvkeras.study.spec import study_schema

SCHEDULE = {"start": 0.3, "end": 0.0, "over": 100}


def rows_of(plan):
    return {(g.title, row.label): row for g in plan.manifest.groups for row in g.rows}


def only_cell(**fields):
    [row] = rows_of(plan_study(tiny_study(**fields))).values()
    return row.cell


def test_the_thesis_has_27_published_rows_and_trains_equal_ones_once():
    plan = plan_study("thesis")
    rows = rows_of(plan)
    assert [len(group.rows) for group in plan.manifest.groups] == [5, 5, 5, 6, 6]
    assert all(row.published.seeds == len(row.seeds) == 10 for row in rows.values())
    main = rows["thesis_main: CartPole-v1", "dqv2"]
    swept = rows["thesis_q_weight: dqv2 on CartPole-v1", "q_weight=0.5"]
    assert (main.published.mean["mu"], swept.published.mean["mu"]) == (18183, 13672)
    assert main.cell == swept.cell
    assert len(plan.jobs) == 250


def test_published_figures_go_with_their_protocol():
    assert len(plan_study("comparative").jobs) == 60
    assert all(row.published for row in rows_of(plan_study("comparative", seeds=3)).values())
    assert not any(row.published for row in rows_of(plan_study("comparative", steps=99)).values())


def test_the_shipped_schema_is_current_and_fits_the_shipped_studies():
    schema = json.loads((BUILT_IN / "schemas/study.json").read_text())
    assert schema == study_schema()
    for path in (BUILT_IN / "studies").glob("*.json"):
        jsonschema.validate(json.loads(path.read_text()), schema)


def test_a_grid_takes_any_value():
    grid = {"q_weight": [0.2, SCHEDULE], "network.hidden": [[4], [4, 4]]}
    plan = plan_study(tiny_study(agents=["dqv2"], grid=grid, seeds=[7]))
    last = plan.jobs[-1]
    assert len(plan.jobs) == 4
    assert (last.config.settings.q_weight.over, last.config.settings.network.hidden) == (
        100,
        (4, 4),
    )
    assert last.name.endswith(
        "q_weight=(start=0.3, end=0.0, over=100), network.hidden=[4, 4], seed 7"
    )


def test_paths_start_at_the_study_file():
    Path("lab").mkdir()
    Path("lab/mine.json").write_text('{"extends": "dqn"}')
    Path("lab/slow.json").write_text('{"gamma": 0.5}')
    config = (
        plan_study(write_study("lab/s.json", agents=["mine.json"], preset="slow.json"))
        .jobs[0]
        .config
    )
    assert (config.agent.name, config.settings.gamma) == ("mine", 0.5)


@pytest.mark.parametrize(
    "change",
    [
        {"settings": TINY | {"gamma": 0.5}},
        {"settings": TINY | {"steps": 301}},
        {"settings": TINY | {"optimizer.epsilon": 0.1}},
        {"engine": "gymnasium"},
        {"envs": [{"id": "CartPole-v1", "args": {"sutton_barto_reward": True}}]},
        {"agents": [{"name": "dqn", "extends": "double_dqn"}]},
    ],
)
def test_a_changed_config_gets_new_runs(change):
    assert only_cell(**change) != only_cell()


def test_versions_and_descriptions_change_no_identity():
    config = plan_study(tiny_study()).jobs[0].config
    assert cell_name(config.model_copy(update={"versions": {"keras": "9"}})) == only_cell()
    assert only_cell(agents=[{"name": "dqn", "extends": "dqn", "description": "x"}]) == only_cell()


def test_an_edited_environment_gets_new_runs(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    module = Path("edited_study_env.py")
    module.write_text("# one")
    before = only_cell(envs=["edited_study_env:CartPole-v1"])
    module.write_text("# two")
    assert only_cell(envs=["edited_study_env:CartPole-v1"]) != before


def test_workers_keep_to_one_program_until_they_must_share():
    jobs = plan_study(tiny_study(agents=["dqn", "dqv"], seeds=3)).jobs
    backlog = Backlog([job.config for job in jobs])
    assert [backlog.take(worker) for worker in (0, 1, 0, 0, 0, 1, 1)] == [0, 3, 1, 2, 4, 5, None]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"agnets": []}, "Did you mean 'agents'?"),
        ({"agents": []}, "agents: is missing or empty"),
        ({"agents": ["dqn", "DQN"]}, "dqn appears twice"),
        ({"agents": ["dqnn"]}, "Did you mean 'dqn'?"),
        ({"envs": ["Pendulum-v1"]}, "is continuous"),
        ({"seeds": 0}, "seeds: Input should be greater than or equal to 1"),
        ({"seeds": [1, 1]}, "lists a seed twice"),
        ({"grid": {"gama": [0.5]}}, "Did you mean 'gamma'?"),
        ({"grid": {"gamma": 0.5}}, "grid.gamma: Input should be a valid list"),
        ({"grid": {f"k{n}": list(range(99)) for n in range(99)}}, "over 500, the limit"),
        ({"agents": ["dqn", "dqv"], "seeds": 5001}, "10,002 runs: over 10,000, the limit"),
        ({"include": ["thesis_main"]}, "cannot stand beside include"),
        ({"format_version": 2}, "format_version"),
        ({"published": [{"agent": "dqv", "env": "x", "mean": {"mu": 1}}]}, "must match one row"),
        ({"stop_at": True}, "not true or false"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_nothing(cli, fields, message):
    result = cli("study", write_study(**fields))
    assert (result.exit_code, Path("studies").exists()) == (2, False)
    assert "tiny.json" in result.stderr
    assert message in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give both --agent and --env"),
        (["thesis", "--agent", "dqn"], "not both"),
        (["theses"], "Did you mean 'thesis'?"),
        (["thesis_q_weight", "--set", "q_weight=0.1"], "the study's grid varies it"),
        (["comparative", "--steps", "99", "--episodes", "9"], "either steps or episodes"),
        (["comparative", "--jobs", "0"], "jobs must be between"),
        (["comparative", "--jobs", "1", "--scheduler", "x"], "Leave it out"),
    ],
)
def test_a_bad_command_is_refused_and_leaves_nothing(cli, words, message):
    result = cli("study", *words)
    assert (result.exit_code, Path("studies").exists()) == (2, False)
    assert message in result.stderr


def test_stop_at_gives_the_runs_that_a_file_with_it_would(cli):
    def cell(*words):
        plan = json.loads(cli("study", *words, "--dry-run", "--json").stdout)
        return plan["groups"][0]["rows"][0]["cell"]

    Path("s.json").write_text('{"agents": ["dqn"], "envs": ["CartPole-v1"], "stop_at": 475}')
    simple = ["--agent", "dqn", "--env", "CartPole-v1"]
    assert cell("s.json") == cell(*simple, "--stop-at", "solved") != cell(*simple)


def test_a_study_that_stops_early_shows_how_soon():
    [group] = plan_study(tiny_study(stop_at=100)).manifest.groups
    assert group.metrics == ("steps", "final_score")


def test_a_simple_study_needs_no_file(cli):
    words = "--agent dqn --agent dqv --env CartPole-v1 --grid gamma=0.9,0.99 --seeds 3"
    plan = json.loads(cli("study", *words.split(), "--dry-run", "--json").stdout)
    assert plan["runs"] == 12
    assert plan["groups"][0]["rows"][-1]["label"] == "dqv, gamma=0.99"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "taken"], "holds no study"),
        (["--out", "taken/file"], "is a file"),
        (["--out", "taken/file/below"], "is a file"),
        (["--jobs", "0"], "jobs must be between"),
        (["--stop-at", "abc"], "or the word solved"),
    ],
)
def test_a_dry_run_refuses_what_the_study_would(cli, words, message):
    Path("taken").mkdir()
    Path("taken/file").touch()
    result = cli("study", "--agent", "dqn", "--env", "CartPole-v1", "--dry-run", *words)
    assert result.exit_code == 2
    assert message in result.stderr
