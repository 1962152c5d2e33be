"""Networks on images: their shape, their precision, and the GPU's path, compiled on a CPU."""

import gymnasium as gym
import keras
import numpy as np
import pytest
from helpers import last_weights, plan, train_until

import qvkeras
from qvkeras.networks.layers import layers_of
from qvkeras.networks.weights import flatten_weights
from qvkeras.runs.planning import plan_run
from qvkeras.training import engines
from qvkeras.training.engine import blueprint_of
from qvkeras.training.hardware import Placement

SMALL = {"network.conv": [[4, 8, 4], [6, 3, 2]], "network.hidden": [8]}


class Lamp(gym.Env):
    """One half of the picture is lit, and the action that names it earns 1."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, side=36):
        self.observation_space = gym.spaces.Box(0, 255, (side, side, 1), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = int(self.np_random.integers(2))
        picture = self.np_random.integers(60, size=self.observation_space.shape, dtype=np.uint8)
        np.array_split(picture, 2)[self.lit][:] += 150
        return picture, {}

    def step(self, action):
        reward = float(action == self.lit)
        return self.reset()[0], reward, bool(self.np_random.random() < 0.3), False, {}


def test_conv_gives_the_layers_and_hidden_gives_what_follows():
    def shapes(settings):
        head = blueprint_of(plan("dqn", Lamp, settings)).build(0).heads["q"]
        return [tuple(w.shape) for w in head.weights if w.name in ("kernel", "gamma")]

    assert shapes(SMALL) == [(8, 8, 1, 4), (3, 3, 4, 6), (54, 8), (8, 2)]
    assert shapes(SMALL | {"network.conv_norm": True})[:3] == [(8, 8, 1, 4), (4,), (3, 3, 4, 6)]
    assert shapes({"network.hidden": []})[2:] == [(3, 3, 64, 64), (64, 512), (512, 2)]


@pytest.mark.parametrize("conv", [[], [[16, 3]], [[0, 3, 1]], [16, 3, 1], [[16, 3, 99]], "big"])
def test_a_bad_conv_is_named(conv):
    with pytest.raises(qvkeras.InputError, match=r"network\.conv"):
        plan("dqn", Lamp, {"network.conv": conv})


@pytest.mark.parametrize(
    ("instructions", "side", "device", "precision"),
    [
        ({"avx512_bf16"}, 36, "auto", "bfloat16"),
        ({"avx2"}, 36, "auto", "float32"),
        ({"avx512_bf16"}, 12, "auto", "float32"),
        ({"avx512_bf16"}, 36, "gpu", "float32"),
    ],
)
def test_auto_precision_is_settled_in_the_plan(monkeypatch, instructions, side, device, precision):
    monkeypatch.setattr("qvkeras.spec.settling.instruction_sets", lambda: instructions)
    config = plan("dqn", lambda: Lamp(side), {"network.precision": "auto"}, device=device)
    assert config.settings.network.precision == precision


def test_pixel_games_choose_their_presets():
    for env, preset in (("minatar/breakout-v1", "minatar"), ("ALE/Pong-v5", "atari")):
        assert plan_run("dqn", env).settings == plan_run("dqn", env, preset=preset).settings


def own_trunk():
    return keras.Sequential(
        [
            keras.layers.Conv2D(4, 8, 4, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(8),
        ]
    )


def test_a_users_trunk_gets_the_lean_layers_and_the_precision():
    config = plan("dqn", Lamp, {"network.precision": "bfloat16"})
    config = config.model_copy(
        update={"own_trunk": keras.saving.serialize_keras_object(own_trunk())}
    )
    for for_training, module, dtype in ((True, "qvkeras", "bfloat16"), (False, "keras", "float32")):
        head = blueprint_of(config).build(0, for_training=for_training).heads["q"]
        [convolution] = [x for x in layers_of(head) if isinstance(x, keras.layers.Conv2D)]
        assert (type(convolution).__module__.split(".")[0], convolution.compute_dtype) == (
            module,
            dtype,
        )
        assert {head.outputs[0].dtype, *(weight.dtype for weight in head.weights)} == {"float32"}


@pytest.mark.slow
def test_bfloat16_learns_the_known_values_and_exports_float32():
    settings = SMALL | {"network.precision": "bfloat16", "network.layer_norm": True, "gamma": 0}
    settings |= {"steps": 800, "train_every": 2, "batch_size": 16, "evaluation.every": 0}
    run = qvkeras.train("dqv_max2", Lamp, settings=settings)
    picture, _ = (lamp := Lamp()).reset(seed=5)
    q = qvkeras.load(run.saved_model).q_values(picture)
    assert (q.dtype, run.mean_return > 0) == (np.float32, True)
    np.testing.assert_allclose(q, np.eye(2)[lamp.lit], atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings", "trunk"),
    [
        ("dqn", {"network.hidden": []}, None),
        ("dqv_max2", SMALL | {"num_envs": 4, "history": 4, "n_step": 3}, None),
        ("pqn", SMALL | {"num_envs": 4, "replay": {"type": "rollout", "rollout_steps": 4}}, None),
        ("rainbow", SMALL | {"history": 2}, None),
        ("dqn", SMALL | {"network.precision": "bfloat16", "network.conv_norm": True}, None),
        ("dqn", {}, own_trunk),
    ],
)
def test_the_gpus_path_compiles_whole_and_agrees_with_the_cpus(monkeypatch, agent, settings, trunk):
    # Adam would turn a gradient that is 0 but for rounding into a full step.
    steady = {"optimizer": {"name": "sgd", "learning_rate": 0.02}, "exploration.epsilon": 1}
    config = plan(agent, Lamp, steady | {"batch_size": 8, "n_step_cut": False} | settings)
    if trunk:
        config = config.model_copy(
            update={"own_trunk": keras.saving.serialize_keras_object(trunk())}
        )
    changes = []
    for whole in (False, True):
        monkeypatch.setattr(engines, "place", lambda _, whole=whole: Placement("cpu", whole))
        engine = engines.make_engine(config)
        engine.begin()
        before = flatten_weights(last_weights(engine))
        train_until(engine, 20)
        after = flatten_weights(last_weights(engine))
        heads = [name for name in after if name.startswith("head")]
        changes.append(np.concatenate([(after[x] - before[x]).ravel() for x in heads]))
    share = 0.1 if config.settings.network.precision == "bfloat16" else 1e-3
    assert np.linalg.norm(changes[0] - changes[1]) < share * np.linalg.norm(changes[0])
