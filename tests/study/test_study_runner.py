import json
from pathlib import Path

import pytest
from study_fixtures import TINY, MadeUpExecutor, made_up_files, results_of, tiny_study

import qvkeras
from qvkeras.errors import InputError
from qvkeras.runs.folder import RunFolder
from qvkeras.study import runner
from qvkeras.study.plan import plan_study
from qvkeras.study.runner import run_study
from qvkeras.study.worker import crash_files


@pytest.fixture
def workers(monkeypatch):
    executor = MadeUpExecutor(lambda config: made_up_files(config, level=1))
    monkeypatch.setattr(runner, "open_executor", lambda *_: executor)
    return executor


def test_only_missing_runs_are_trained_and_old_ones_stay(workers):
    def counts(**changes):
        study = run_study(tiny_study(), **changes)
        return study.trained, study.reused

    assert counts() == (2, 0)
    assert counts() == (0, 2)
    assert counts(seeds=3) == (1, 2)
    assert counts(settings={"gamma": 0.5}) == (2, 0)
    assert counts(seeds=3) == (0, 3)


def test_a_crash_is_tried_again_and_a_divergence_is_not(workers):
    def failing(config):
        diverged = json.dumps({"status": "failed", "error": "diverged"}).encode()
        return {"summary.json": diverged} if config.seed else crash_files(config, "killed")

    sound, workers.files_of = workers.files_of, failing
    assert list(run_study(tiny_study()).failed.values()) == ["killed", "diverged"]
    workers.files_of = sound
    again = run_study(tiny_study())
    assert (again.trained, again.failed) == (1, {"CartPole-v1, dqn, seed 1": "diverged"})


def test_a_workers_refusal_leaves_no_folder(workers):
    def refuse(_):
        raise InputError("no such optimizer")

    workers.files_of = refuse
    with pytest.raises(InputError, match="no such optimizer"):
        run_study(tiny_study())
    assert list(Path().iterdir()) == []


def test_a_folder_with_other_things_is_refused(workers):
    Path("notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        run_study(tiny_study(), out=".")


def test_one_process_writes_a_study_at_a_time(workers):
    folder = run_study(tiny_study()).folder
    with RunFolder(folder).locked(), pytest.raises(InputError, match="Another process"):
        run_study(tiny_study())


def test_a_run_that_was_extended_by_hand_is_not_taken_for_the_original(workers):
    [run] = run_study(tiny_study(seeds=1)).folder.glob("runs/*/seed0")
    RunFolder(run).checkpoint_file.touch()
    with pytest.raises(InputError, match="no longer belongs"):
        run_study(tiny_study(seeds=1))


def test_no_name_leads_outside_the_folder(workers):
    agent = {"name": "../../../up", "extends": "dqn"}
    study = run_study(tiny_study(name="../..", agents=[agent], seeds=1))
    [run] = Path().rglob("seed0")
    assert study.folder == Path("studies/unnamed")
    assert run.parent.parent == study.folder / "runs"


@pytest.mark.slow
def test_a_worker_gives_the_results_of_a_single_run_and_they_export():
    # Seed 1 is the worker's second run, on a program that has already served seed 0.
    study = run_study(tiny_study(), jobs=1)
    [run] = study.folder.glob("runs/*/seed1")
    single = qvkeras.train("dqn", "CartPole-v1", settings=TINY, seed=1, export=False)
    assert results_of(run) == results_of(single.run_dir)
    assert RunFolder(run).read_summary()["run_dir"] == str(run.absolute())
    assert RunFolder(run).read_config() == plan_study(tiny_study()).jobs[1].config
    assert (qvkeras.export(run, "model") / "saved_model.pb").is_file()
