import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import ROOT
from known_policies import Dice, by_sign, policy_for

import qvkeras

CAR = ROOT / "saved_models" / "MountainCar-v0"
MARKUP = "<script>$x^{$"


def text_of(page):
    return re.sub(r'src="data:image/png;base64,[^"]+"', "PICTURE", Path(page).read_text("utf-8"))


def test_the_command_reports_the_score_that_eval_does(cli):
    found = json.loads(cli("inspect", CAR, "--episodes", 3, "--seed", 5, "--json").stdout)
    assert found["policy"]["returns"] == qvkeras.evaluate(CAR, episodes=3, seed=5)["returns"]
    assert found["random"]["returns"] == [-200] * 3
    assert list(found["inputs"]) == ["observation[1]", "observation[0]"]
    assert [path.name for path in Path().iterdir()] == ["dqv_max2-MountainCar-v0.html"]
    text = text_of(found["page"])
    assert "better than random play" in text
    assert text.count("PICTURE") == 4
    assert not re.search(r"src=|href=|url\(", text)
    assert str(ROOT) not in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "mine.html"], "did not write it"),
        (["--out", "mine.html/a.html"], "not a folder"),
        (["--out", "a.txt"], "must end in .html"),
        (["--episodes", 0], "episodes must be"),
        (["--env", "CartPole-v1"], "other observations"),
    ],
)
def test_bad_input_writes_nothing(cli, words, message):
    Path("mine.html").write_text("mine")
    result = cli("inspect", CAR, *words)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_the_page_is_fit_to_share(monkeypatch, tmp_path):
    def make(**_):
        named = spaces.Dict({MARKUP: spaces.Box(-1, 1, (1,)), "gear": spaces.Discrete(3)})
        return Dice(named, spaces.Discrete(2))

    monkeypatch.setitem(gym.registry, "Shared-v0", gym.envs.registration.EnvSpec("Shared-v0", make))
    args = {"file": str(tmp_path / "prices.csv"), "api_key": 987654, "<b>size": 31}
    policy = policy_for(
        "Shared-v0", lambda x: by_sign(x["observation_script_x_"][:, 0]), env_args=args
    )
    text = text_of(qvkeras.inspect(policy, episodes=2, out="new/a.html")["page"])
    assert [s for s in (str(tmp_path), "prices", "987654", "<script", "<b>size") if s in text] == []
    assert "most on <b>&lt;script&gt;$x^{$</b>" in text
    assert "&lt;b&gt;size=31" in text


def random_values(inputs, count):
    numbers = sum(each.reshape(len(each), -1).mean(axis=1) for each in inputs.values())
    return np.sin(numbers[:, None] * np.arange(1, count + 1))


NESTED = spaces.Dict(
    view=spaces.Box(0, 1, (6, 6, 5), bool),
    more=spaces.Tuple([spaces.MultiDiscrete([2, 900]), spaces.Box(0, 255, (2,), np.uint8)]),
)
KINDS = {
    "nested": (NESTED, spaces.MultiDiscrete([4, 5, 3], start=[-1, 5, 0]), {}, "[-1, "),
    "image": (spaces.Box(0, 255, (3, 36, 40), np.uint8), spaces.Discrete(3), {}, "sees images"),
    "many actions": (
        spaces.Box(-1e-7, 1e6, (2,)),
        spaces.Discrete(1000, start=-500),
        {"unit": 1e-12},
        "of its 1,000 actions",
    ),
    "one masked input": (
        spaces.Discrete(30, start=-4),
        spaces.Discrete(4, start=1),
        {"legal": [1, 0, 1, 1], "unit": 1e15},
        "random legal actions",
    ),
    "endless": (spaces.Box(0, 1, ()), spaces.MultiBinary(2), {"ends": "never"}, "were cut there"),
    "bandit": (spaces.Discrete(1), spaces.Discrete(2), {"length": 1}, "nothing to map"),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_space_gets_a_page(kind):
    observations, actions, options, phrase = KINDS[kind]
    policy = policy_for(
        lambda: Dice(observations, actions, **options),
        lambda inputs: random_values(inputs, policy.card.spaces.action_count),
    )
    Path("a.html").write_text('<meta name="generator" content="qvkeras inspect">')
    qvkeras.inspect(policy, out="a.html", max_steps=30, episodes=1 if kind == "bandit" else 20)
    text = text_of("a.html")
    assert phrase in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
