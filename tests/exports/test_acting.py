import functools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.vector.utils import concatenate, create_empty_array
from helpers import QUICK
from sample_policies import KINDS, NESTED, make_run, observations
from tensorflow.python.eager import context, execute

import qvkeras
from qvkeras.exports import compiling


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    @functools.cache
    def of_kind(kind):
        folder = tmp_path_factory.mktemp(kind)
        run = make_run(folder / "run", kind, settings={"network.standardize": False})
        return qvkeras.load(qvkeras.export(run, folder / "model", format="tflite"))

    return of_kind


def test_actions_are_what_the_environment_takes(policy):
    assert type(policy("mlp").act([0, 0, 0, 0])) is int
    assert policy("dict").act(NESTED.sample()) in KINDS["dict"][1]().action_space
    only_one_legal = [policy("masked").act(2, mask) for mask in np.eye(4, dtype=bool)]
    assert only_one_legal == [-1, 0, 1, 2]


def test_a_batch_may_be_a_list_or_a_vector_environments(policy):
    rows = [observation for observation, _ in observations("dict", 3)]
    stacked = concatenate(NESTED, rows, create_empty_array(NESTED, 3))
    alone = [policy("dict").q_values(row) for row in rows]
    for batch in (rows, stacked):
        np.testing.assert_allclose(policy("dict").q_values(batch), alone, atol=1e-5)
    assert policy("mlp").act(np.zeros((1, 4))).shape == (1,)


def test_three_hands_of_three_parts_are_not_transposed(policy):
    hands = [(1, 0, 1), (0, 1, 1), (0, 0, 1)]
    alone = [policy("tuple").q_values(list(hand)) for hand in hands]
    for batch in (hands, np.array(hands), np.array(hands).tolist(), tuple(np.array(hands).T)):
        np.testing.assert_allclose(policy("tuple").q_values(batch), alone, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "observation", "mask", "message"),
    [
        ("mlp", [0, 0, 0], None, r"shape \(4,\) for each observation, but each has the shape \(3,"),
        ("mlp", 0, None, "must have the shape"),
        ("mlp", [[0, 0, 0, 0], [0]], None, "no regular shape"),
        ("mlp", np.zeros((0, 4)), None, "is empty"),
        ("mlp", [0, 0, 0, np.nan], None, "NaN"),
        ("mlp", [[0, 0, 0, 0]] * 99 + [[0, 0, 0, 1e39]], None, "beyond float32"),
        ("mlp", [3.4e38, -3.4e38, 3.4e38, -3.4e38], None, "overflow"),
        ("mlp", ["0", "0", "0", "0"], None, "only numbers"),
        ("mlp", (np.zeros(4), {}), None, "no regular shape"),
        ("mlp", [0, 0, 0, 0], [1, 0], "without action masks"),
        ("masked", 2, None, "Pass action_mask="),
        ("masked", 2, [0, 0, 0, 0], "forbids every action"),
        ("masked", 2, [0, -np.inf, 0, 0], "whole number, 0 to 1"),
        ("masked", 2, [1, 1], r"action_mask must have the shape \(4,\)"),
        ("masked", [2, 3], [[1, 1, 1, 1]], "same batch size"),
        ("masked", 1, [1, 1, 1, 1], "holds 1, but must be a whole number, 2 to 6"),
        ("masked", 2.5, [1, 1, 1, 1], "holds 2.5"),
        ("tuple", (14, 11, 0), None, "observation_1 holds 11"),
        ("tuple", (14, 10, 0, 0), None, "a tuple of 3 parts"),
        ("tuple", [], None, "is empty"),
        ("dict", {"gear": 0}, None, "a dict with the key 'Arm position'"),
    ],
)
def test_bad_observations_get_no_action(policy, kind, observation, mask, message):
    with pytest.raises(qvkeras.InputError, match=message):
        policy(kind).act(observation, mask)


def test_threads_share_a_policy(policy):
    batches = [np.random.default_rng(n).random((1 + n % 5, 4)) for n in range(200)]
    act = policy("mlp").q_values
    with ThreadPoolExecutor(4) as pool:
        for found, batch in zip(list(pool.map(act, batches)), batches, strict=True):
            np.testing.assert_array_equal(found, act(batch))


def test_xla_compiles_once_for_an_architecture_whatever_the_version_or_batch(monkeypatch):
    monkeypatch.setattr(compiling, "_programs", {})
    batch = np.random.default_rng(0).random((20, 4))
    for seed, activation, programs in [(0, "relu", 1), (1, "relu", 1), (2, "tanh", 2)]:
        run = make_run(f"run{seed}", "mlp", seed, {"network.activation": activation})
        policy = qvkeras.load(qvkeras.export(run))
        expected = policy.q_values(batch)
        for size in range(1, 20):
            np.testing.assert_allclose(policy.q_values(batch[:size]), expected[:size], atol=1e-5)
        assert len(compiling._programs) == programs


def test_eval_repeats_the_final_score_of_an_environment_from_a_function(cli):
    def doubled():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 2 * reward)

    run = qvkeras.train("dqn", doubled, preset=QUICK, steps=50)
    assert qvkeras.evaluate(run.saved_model, doubled)["returns"] == run.summary["best"]["returns"]
    done = cli("eval", run.saved_model)  # the stock CartPole-v1 would give half the score
    assert done.exit_code == 2 and "made by a Python function" in done.stderr


@pytest.mark.parametrize("name", ["-film.gif", "films/a b.MP4"])
def test_the_video_shows_every_step_of_the_first_episode(cli, name):
    done = cli("eval", make_run("run", "mlp"), "--episodes", 1, f"--video={name}", "--json")
    frames, _ = imageio_ffmpeg.count_frames_and_secs(Path(name).absolute())
    assert frames == json.loads(done.stdout)["returns"][0] + 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--env", "Acrobot-v1"], "other observations or actions"),
        (["--episodes", 0], "episodes must be 1 to"),
        (["--max-steps", 0], "at least 1"),
        (["--video", "film.avi"], ".gif or .mp4"),
        (["--video", "mine.gif"], "exists already"),
    ],
)
def test_a_bad_eval_request_is_refused(cli, words, message):
    Path("mine.gif").touch()
    done = cli("eval", make_run("run", "mlp"), *words)
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize("format", [None, "savedmodel", "keras"])
def test_nothing_is_built_or_run_outside_the_cpu_scope(monkeypatch, format):
    run = make_run("run", "mlp")
    path, devices = qvkeras.export(run, format=format) if format else run, set()

    def spy(function):
        def noting_the_device(*arguments, **options):
            if tf.executing_eagerly():
                devices.add(context.context().device_spec.device_type)
            return function(*arguments, **options)

        return noting_the_device

    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["a GPU"])
    for owner, name in [(tf, "constant"), (tf, "function"), (execute, "execute")]:
        monkeypatch.setattr(owner, name, spy(getattr(owner, name)))
    policy = qvkeras.load(path)
    for observation in [np.zeros(4), np.zeros((2, 4))] * 2:
        policy.act(observation)
    assert devices == {"CPU"}


def test_the_commands_that_run_a_policy_hide_the_gpus(cli, monkeypatch):
    calls = []
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *given: calls.append(given))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    assert cli("export", make_run("run", "mlp"), "--to", "model").exit_code == 0
    assert cli("eval", "model", "--episodes", 1).exit_code == 0
    assert cli("serve", "model", "--port", 0).exit_code == 0
    assert calls == [([], "GPU")] * 3
