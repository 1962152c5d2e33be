"""The main commands, with each dependency at its lowest version. `make test-floors` runs this."""

import json
from configparser import ConfigParser
from importlib import metadata
from pathlib import Path

import httpx
from helpers import QUICK, ROOT, start_command
from packaging.requirements import Requirement
from packaging.version import Version

from qvkeras.envs.source import EnvSource


def test_every_dependency_is_at_its_floor():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    for needed in map(Requirement, setup["options"]["install_requires"].strip().splitlines()):
        [floor] = [bound.version for bound in needed.specifier if bound.operator == ">="]
        assert Version(metadata.version(needed.name)) == Version(floor), needed.name


def test_train_export_eval_and_serve(cli):
    def succeed(*words):
        done = cli(*words, "--json")
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    Path("quick.json").write_text(json.dumps(QUICK))
    summary = succeed("run", "--agent", "dqv", "--env", "CartPole-v1", "--preset", "quick.json")
    assert succeed("eval", summary["saved_model"])["returns"] == summary["best"]["returns"]
    succeed("export", summary["run_dir"], "--format", "keras")
    lite = succeed("export", summary["run_dir"], "--format", "tflite")["path"]
    with start_command("serve", lite, "--port", 0) as server:
        try:
            url = server.stdout.readline().split()[-1] + ":predict"
            reply = httpx.post(url, json={"instances": [[0, 0, 0, 0]]}, trust_env=False, timeout=60)
        finally:
            server.terminate()
    assert reply.json()["predictions"][0]["action"] in (0, 1)


def test_a_study_and_its_report(cli):
    Path("quick.json").write_text(json.dumps(QUICK | {"steps": 200}))
    study = {"agents": ["dqn", "dqv"], "envs": ["CartPole-v1"], "preset": "quick.json", "seeds": 2}
    Path("small.json").write_text(json.dumps(study))
    done = cli("study", "small.json", "--jobs", 1, "--out", "out")
    assert done.exit_code == 0, done.stderr
    assert "dqv" in done.stdout and list(Path("out").rglob("*.html"))


def test_an_atari_game_steps():
    with EnvSource.of("ALE/Pong-v5").make() as env:
        env.reset(seed=0)
        assert env.step(0)[0].shape == (4, 84, 84)
