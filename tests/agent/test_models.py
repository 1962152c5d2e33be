import random

import keras
import numpy as np
import pytest
from agent_internals import outputs, weights_of
from helpers import last_weights, plan, predict, started, train_until

import qvkeras
from qvkeras.networks.policy_model import policy_model
from qvkeras.training.engine import blueprint_of


def kernels(model):
    return [tuple(w.shape) for w in model.weights if w.name == "kernel"]


def test_atari_gets_the_nature_cnn():
    heads = blueprint_of(plan("dqv", "ALE/Pong-v5", preset="atari")).build(0).heads
    nature = [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64), (3136, 512)]
    assert kernels(heads["q"]) == [*nature, (512, 6)]
    assert kernels(heads["v"]) == [*nature, (512, 1)]


def test_small_images_get_a_small_cnn():
    heads = blueprint_of(plan("dqn", "MinAtar/Seaquest-v1")).build(0).heads
    assert kernels(heads["q"])[:2] == [(3, 3, 10, 16), (1024, 128)]


def test_thesis_network_starts_as_in_the_thesis():
    head = blueprint_of(plan("dqn", "CartPole-v1", preset="thesis")).build(0).heads["q"]
    assert kernels(head) == [(4, 50), (50, 100), (100, 2)]
    for weights, fan_in in zip(head.get_weights()[:4], [4, 4, 50, 50], strict=True):
        assert 0.85 < abs(weights).max() * fan_in**0.5 <= 1
    slopes = [x.negative_slope for x in head.layers if isinstance(x, keras.layers.LeakyReLU)]
    assert slopes == [0.01, 0.01]


def test_dueling_q_does_not_depend_on_the_rest_of_the_batch():
    blueprint = blueprint_of(plan("dueling_dqn", "CartPole-v1"))
    model = policy_model(blueprint, blueprint.build(0))
    batch = np.random.default_rng(0).normal(size=(5, 4))
    alone, together = (model({"observation": x})["q_values"][0] for x in (batch[:1], batch))
    np.testing.assert_allclose(alone, together, atol=1e-6)


@pytest.mark.parametrize("own", [False, True])
def test_starting_weights_depend_on_the_seed_and_on_no_global_generator(own):
    trunk = keras.saving.serialize_keras_object(own_trunk()) if own else None
    blueprint = blueprint_of(plan("dqv", "CartPole-v1"))._replace(own_trunk=trunk)

    def start(seed, global_seed):
        random.seed(global_seed)
        heads = blueprint.build(seed).heads
        return [heads[name].get_weights()[0].tolist() for name in "qv"]

    assert start(0, 1) == start(0, 2) != start(1, 1)
    assert start(0, 1)[0] != start(0, 1)[1]


@pytest.mark.parametrize("copies", [1, 5])
def test_inputs_are_standardized_by_all_that_was_seen(copies):
    seen = []

    def record():
        import gymnasium as gym
        import toy_envs

        class Recorded(toy_envs.Drift):
            def step(self, action):
                seen.append(self.position.copy())
                return super().step(action)

        return gym.wrappers.TimeLimit(Recorded(), 10)

    engine = started("dqn", record, {"num_envs": copies})
    seen.clear()  # of the probe's steps
    train_until(engine, 203)
    mean, variance = last_weights(engine)["encoder"]
    np.testing.assert_allclose([mean, variance], [np.mean(seen, 0), np.var(seen, 0)], atol=1e-4)

    raw = np.array(seen[:5])
    agents = outputs(engine.agent, "q", raw)
    np.testing.assert_allclose(predict(engine, observation=raw)["q_values"], agents, atol=1e-5)


def own_trunk():
    layers = keras.layers
    return keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.5)])


def test_own_trunk_lags_with_its_statistics_and_acts_in_inference_mode():
    from qvkeras.training.engines import make_engine
    from qvkeras.training.trainer import Trainer

    config = plan("dqn", "CartPole-v1", {"target_network": {"period": 50}}, steps=100)
    trunk = keras.saving.serialize_keras_object(own_trunk())
    engine = make_engine(config.model_copy(update={"own_trunk": trunk}))
    engine.begin()
    list(Trainer(engine).train())

    agent, x = engine.agent, np.ones((1, 4))
    online, copy = weights_of(agent)["q"], weights_of(agent)["q-"]
    assert abs(online[4]).max() > 0, "the moving mean has moved"
    assert all(map(np.array_equal, online, copy))
    assert np.array_equal(outputs(agent, "q", x), outputs(agent, "q-", x))


@pytest.mark.slow
def test_a_built_trunk_starts_from_its_own_weights_and_survives_resume():
    from helpers import QUICK

    trunk = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, trainable=False)])
    run = qvkeras.train("dqn", "CartPole-v1", preset=QUICK, steps=50, trunk=trunk, export=False)
    run = qvkeras.resume(run, steps=100, export=False)
    with np.load(run.run_dir / "last.weights.npz") as weights:
        assert np.array_equal(weights["head_q/0"], trunk.get_weights()[0])


def test_a_trunk_that_does_not_fit_is_refused(tmp_path):
    trunk = keras.Sequential([keras.Input((7,)), keras.layers.Dense(3)])
    with pytest.raises(qvkeras.InputError, match="trunk cannot be built"):
        qvkeras.train("dqn", "CartPole-v1", trunk=trunk)
    assert not list(tmp_path.iterdir())
