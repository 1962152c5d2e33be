"""An export can be handed to a stranger, and taken from one."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import TESTS
from sample_policies import KINDS, make_run

import qvkeras
from qvkeras.exports.card import CARD_FILE
from qvkeras.runs.folder import RunFolder

WORLD = """
import pathlib
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

pathlib.Path("imported").touch()
if "Own-v0" not in gym.registry:
    gym.register("Own-v0", lambda **_: CartPoleEnv())
"""
SECRETS = {"password": "hunter2", "pin": 73914682, "hosts": ["db.example"], "o": {"a": "/home/me"}}


@pytest.fixture(autouse=True)
def forget_imports(monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])
    yield
    sys.modules.pop("own_world", None)


@pytest.fixture(scope="module")
def pole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pole")
    return qvkeras.export(make_run(folder / "run", "mlp"), folder / "model", format="tflite")


def with_card(export, env, **fields):
    shutil.copytree(export, "download/1")
    card = json.loads((export / CARD_FILE).read_text())
    Path("download/1", CARD_FILE).write_text(json.dumps(card | {"env": card["env"] | env} | fields))
    return "download"


@pytest.mark.parametrize(
    "format", ["savedmodel", *(pytest.param(f, marks=pytest.mark.slow) for f in ("keras", "onnx"))]
)
def test_private_arguments_stay_in_the_run_and_eval_asks_for_them(cli, monkeypatch, format):
    Path("own_world.py").write_text(WORLD)
    monkeypatch.setitem(KINDS, "own", ("dqn", "own_world:Own-v0", {}))
    run = RunFolder(make_run("run", "own"))
    config = run.read_config()
    env = config.env.model_copy(update={"args": SECRETS | {"size": 3}})
    run.write_config(config.model_copy(update={"env": env}))
    path = qvkeras.export(run.path, format=format)

    content = b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())
    for private in ("hunter2", "73914682", "db.example", "/home/me", str(Path.cwd())):
        assert private.encode() not in content
    assert qvkeras.load(path).card.env.args == {"size": 3}
    asked = cli("eval", path, "--env-arg", "pin=1")
    assert asked.exit_code == 2
    assert asked.stderr.endswith("--env-arg password=... --env-arg hosts=... --env-arg o=...\n")
    score = qvkeras.evaluate(path, episodes=1, env_args=SECRETS)
    assert score == qvkeras.evaluate(run.path, episodes=1) and "hunter2" not in str(score)


def test_a_module_in_the_working_folder_is_found(pole):
    Path("own_world.py").write_text(WORLD)
    assert qvkeras.evaluate(with_card(pole, {"id": "own_world:Own-v0"}), episodes=1)["returns"]


@pytest.mark.parametrize(
    "module", ["this", "script", "download.own_world", "own_world", "a.b", "."]
)
def test_a_card_gets_no_other_module_imported(cli, pole, module):
    env = {"id": f"{module}:Own-v0", "folder": str(Path("download").absolute()), "args": {"n": 1}}
    export = with_card(pole, env)
    Path("download/own_world.py").write_text(WORLD)
    Path("script.py").write_text("open('imported', 'w').close()")
    done = cli("eval", export)
    assert done.exit_code == 2 and f"--env {module}:Own-v0 --env-arg n=1" in done.stderr
    assert module not in sys.modules and not Path("imported").exists()


def test_a_module_that_came_with_the_export_runs_only_once_named(cli, pole, monkeypatch):
    monkeypatch.chdir(with_card(pole, {"id": "own_world:Own-v0"}))
    Path("own_world.py").write_text(WORLD)
    assert cli("eval", ".").exit_code == 2 and not Path("imported").exists()
    assert cli("eval", ".", "--env", "own_world:Own-v0", "--episodes", 1).exit_code == 0


def test_a_cards_text_does_not_reach_a_users_module(pole):
    Path("own_world.py").write_text(WORLD)
    export = with_card(pole, {"id": "own_world:Own-v0", "args": {"log": "notes.txt"}})
    with pytest.raises(qvkeras.InputError, match="--env-arg log="):
        qvkeras.evaluate(export)


def test_a_card_cannot_pass_for_a_runs(pole):
    with pytest.raises(qvkeras.InputError, match="no export format 'run'"):
        qvkeras.load(with_card(pole, {}, format="run"))


def test_a_format_1_export_loads_and_repeats_its_score():
    policy = qvkeras.load(TESTS / "fixtures/export_format_1")
    assert policy.card.format_version == 1 and policy.act(0) == policy.act([0, 0])[0]
    assert qvkeras.evaluate(policy)["returns"] == policy.card.score["returns"]
