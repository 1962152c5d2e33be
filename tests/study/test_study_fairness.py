"""No row gains from its failures, its number of evaluations, or too few seeds."""

import numpy as np
import pytest
from pytest import approx
from study_fixtures import (
    TINY,
    MadeUpExecutor,
    made_up_files,
    made_up_study,
    tiny_study,
    with_summary,
)

import qvkeras
from qvkeras.reports import statistics
from qvkeras.study.tune import CHECK_SEED
from qvkeras.study.worker import crash_files

BY_EPISODES = {key: value for key, value in TINY.items() if key != "steps"} | {"episodes": 9}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("qvkeras.reports.report.draw_group", lambda _: [])


def reported(files_of, metrics=(), **fields):
    return qvkeras.report(made_up_study(tiny_study(**fields), files_of).path, metrics=metrics)


def diverged(config):
    files = made_up_files(config, 0)
    return with_summary(files, status="failed", error="diverged", best={"step": 1, "episode": 1})


def test_a_failed_run_is_unsolved_and_has_spent_its_budget():
    def files(config):
        solved = with_summary(made_up_files(config, 500), status="stopped", steps=100)
        return diverged(config) if config.seed < 3 else solved

    made = reported(files, ["solved", "steps", "final_score"], seeds=8, stop_at="solved")
    assert [row["mean"] for row in made.data["summary"]] == [0.625, (3 * 300 + 5 * 100) / 8, 500]
    assert made.tables[1].rows[0][2:8:2] == [
        "0.625",
        "≥ 175.0 (5 of 8 got there)",
        "500.0 (5 of 8)",
    ]


def test_missing_the_target_in_short_episodes_is_not_fast():
    def files(config):
        status, steps = ("stopped", 900) if config.agent.name == "dqn" else ("completed", 90)
        return with_summary(made_up_files(config, 1), status=status, steps=steps)

    made = reported(files, ["steps"], agents=["dqn", "dqv"], stop_at=9, settings=BY_EPISODES)
    assert [row["mean"] for row in made.data["summary"]] == [900, 900]


def test_survivors_do_not_win_a_pair():
    def files(config):
        if config.agent.name == "dqv":
            return made_up_files(config, 10 + config.seed)
        return diverged(config) if config.seed < 6 else made_up_files(config, 99 + config.seed)

    [pair] = reported(files, ["final_score"], agents=["dqn", "dqv"], seeds=8).data["pairs"]
    assert (pair["row"], pair["improvement"]) == ("dqv", 0.75)
    assert pair["p"] > 0.05


def test_sums_of_unequally_many_terms_are_not_shown():
    def files(config):
        return made_up_files(config, 1, episodes=4 if config.agent.name == "dqn" else 8)

    made = reported(files, agents=["dqn", "dqv"], settings=BY_EPISODES)
    assert "μ′" not in made.tables[0].header
    assert {(run["mu"], run["mu_prime"]) for run in made.data["runs"]} == {(None, None)}


@pytest.mark.parametrize(("seeds", "shown"), [(3, False), (4, True)])
def test_spreads_are_tested_only_where_they_can_differ(seeds, shown):
    made = reported(lambda c: made_up_files(c, c.seed**2), agents=["dqn", "dqv"], seeds=seeds)
    [pairs] = [table for table in made.tables if table.kind == "pairs"]
    assert ("p, spread" in pairs.header) == shown
    assert (made.data["pairs"][0]["spread_p"] is not None) == shown


def test_two_seeds_without_spread_prove_nothing():
    made = reported(lambda c: made_up_files(c, int(c.agent.name == "dqn")), agents=["dqn", "dqv"])
    assert made.data["pairs"][0]["p"] == approx(1 / 3)


def test_the_best_of_many_rows_is_corrected_for_every_pair():
    def files(config):
        return made_up_files(config, config.settings.batch_size**2 + config.seed / 10)

    pair = reported(files, ["reward"], grid={"batch_size": list(range(1, 14))}).data["pairs"][-1]
    assert pair["p_holm"] > 60 * pair["p"]


def test_the_interval_of_three_seeds_is_students():
    assert statistics.iqm_bounds(np.array([1.0, 2, 3])) == approx((-0.484, 4.484), abs=1e-3)


def test_tunes_check_gives_no_mean_of_survivors(monkeypatch):
    def files(config):
        fails = config.seed == CHECK_SEED and config.settings.gamma == 0.5
        return crash_files(config, "gone") if fails else made_up_files(config, 1)

    monkeypatch.setattr("qvkeras.study.tune.open_executor", lambda *_: MadeUpExecutor(files))
    tuning = qvkeras.tune("dqn", "CartPole-v1", trials=1, space={"settings": {"gamma": [0.5]}})
    assert (tuning.check["start"], tuning.check["tuned"]) == (1, None)
    with pytest.raises(qvkeras.InputError, match="number of evaluations"):
        qvkeras.tune("dqn", "CartPole-v1", episodes=9, metric="mu_prime")
