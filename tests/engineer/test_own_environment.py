"""Classes, wrappers, held-out environments and numbers of `info`, through one run."""

import csv
import json
import shlex
from pathlib import Path

import pytest
import tensorflow as tf
from helpers import QUICK, assert_same_run, plan
from plant import Bonus, Signal

import qvkeras
from qvkeras.runs.identity import cell_name

EVALUATED = {"evaluation.every": 200, "evaluation.confirm_episodes": 4}
TASK = {
    "env_args": {"site": "north-yard"},
    "wrappers": ['plant:Bonus={"amount": 1, "token": "hunter2"}', "plant:Doubled"],
    "eval_env_args": {"pay": 10, "site": "east-yard"},
    "test_env_args": {"length": 7, "site": "west-yard"},
    "log_info": ["hits", "costs.wear:sum"],
}


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, policies = tmp_path_factory.mktemp("own"), []

    def keep_a_policy(event):
        if isinstance(event, qvkeras.Evaluated) and event.row["step"] == 600:
            policies.append(event.policy())

    options = {"preset": QUICK, "settings": EVALUATED, "steps": 600, **TASK}
    places = {"out": folder / "run", "export": folder / "model", "callbacks": [keep_a_policy]}
    trained = qvkeras.train("dqn", "plant:Signal", **options, **places)
    assert [policies[0].act([reading, 0]) for reading in (480, 520)] == [0, 1]
    return trained


def test_each_score_comes_from_its_own_environment_under_the_wrappers_in_order(run):
    assert max(float(row["return"]) for row in rows_of(run.run_dir / "episodes.csv")) == 5 * 4
    assert run.summary["validation"]["mean_return"] == 5 * 22
    assert run.mean_return == 7 * 22
    stages = {on: qvkeras.evaluate(run, on=on) for on in ("training", "validation", "test")}
    assert [score["mean_return"] for score in stages.values()] == [20, 110, 154]
    assert stages["test"]["returns"] == run.summary["best"]["returns"]
    assert qvkeras.evaluate(run, wrappers=[], episodes=1)["mean_return"] == 70


def test_numbers_of_info_reach_every_log(run):
    episodes = rows_of(run.run_dir / "episodes.csv")
    for row in episodes:
        assert float(row["return"]) == 2 * (float(row["info_hits"]) + 5)
        assert row["info_costs.wear_sum"] == "2.5"
        assert row["is_success"] == ("1.0" if row["info_hits"] == "5.0" else "")
    last = rows_of(run.run_dir / "evaluations.csv")[-1]
    assert (last["info_hits"], last["is_success"], last["standard_error"]) == ("5.0", "1.0", "0.0")
    assert run.summary["best"]["info"]["info_hits"]["mean"] == 7
    [events] = run.run_dir.glob("events.*")
    records = map(
        tf.compat.v1.Event.FromString, tf.data.TFRecordDataset(events).as_numpy_iterator()
    )
    values = [value for record in records for value in record.summary.value]
    assert "evaluation/info_hits" in {value.tag for value in values}
    # An episode that says nothing of success has failed.
    assert 0 < min(x.simple_value for x in values if x.tag == "train/is_success") < 1


def test_eval_writes_trajectories(run, cli):
    words = ["--episodes", 3, "--seed", 5, "--log-info", "hits:max", "--trajectories", "t.csv"]
    result = cli("eval", run.run_dir, *words)
    assert "154 ± 0 (standard error)" in result.stdout
    assert "info_hits_max" in result.stdout
    rows = rows_of("t.csv")
    assert [(r["seed"], r["step"]) for r in rows] == [
        (str(seed), str(step)) for seed in (5, 6, 7) for step in range(1, 8)
    ]
    for row in rows:
        assert int(row["action"]) == (float(row["observation_0"]) > 500)
        assert int(row["action"]) == (float(row["q_1"]) > float(row["q_0"]))
        assert float(row["info_hits"]) == int(row["step"])
        assert (row["reward"], row["terminated"]) == ("22.0", str(int(row["step"] == "7")))
    assert cli("eval", run.run_dir, *words).exit_code == 2


def test_an_export_keeps_no_secret_and_runs_no_code_on_its_own_word(run, cli):
    card = (run.saved_model / "assets.extra/qvkeras.json").read_text()
    assert not [word for word in ("hunter2", "yard", str(run.run_dir.parent)) if word in card]
    made = Signal.most_open = Signal.open_copies
    refusal = cli("eval", run.saved_model)
    assert (refusal.exit_code, Signal.most_open) == (2, made)
    assert "--wrapper" in cli("eval", run.saved_model, "--env", "plant:Signal").stderr
    mend = refusal.stderr.partition("name it yourself: ")[2].replace("...", '"x"')
    again = cli("eval", run.saved_model, *shlex.split(mend), "--json", "--video", "a.gif")
    assert json.loads(again.stdout)["returns"] == run.summary["best"]["returns"]
    assert Path("a.gif").stat().st_size


@pytest.mark.slow
def test_a_report_names_both_scores_and_keeps_no_secret(run):
    report = qvkeras.report(run.run_dir)
    [header] = [table.header for table in report.tables if table.kind == "results"]
    assert {"Final score", "Validation score", "SE", "info_hits"} <= set(header)
    page = report.page.read_text()
    assert "Signal + Bonus + Doubled" in page
    assert "hunter2" not in page
    assert "-yard" not in page


@pytest.mark.slow
def test_one_copy_serves_all_three_environments_in_turn_and_resumes_exactly(run):
    Signal.open_copies = Signal.most_open = 0
    options = {"preset": QUICK, "settings": EVALUATED | {"single_env": True}, "export": False}
    short = qvkeras.train("dqn", Signal, steps=300, **options, **TASK)
    with pytest.raises(qvkeras.InputError, match="again as env="):
        qvkeras.resume(short, steps=600, export=False)
    longer = qvkeras.resume(short, steps=600, env=Signal, export=False)
    assert (Signal.most_open, Signal.open_copies) == (1, 0)
    assert_same_run(longer, run)


def test_whatever_changes_the_task_changes_the_identity(tmp_path, monkeypatch):
    changes = [
        {},
        {"wrappers": [Bonus]},
        {"wrappers": [{"name": "plant:Bonus", "args": {"amount": 2}}]},
        {"eval_env_args": {"pay": 2}},
        {"test_env": "plant:make_signal"},
        {"env_args": {"max_episode_steps": 3}},
    ]
    configs = [plan("dqn", "plant:Signal", **change) for change in changes]
    assert len(set(map(cell_name, configs))) == len(changes)
    assert configs[-1].time_limit == 3
    digests = set()
    for amount in (1, 20):
        Path("own_wrap.py").write_text(
            f"from plant import Bonus\ndef wrap(env): return Bonus(env, {amount})"
        )
        config = plan("dqn", "CartPole-v1", wrappers=["own_wrap:wrap"])
        assert config.env.make().amount == amount
        digests.add(config.code)
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env plant:Signl", "Did you mean 'Signal'"),
        ("--env os:getcwd", "must return a gymnasium.Env"),
        ("--env-arg pey=1", "unexpected keyword argument 'pey'"),
        ("--wrapper Bonus", "module:Name"),
        ("--wrapper plant:Bonos", "Did you mean 'Bonus'"),
        ("--wrapper plant:Bonus=amount:2", "must be a JSON object"),
        ("""--wrapper 'plant:Bonus={"size":2}'""", "Cannot apply the wrapper plant:Bonus"),
        ("--wrapper gymnasium.wrappers:NormalizeReward", "Remove the wrapper"),
        ("--eval-env CartPole-v1", "eval_env: CartPole-v1 has other observations"),
        ("--test-env-arg buttons=3", "test_env: plant:Signal has other"),
        ("--test-env-arg fails=true", "no data for this period"),
        ("--log-info hit", "Did you mean 'hits'"),
        ("--log-info shift", "gave no number as info['shift']"),
        ("--env plant:Recall", "--set ignore_observation=mission"),
        ("--env plant:Recall --set ignore_observation=mision", "Did you mean 'mission'"),
        ("--env plant:Unusable", "Text is not supported"),
        ("--set history=0", "history"),
        ("--env CartPole-v1 --set history=2 --engine compiled", "without history"),
        ("--init-from nowhere", "does not exist"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(words, message, cli):
    result = cli("run", "--agent", "dqn", "--env", "plant:Signal", *shlex.split(words))
    assert result.exit_code == 2
    assert message in result.stderr.splitlines()[-1]
    assert not list(Path().iterdir())
