"""Resuming after the environment has changed."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium import spaces

import qvkeras
from field.running import Notices, train
from field.small_envs import Remote, Signs

MODULE = """
import gymnasium as gym
import edited_prices
from field.small_envs import Mishap

class Shop(Mishap):
    def __init__(self):
        super().__init__("throw", at=edited_prices.BREAKS_AT)
        self.pay = edited_prices.PAY

gym.register("Shop-v0", Shop)
"""


def test_a_mended_simulator_goes_on_and_its_best_model_is_scored_again(monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])
    Path("edited_shop.py").write_text(MODULE)
    Path("edited_prices.py").write_text("PAY, BREAKS_AT = 2, 250")
    with pytest.raises(qvkeras.RunFailed, match=r"the line dropped.* at step 250"):
        train("edited_shop:Shop-v0", steps=400, out="run")
    Path("edited_prices.py").write_text("PAY, BREAKS_AT = 1, None")

    run = qvkeras.resume("run", export=False, callbacks=[notices := Notices()])

    assert "code or files" in notices[0] and "now scores 10, where it scored 20" in notices[1]
    assert (run.summary["status"], run.mean_return) == ("completed", 10)
    assert run.summary["best"]["step"] == 400, "a later model could win"
    assert len(json.loads(Path("run/config.json").read_text())["code"]) == 2


@pytest.mark.slow
def test_another_function_is_noticed_and_one_that_cannot_serve_changes_nothing():
    class ThreeWays(Signs):
        action_space = spaces.Discrete(3)

    class Masked(Signs):
        def reset(self, **options):
            return super().reset(**options)[0], {"action_mask": [1, 0]}

    run = train(lambda: gym.wrappers.TimeLimit(Signs(), 4), {"num_envs": 2})
    files = {path: path.read_bytes() for path in run.run_dir.glob("[!.]*")}
    for env, message in [
        (None, "Pass that function again"),
        (ThreeWays, "other observations, actions or masks"),
        (Masked, "other observations, actions or masks"),
        (Remote, "no longer be played side by side"),
        (lambda: gym.wrappers.NormalizeReward(Signs()), "Remove the wrapper"),
    ]:
        with pytest.raises(qvkeras.InputError, match=message):
            qvkeras.resume(run, steps=400, env=env)
    assert files == {path: path.read_bytes() for path in run.run_dir.glob("[!.]*")}

    notices = Notices()
    run = qvkeras.resume(run, steps=400, env=lambda: Signs(3), export=False, callbacks=[notices])
    assert "now scores 30, where it scored 4" in notices[1]
    assert (run.mean_return, run.summary["best"]["cut_episodes"]) == (30, 0)
