import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces as sp
from helpers import plan
from hypothesis import given, settings
from hypothesis import strategies as st

from qvkeras.envs.copies import LocalCopies
from qvkeras.errors import InputError
from qvkeras.networks.policy_model import policy_model
from qvkeras.training.engine import blueprint_of


def config_for(observations, actions=None, info=None, **overrides):
    class Env(gym.Env):
        observation_space, action_space = observations, actions or sp.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.shown = observations.sample()
            return self.shown, info or {}

    return plan("dqn", Env, overrides)


shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
leaves = st.one_of(
    st.builds(sp.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.lists(st.integers(1, 3), min_size=1, max_size=3).map(lambda n: sp.MultiDiscrete(n, start=n)),
    st.builds(sp.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.builds(
        sp.Box, st.just(0), st.just(1), shapes, st.sampled_from(["float64", "int16", "bool"])
    ),
)
trees = st.recursive(
    leaves,
    lambda children: (
        st.lists(children, min_size=1, max_size=3).map(sp.Tuple)
        | st.dictionaries(st.sampled_from(["a", "A", "a b", "é"]), children, min_size=1).map(
            sp.Dict
        )
    ),
    max_leaves=5,
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(trees)
def test_any_space_is_encoded_without_losing_anything(space):
    space.seed(0)
    config = config_for(space, **{"network.standardize": False})
    blueprint, leaves = blueprint_of(config), config.spaces.leaves
    models = blueprint.build(0)
    copies = LocalCopies(config.env.make, config.spaces, config.settings, 8)
    copies.open(8)
    copies.reset((copy, copy) for copy in range(8))
    observations, inputs = [copy.env.shown for copy in copies.envs], copies.leaves(range(8))

    features = np.reshape(models.encoder({"vector": copies.flat}), (8, -1))

    assert len({leaf.name for leaf in leaves}) == len(leaves)
    flat = np.array([sp.flatten(space, observation) for observation in observations], float)
    assert np.array_equal((features[:, None] == features).all(2), (flat[:, None] == flat).all(2))
    np.testing.assert_allclose(
        policy_model(blueprint, models)(inputs)["q_values"],
        models.heads["q"]([features]),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "overrides", "seen_as"),
    [
        ((4, 84, 84), "uint8", {}, (84, 84, 4)),
        ((84, 84, 4), "uint8", {}, (84, 84, 4)),
        ((10, 10, 4), "bool", {}, (10, 10, 4)),
        ((10, 10, 7), "bool", {}, (10, 10, 7)),
        ((96, 96, 3), "uint8", {}, (96, 96, 3)),
        ((3, 20, 30), "float32", {}, (20, 30, 3)),
        ((20, 30), "uint8", {}, (20, 30, 1)),
        ((2, 20, 30, 3), "uint8", {}, (20, 30, 6)),
        ((6, 7, 8), "uint8", {"network.channels": "first"}, (7, 8, 6)),
        ((20, 30), "float32", {}, (600,)),
        ((8, 8, 3), "uint8", {"network.type": "mlp"}, (192,)),
    ],
)
def test_image_layouts(shape, dtype, overrides, seen_as):
    config = config_for(sp.Box(0, 1, shape, dtype), **overrides)
    assert blueprint_of(config).build(0).encoder.outputs[0].shape[1:] == seen_as


def test_pixels_keep_their_place_and_are_scaled_to_one():
    config = config_for(sp.Box(0, 255, (2, 5, 6), "uint8"), **{"network.standardize": False})
    encoder = blueprint_of(config).build(0).encoder
    image = np.arange(60, dtype="uint8").reshape(1, 2, 5, 6)
    encoded = np.reshape(encoder({"observation": image}), (1, 5, 6, 2))
    np.testing.assert_allclose(encoded, np.moveaxis(image, 1, -1) / 255, rtol=1e-6)


def test_multi_discrete_actions_are_decoded_with_their_masks():
    mask = {"action_mask": (np.array([0, 1]), np.array([1, 0, 1]))}
    spaces = config_for(sp.Discrete(1), sp.MultiDiscrete([2, 3], start=[0, 5]), mask).spaces
    assert spaces.actions.tolist() == [[0, 5], [0, 6], [0, 7], [1, 5], [1, 6], [1, 7]]
    assert spaces.flat_mask(mask["action_mask"]).tolist() == [0, 0, 0, 1, 0, 1]


def nested(depth):
    return sp.Tuple([nested(depth - 1)]) if depth else sp.Discrete(2)


@pytest.mark.parametrize(
    ("arguments", "overrides", "cause"),
    [
        ([sp.Box(0, 1, (10, 10, 10), "bool")], {}, "network.channels=first"),
        ([sp.Discrete(2), sp.Box(-1, 1)], {}, "continuous"),
        ([sp.Discrete(2), sp.MultiDiscrete([200, 200])], {}, "limit of 10,000"),
        ([sp.Text(5)], {}, "not supported"),
        ([sp.Discrete(10**6)], {}, "limit of 200,000"),
        ([sp.Discrete(2, start=2**30)], {}, "beyond the limit"),
        ([nested(10)], {}, "limit of 8 levels"),
        ([sp.Box(0, 1, (3,))], {"network.type": "table"}, "table needs discrete"),
        ([sp.Box(0, 1, (3,))], {"network.type": "cnn"}, "no image"),
        ([sp.Discrete(2), None, {"action_mask": [1, 1, 1]}], {}, "3 entries for 2 actions"),
    ],
)
def test_unusable_spaces_are_refused_with_the_cause(arguments, overrides, cause):
    with pytest.raises(InputError, match=cause):
        config_for(*arguments, **overrides)
