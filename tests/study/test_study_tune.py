import json
import math
import shlex
from pathlib import Path

import pytest
from study_fixtures import MadeUpExecutor, made_up_files

from qvkeras.runs.planning import plan_run
from qvkeras.spec.documents import parse_assignments
from qvkeras.study import tune as tune_module
from qvkeras.study.tune import tune
from qvkeras.study.worker import crash_files

RATE = "optimizer.learning_rate"
SPACE = {"settings": {RATE: {"low": 1e-5, "high": 1, "log": True}}}
TASK = ["--agent", "dqn", "--env", "CartPole-v1"]


def peaked(config):
    """Best at a learning rate of 0.01, and failing above 0.1."""
    rate = config.settings.optimizer.learning_rate
    rate = getattr(rate, "start", rate)
    if rate > 0.1:
        return crash_files(config, "too fast")
    return made_up_files(config, -abs(math.log10(rate) + 2))


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    executor = MadeUpExecutor(peaked)
    monkeypatch.setattr(tune_module, "open_executor", lambda *_: executor)
    return executor


def test_it_finds_the_peak_and_writes_a_preset_that_run_accepts(workers):
    tuning = tune("dqn", "CartPole-v1", trials=20, seeds=1, space=SPACE, steps=999)
    settings = plan_run("dqn", "CartPole-v1", preset=tuning.preset).settings
    assert 0.005 < settings.optimizer.learning_rate < 0.02
    checked = workers.trained[-1].settings
    assert settings == checked.model_copy(update={"evaluation": settings.evaluation})
    searched, unseen = workers.trained[0].settings.evaluation, checked.evaluation
    assert settings.evaluation == searched == unseen.model_copy(update={"first_final_seed": 0})
    assert {config.settings.evaluation for config in workers.trained[-4:]} == {unseen}
    assert not set(searched.final_seeds) & set(unseen.final_seeds)
    assert tuning.check["tuned"] > tuning.check["start"]
    assert len({config.seed for config in workers.trained}) == 3  # the check's two are new
    failed = [trial for trial in tuning.trials if trial.settings[RATE] > 0.1]
    assert failed
    assert all(trial.score is None and "too fast" in trial.error for trial in failed)


def test_going_on_equals_an_unbroken_search_and_trains_nothing_twice(workers):
    def search(trials, out):
        return tune("dqv_max2", "CartPole-v1", trials=trials, seeds=1, out=out).trials

    unbroken = search(12, "unbroken")
    search(11, "resumed")
    workers.trained.clear()
    assert search(12, "resumed") == unbroken
    assert [config.seed for config in workers.trained].count(tune_module.SEARCH_SEED) == 1


def test_the_printed_command_restores_what_the_agent_would_override(cli):
    Path("own.json").write_text(json.dumps({"extends": "dqn", "settings": {RATE: 0.002}}))
    words = ["--agent", "own.json", "--env", "CartPole-v1", "--trials", 1, "--set", "gamma=0.5"]
    command = shlex.split(cli("tune", *words).stdout.splitlines()[-1])
    preset, sets = command[command.index("--preset") + 1], command[command.index("--set") + 1 :]
    best = json.loads(cli("tune", *words, "--json").stdout)["best"]["settings"]
    config = plan_run(
        "own.json", "CartPole-v1", preset=preset, settings=parse_assignments(sets, "")
    )
    assert (config.settings.optimizer.learning_rate, config.settings.gamma) == (best[RATE], 0.5)


@pytest.mark.parametrize(
    ("settings", "words", "message"),
    [
        ({"gama": [0.5]}, [], "Did you mean 'gamma'?"),
        ({"gamma": {"low": 0.5, "high": 2}}, [], "cannot work"),
        ({"gamma": {"low": 0, "high": 1, "log": True}}, [], "above 0 on a log scale"),
        ({"gamma": [0.5]}, ["--set", "gamma=0.9"], "the space varies it"),
        ({"gamma": [0.5]}, ["--trials", 5000], "over 10,000, the limit"),
        ({"gamma": [0.5]}, ["--seeds", 0], "at least 1"),
        ({"gamma": [0.9]}, ["--metric", "steps"], "same steps"),
        ({"gamma": [0.9]}, ["--metric", "solved", "--env", "CliffWalking-v1"], "reward_threshold"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(cli, settings, words, message):
    Path("space.json").write_text(json.dumps({"settings": settings}))
    result = cli("tune", *TASK, "--space", "space.json", *words)
    assert (result.exit_code, Path("studies").exists()) == (2, False)
    assert message in result.stderr


def test_a_search_in_which_every_trial_fails_writes_no_preset(cli, workers):
    workers.files_of = lambda config: crash_files(config, "broken")
    result = cli("tune", *TASK, "--trials", 2)
    assert (result.exit_code, list(Path().rglob("preset.json"))) == (1, [])
    assert "broken" in result.stderr
