import json
import sys
from pathlib import Path

import pytest
from helpers import run_command

from qvkeras.spec.registry import BUILT_IN, Registry

OWN_ENV = """
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Chatty(CartPoleEnv):
    def __init__(self, length):
        super().__init__()
        print("hello from the environment")
        self.length = length

gym.register("Chatty-v0", Chatty, max_episode_steps=30)
"""
OWN_AGENT = {
    "name": "../<b>[red]$x$",
    "heads": {
        "v": {"type": "v", "target": "w_mixed", "base": "v", "target_network": True},
        "q": {"type": "dueling", "target": "v"},
    },
}


def test_own_agent_and_environment_from_run_to_eval(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])
    Path("my_world.py").write_text(OWN_ENV)
    Path("mine.json").write_text(json.dumps(OWN_AGENT))
    request = [
        "run",
        "--agent",
        "mine.json",
        "--env",
        "my_world:Chatty-v0",
        "--env-arg",
        "length=1",
    ]

    summary = json.loads(cli(*request, "--steps", 1200, "--json").stdout)

    run, model = Path(summary["run_dir"]), Path(summary["saved_model"])
    assert run == tmp_path / "runs/b_red_x-Chatty-v0-seed0"
    assert model == tmp_path / "saved_models/b_red_x-Chatty-v0/1"
    assert (summary["engine"], summary["steps"]) == ("gymnasium", 1200)
    assert summary == json.loads((run / "summary.json").read_text())
    header = (run / "episodes.csv").read_text().splitlines()[0]
    assert header == "episode,step,return,length,loss_q,loss_v,mean_q,exploration,is_success"
    for policy in (run, model):
        assert (
            json.loads(cli("eval", policy, "--json").stdout)["returns"]
            == summary["best"]["returns"]
        )

    again = cli(*request, "--out", run)
    assert (again.exit_code, "qvkeras resume" in again.stderr) == (2, True)
    assert json.loads(cli("resume", run, "--json").stdout) == summary


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--agent dqv_mux2", "no agent named 'dqv_mux2'. Did you mean 'dqv_max2'?"),
        ("--agent nowhere/a.json", "no agent file at nowhere/a.json"),
        ("--env MountainCar-v9", "Did you mean 'MountainCar-v0'?"),
        ("--env no_module:Thing-v0", "Cannot import the environment's module 'no_module'"),
        ("--env Pendulum-v1", "is continuous"),
        ("--env-arg gravity=3", "unexpected keyword argument 'gravity'"),
        ("--preset theses", "Did you mean 'thesis'?"),
        ("--set gama=0.9", "gama: unknown key. Did you mean 'gamma'?"),
        ("--set learning_rate=0.1", "Did you mean 'optimizer.learning_rate'?"),
        ("--set tau=0.1", "Did you mean 'target_network.tau'?"),
        ("--set optimizer.name=adamm", "Did you mean 'adam'?"),
        ("--set optimizer.lr=0.1", "optimizer.lr: unknown key"),
        ("--set replay.capacity=1e12", "Lower replay.capacity"),
        ("--steps 1000 --set warmup_steps=5000", "nothing would be learned"),
        ("--episodes 2 --set warmup_steps=5000", "nothing would be learned"),
        ("--steps 5 --episodes 5", "not both"),
        ("--steps 0", "steps: Input should be greater than or equal to 1"),
        ("--seed -1", "seed: Input should be greater than or equal to 0"),
        ("--stop-at soon", "must be a number or 'solved', not 'soon'"),
        ("--stop-at nan", "stop_at: "),
        ("--env-workers 0", "env_workers must be between 1 and 256"),
        ("--env field.small_envs:Normalized-v0", "Remove the wrapper NormalizeObservation"),
        ("--stop-at solved --env Blackjack-v1", "has no reward_threshold"),
        ("--engine fast", "engine: 'fast' is not known here"),
        ("--registry nowhere", "is not a folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, tmp_path, words, message):
    result = cli("run", "--agent", "dqn", "--env", "CartPole-v1", *words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_resuming_something_that_is_no_run(cli, tmp_path):
    result = cli("resume", "nowhere")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "not a run folder" in result.stderr


def test_new_validate_show_and_list(cli):
    assert cli("agents", "new", "idea", "--from", "DQV-Max2").exit_code == 0
    assert Registry().agent("idea.json").heads == Registry().agent("dqv_max2").heads
    assert [cli("agents", "new", name).exit_code for name in ("idea", "DQN", "../up")] == [2, 2, 2]
    assert "Q(s, a) ← G[q]" in cli("agents", "show", "idea.json", "--set", "n_step=3").stdout
    assert "Q(s, a) ← r + γ V(s')" in cli("agents", "show", "idea.json", "--preset=thesis").stdout

    Path("loud.json").write_text('{"extends": "dqn", "description": "[red]\\u001b[2J"}')
    Path("bad.json").write_text("{}")
    checked = cli("agents", "validate", "bad.json", "idea.json")
    assert (checked.exit_code, checked.stdout) == (2, "idea.json: valid\n")
    assert "bad.json: heads: is missing" in checked.stderr
    listed = cli("agents", "list", "--registry", ".").stdout
    assert all(text in listed for text in ("dqv_max2", "idea", r"[red]\x1b[2J", "Not usable"))
    assert "heads" in json.loads(cli("agents", "schema").stdout)["properties"]


def test_an_old_style_environment_and_an_unused_setting_are_pointed_out(cli, monkeypatch):
    monkeypatch.setattr("toy_envs.Loop.step", lambda self, action: (0, 1.0, False, {}))
    result = cli("run", "--agent", "dqn", "--env", "toy_envs:Loop-v0", "--set", "replay.alpha=0.9")
    assert result.exit_code == 1
    assert "replay.alpha has no effect unless replay.type is prioritized" in result.stderr
    assert "must return observation, reward, terminated, truncated" in result.stderr


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("mine.json", "mine.json is a preset"),
        ("thesis", "thesis is a preset"),
        (BUILT_IN / "presets/atari.json", "atari.json is a preset"),
        (BUILT_IN / "studies/ablation.json", "ablation.json is a study"),
        ("misplaced.json", "gamma: unknown key"),
    ],
)
def test_validate_says_what_else_a_file_is(cli, reference, cause):
    Path("mine.json").write_text('{"optimizer.learning_rate": 0.1}')
    Path("misplaced.json").write_text('{"extends": "dqn", "gamma": 0.5}')
    result = cli("agents", "validate", reference)
    assert result.exit_code == 2 and cause in result.stderr


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_that_is_not_utf_8_still_gets_written(monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    Path("odd.json").write_text(json.dumps({"extends": "dqn", "description": "学 γ"}))
    for words, code, text in [
        ("show odd.json", 0, "Q(s, a) "),
        ("list --registry .", 0, r"\u5b66 gamma"),
        ("show 学", 2, "no agent named"),
    ]:
        done = run_command("agents", *words.split(), errors="replace")
        assert done.returncode == code and text in done.stdout + done.stderr
