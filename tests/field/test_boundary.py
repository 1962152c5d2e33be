"""What an environment may give, and what is said when it gives something else."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces as sp
from helpers import QUICK, plan

import qvkeras
from field.running import env_id, train
from field.small_envs import Signs
from qvkeras.envs.copies import LocalCopies
from qvkeras.training.play import GymnasiumPlayer

BOX = sp.Box(0, 1, (4,))


def scripted(space, *last_step, actions=None, info=None):
    """An environment whose third step gives `last_step`."""

    class Scripted(gym.Env):
        observation_space, action_space = space, actions or sp.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.steps = iter([(space.sample(), 0, False, False, info or {})] * 2 + [last_step])
            return space.sample(), info or {}

        def step(self, action):
            return next(self.steps)

    return Scripted


def play(env, settings=None):
    """One evaluation episode, with no network. Returns it, and the policy's last inputs."""
    config, shown = plan("dqn", env, {"single_env": True} | (settings or {})), {}

    def predict(inputs):
        shown.update(inputs)
        spaces = config.spaces
        return {"action": spaces.actions[:1], "q_values": np.zeros((1, spaces.action_count))}

    copies = LocalCopies(config.env.make, config.spaces, config.settings, 1)
    return GymnasiumPlayer(copies, predict, config.settings, cap=3).play([0]), shown


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (sp.Discrete(4), 51, r"51 as observation at step 3 .* Discrete\(4\).* from 0 to 3"),
        (sp.Discrete(4), -1, "-1 as observation"),
        (sp.Discrete(4), 1.5, "1.5 as observation"),
        (sp.Discrete(4), 2**70, "as observation at step 3"),
        (sp.Discrete(4), "2", "'2' as observation"),
        (sp.MultiDiscrete([2, 3]), [1, 3], r"\[1, 3\] as observation"),
        (sp.MultiBinary(2), np.int8([0, 2]), r"\[0, 2\], as observation"),
        (BOX, np.zeros((2, 2)), r"shape \(2, 2\).* shape \(4,\) is expected"),
        (BOX, 0.5, r"0.5 as observation.* shape \(4,\) is expected"),
        (BOX, np.float32([0, np.inf, 0, 0]), "holding inf"),
        (BOX, None, "None as observation.* After a time limit"),
        (sp.Box(0, 255, (6, 6), np.uint8), np.full((6, 6), 0.5), "whole numbers from 0 to 255"),
        (sp.Dict(a=BOX), {"b": 1}, r"lacks observation\['a'\]"),
        (sp.Tuple([BOX, sp.Discrete(2)]), ([0] * 4, 2), r"2 as observation\[1\]"),
    ],
)
def test_an_observation_outside_its_space_is_named(space, value, message):
    with pytest.raises(qvkeras.RunFailed, match=message):
        play(scripted(space, value, 0, False, True, {}))


@pytest.mark.parametrize("value", [[0, 0, 0, 70], np.int64([[0, 0, 0, 70]]), (0, 0, 0, 70.0)])
def test_a_box_takes_any_container_and_its_bounds_are_not_enforced(value):
    _, shown = play(scripted(BOX, value, 0, False, True, {}))
    assert shown["observation"].tolist() == [[0, 0, 0, 70]]


@pytest.mark.parametrize("reward", [2, np.float16(2), np.array([[2.0]]), [2], np.uint8(2)])
def test_a_reward_may_be_any_one_number(reward):
    assert play(scripted(BOX, None, reward, np.True_, False, None))[0].mean == 2


@pytest.mark.parametrize("reward", [None, "2", [1, 2], np.array([np.nan]), -np.inf, 1e39, 1j])
def test_any_other_reward_is_named(reward):
    with pytest.raises(qvkeras.RunFailed, match=r"as its reward at step 3 .*one finite number"):
        play(scripted(BOX, None, reward, True, False, {}))


@pytest.mark.parametrize(
    ("counts", "mask", "layout", "legal"),
    [
        ([2, 2], [0, 1, 1, 1], "dimensions", [0, 0, 1, 1]),
        ([2, 2], [0, 1, 1, 1], "combinations", [0, 1, 1, 1]),
        ([2, 2], ([0, 1], [1, 1]), "auto", [0, 0, 1, 1]),
        ([2, 3], [0, 1, 1, 0, 1], "auto", [0, 0, 0, 1, 0, 1]),
        ([2, 3], [[False, True], [True, False, True]], "auto", [0, 0, 0, 1, 0, 1]),
        ([2, 3], [[0, 1, 0], [1.0, 0, 0]], "auto", [0, 1, 0, 1, 0, 0]),
    ],
)
def test_a_mask_for_several_dimensions_is_read_as_meant(counts, mask, layout, legal):
    info = {"action_mask": mask}
    env = scripted(BOX, None, 0, True, False, {}, actions=sp.MultiDiscrete(counts), info=info)
    assert play(env, {"mask_layout": layout})[1]["action_mask"].tolist() == [legal]


@pytest.mark.parametrize(
    ("counts", "mask", "message"),
    [
        ([2, 2], [0, 1, 1, 1], "--set mask_layout=dimensions"),
        ([2, 2], [[0, 1], [1, 1]], "--set mask_layout=dimensions"),
        ([2, 3], ([1, 1], [1, 1, 1, 1]), "do not fit the dimensions"),
        ([2], [0.0, -1e9], "1 for each legal action"),
        ([2], ["left"], "1 for each legal action"),
        ([2], [0, 0], "forbids every action"),
    ],
)
def test_an_ambiguous_or_unreadable_mask_is_refused(counts, mask, message):
    with pytest.raises(qvkeras.InputError, match=message):
        train(scripted(BOX, actions=sp.MultiDiscrete(counts), info={"action_mask": mask}))


@pytest.mark.parametrize(
    ("first", "message"), [({"action_mask": [1, 1]}, "forbids every"), ({}, "reset gave none")]
)
def test_a_mask_that_turns_up_late_or_empty_is_named(first, message):
    with pytest.raises(qvkeras.RunFailed, match=f"{message}.* at step 3 "):
        play(scripted(BOX, [0] * 4, 0, False, False, {"action_mask": [0, 0]}, info=first))


def test_the_action_masks_method_of_a_wrapper_joins_the_dimensions():
    class Masker(gym.Wrapper):
        def action_masks(self):
            return [False, True, True, True]

    env = scripted(BOX, None, 0, True, False, {}, actions=sp.MultiDiscrete([2, 2]))
    _, shown = play(lambda: gym.wrappers.TimeLimit(Masker(env()), 9))
    assert shown["action_mask"].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.wrappers.NormalizeReward(Signs()), "NormalizeReward.*scales by itself"),
        (
            lambda: gym.wrappers.TimeLimit(gym.wrappers.NormalizeObservation(Signs()), 5),
            "NormalizeObservation.*stores that in the export",
        ),
        (lambda: gym.vector.SyncVectorEnv([Signs] * 2), "gymnasium.Env, not SyncVectorEnv"),
    ],
)
def test_running_statistics_and_vector_environments_are_refused(make, message):
    with pytest.raises(qvkeras.InputError, match=message):
        train(make)
    assert not list(Path().iterdir())


def test_a_sloppy_environment_is_learned_and_exported():
    run = train("Sloppy", {"optimizer.learning_rate": 0.001}, export=True)
    assert run.mean_return == qvkeras.evaluate(run.saved_model)["mean_return"] == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("how=leave at=250", "raised SystemExit(0) (small_envs.py, line"),
        ("how=throw seed=7", "at step 1 of an evaluation episode (seed 7)"),
        pytest.param("how=nan seed=7", "gave nan as its reward", marks=pytest.mark.slow),
    ],
)
def test_a_fault_in_training_or_in_the_final_score_still_exports(cli, arguments, message):
    Path("quick.json").write_text(json.dumps(QUICK))
    words = [f"--env-arg={argument}" for argument in arguments.split()]
    words += ["--env", env_id("Mishap"), "--preset", "quick.json", "--steps", 300, "--out", "run"]
    result = cli("run", "--agent", "dqn", *words)

    summary = json.loads(Path("run/summary.json").read_text())
    assert (result.exit_code, summary["status"]) == (1, "failed")
    assert message in summary["error"] and summary["error"] in result.stderr
    assert qvkeras.evaluate(summary["saved_model"], env_id("Signs"))["mean_return"] == 10
    assert "failed" in cli("report", "run").output.lower()
