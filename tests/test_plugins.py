"""A user's own target, from their file to a server that lacks it."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ask_server, blocks, plan, predict, started, train_until

import qvkeras
from qvkeras.rules.target import TARGETS
from qvkeras.runs.identity import cell_name
from qvkeras.spec import plugins
from qvkeras.spec.plugins import load_plugins

AGENT = {"extends": "dqn", "heads": {"q": {"target": "mine"}}}
HEAD = "import qvkeras\n\n@qvkeras.target\ndef mine(step, factor=0.5):\n"
HALF = "    return step.reward + factor * step.discount * step.next_q().max()\n"


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Returns the function that makes this process one that has loaded no plug-in."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def forget_plugins():
        for name, rule in list(TARGETS.items()):
            if not rule.is_built_in:
                del TARGETS[name]
                sys.modules.pop(rule.module if rule.module != __name__ else "", None)

    yield forget_plugins
    forget_plugins()


def write(body):
    Path("rules.py").write_text(HEAD + body)
    return ["rules.py"]


def test_any_function_keeps_its_fixed_point_under_scaling_and_longer_returns():
    load_plugins(write(HALF))
    settings = {"gamma": 1, "n_step": 3, "steps": 3000, "exploration.epsilon": 1}
    engine = started(AGENT, "toy_envs:Wages-v0", settings, preset=None)
    train_until(engine, 3000)
    q_values = predict(engine, observation=[0, 1, 2])["q_values"]
    np.testing.assert_allclose(q_values, np.add.outer([0.75, 0.5, 0], [0, 1]), atol=0.03)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("    x = 1\n    return step.rewards\n", r"rules.py, line 6\) raised AttributeError"),
        ("    return step.next_q().q\n", r"rules.py, line 5\) returned float32 of shape \(16, 2\)"),
        ("    step.reward\n", "must return a tensor, not NoneType"),
        ("    return step.next_v()\n", 'reads="v"'),
        ("    return 1 +\n", "cannot be imported.*line 5"),
    ],
)
def test_a_faulty_rule_names_its_line_and_nothing_is_written(body, message):
    with pytest.raises(qvkeras.InputError, match=message):
        qvkeras.train(AGENT, "CartPole-v1", preset=QUICK, plugins=write(body))
    assert not Path("runs").exists()


def test_a_built_in_name_cannot_be_taken():
    def max_q(step):
        return step.reward

    with pytest.raises(qvkeras.InputError, match="taken"):
        qvkeras.target(max_q)


def test_its_source_and_its_parameters_are_part_of_a_runs_identity():
    load_plugins(write(HALF))
    cells = [cell_name(plan(AGENT, "CartPole-v1")) for _ in range(2)]
    cells.append(cell_name(plan(AGENT, "CartPole-v1", {"heads.q.parameters.factor": 0.7})))
    write(HALF.replace("max()", "max() + 1"))
    cells.append(cell_name(plan(AGENT, "CartPole-v1")))
    assert cells[0] == cells[1]
    assert len(set(cells)) == 3


def test_an_installed_package_loads_it(tmp_path, monkeypatch):
    write(HALF)
    (info := tmp_path / "rules-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: rules\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[qvkeras.targets]\nrules = rules\n")
    sys.path.append(str(tmp_path))
    monkeypatch.setattr(plugins, "_installed", plugins._installed.__wrapped__)
    assert list(plan(AGENT, "CartPole-v1").agent.own_rules) == ["mine"]


def test_only_training_needs_it_and_nothing_stored_imports_it(cli, forget):
    options = {"preset": QUICK, "steps": 100, "export": False}
    run = qvkeras.train(AGENT, "toy_envs:Wages-v0", plugins=write(HALF), **options)
    forget()

    assert qvkeras.evaluate(qvkeras.export(run))["mean_return"] == run.mean_return
    refused = cli("resume", run.run_dir, "--steps", 150)
    assert (refused.exit_code, "--plugin" in refused.output) == (2, True)
    assert "rules" not in sys.modules
    assert cli("resume", run.run_dir, "--steps", 150, "--plugin", "rules").exit_code == 0


@pytest.mark.slow
def test_the_manuals_rule_is_studied_on_two_workers_and_served_without_it(cli, forget):
    [code], [agent] = (blocks("docs/plugins.md", kind) for kind in ("python", "json"))
    assert len(code.splitlines()) < 20
    Path("my_rules.py").write_text(code)
    Path("optimist.json").write_text(agent)
    lines = "".join(blocks("docs/plugins.md", "sh")).replace("\\\n", "").splitlines()
    show, study, run, serve = (shlex.split(line)[1:] for line in lines)

    assert "beta 0.9" in cli(*show).output
    assert [cli(*command).exit_code for command in (study, run)] == [0, 0]
    forget()
    Path("my_rules.py").unlink()

    summary = json.loads(cli("report", "optimism", "--json").stdout)["summary"]
    assert {line["row"].rpartition("=")[2] for line in summary} == {"0.5", "0.9"}
    assert cli("export", next(Path("optimism/runs").glob("*/seed0"))).exit_code == 0
    url = "http://127.0.0.1:8501/v1/models/optimist:predict"
    assert ask_server(serve, url, '{"instances": [[0, 0, 0.1, 1]]}')["action"] == 1


@pytest.mark.slow
def test_a_rule_from_a_script_reaches_dask_workers():
    from distributed import LocalCluster

    exec(HEAD + HALF, {"__name__": __name__})
    study = {"agents": [AGENT], "envs": ["CartPole-v1"], "preset": QUICK, "seeds": 1}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        done = qvkeras.run_study(study, steps=100, scheduler=cluster.scheduler_address)
    assert (done.trained, done.failed) == (1, {})
