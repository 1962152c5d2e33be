"""Studies and tuning on the user's own task, where the test must choose nothing."""

import json

import pytest
from helpers import QUICK

import qvkeras

pytestmark = pytest.mark.slow

# Whatever is good in validation is bad in the test.
OPPOSED = {"wrappers": ["plant:Bonus"], "test_env_args": {"flip": True}}


def test_a_studys_best_run_is_the_best_in_validation():
    study = {
        "agents": ["dqn"],
        "envs": [{"id": "plant:Signal", **OPPOSED}],
        "preset": QUICK,
        "settings": {"steps": 18, "optimizer.learning_rate": 1e-6},
        "log_info": ["hits"],
        "metrics": ["final_score", "info_hits", "is_success"],
        "seeds": 6,
    }
    runs = qvkeras.report(qvkeras.run_study(study, jobs=1)).data["runs"]
    [best] = [run for run in runs if run["best_of_row"]]
    assert best["validation_score"] == max(run["validation_score"] for run in runs)
    assert best["final_score"] < max(run["final_score"] for run in runs)
    assert [run["info_hits"] + 5 for run in runs] == pytest.approx([r["final_score"] for r in runs])
    with pytest.raises(qvkeras.InputError, match="info_hit is not logged"):
        qvkeras.run_study(study | {"metrics": ["info_hit"]})


def test_tuning_goes_by_validation_also_when_it_fine_tunes():
    preset = QUICK | {"evaluation": {"every": 200, "episodes": 4, "final_episodes": 4}}
    flipped = {"preset": preset, "env_args": {"flip": True}, "steps": 400, "export": False}
    start = qvkeras.train("dqn", "plant:Signal", **flipped)
    space = {"settings": {"optimizer.learning_rate": [1e-9, 0.01]}}
    options = {"preset": preset, "steps": 600, "space": space, "init_from": start, **OPPOSED}
    tuning = qvkeras.tune("dqn", "plant:Signal", trials=5, seeds=1, jobs=1, **options)
    assert min(trial.score for trial in tuning.trials) == 5  # it learned nothing, and tests at 10
    assert tuning.best.score > 9
    assert tuning.check["tuned"] < 6
    summaries = [json.loads(path.read_text()) for path in tuning.folder.rglob("summary.json")]
    assert {summary["start"]["mean_return"] for summary in summaries} == {5}
