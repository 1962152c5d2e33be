import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from helpers import plan, trained

from qvkeras.envs.source import EnvSource
from qvkeras.envs.twins import TWINS, twin_of
from qvkeras.errors import InputError
from qvkeras.training.engines import make_engine

PI = np.pi
# Each element's range, a little past where episodes end, and its values at walls and thresholds.
RANGES = {
    "CartPole-v1": [(2.6, [2.4]), (4, [0]), (0.25, [12 * 2 * PI / 360]), (4, [0])],
    "MountainCar-v0": [((-1.2, 0.6), [-1.2, -1.19, 0.499, 0.5, 0.6]), (0.07, [0, 0.07])],
    "Acrobot-v1": [(PI, [0, PI]), (PI, [0, PI]), (4 * PI, [4 * PI]), (9 * PI, [9 * PI])],
}


def random_states(env_id, rng, count):
    columns = []
    for span, edges in RANGES[env_id]:
        if not isinstance(span, tuple):
            span, edges = (-span, span), [*edges, *np.negative(edges)]
        at_edge = rng.random(count) < 0.2
        columns.append(np.where(at_edge, rng.choice(edges, count), rng.uniform(*span, count)))
    return np.stack(columns, axis=1)


@pytest.mark.parametrize("env_id", TWINS)
def test_each_step_matches_gymnasium(env_id):
    twin, env, rng = TWINS[env_id], gym.make(env_id).unwrapped, np.random.default_rng(0)
    states, actions = random_states(env_id, rng, 5000), rng.integers(env.action_space.n, size=5000)
    real = []
    for state, action in zip(states, actions, strict=True):
        env.reset()
        env.state = state.copy()
        real.append((*env.step(int(action))[:3], np.array(env.state)))
    observations, rewards, ends, next_states = map(np.array, zip(*real, strict=True))

    state, reward, terminated = tf.function(twin.step, jit_compile=True)(states, actions)

    np.testing.assert_allclose(state, next_states, atol=1e-9)
    np.testing.assert_allclose(twin.observe(state), observations, atol=1e-6)
    np.testing.assert_array_equal(reward, rewards)
    np.testing.assert_array_equal(terminated, ends)
    assert 100 < ends.sum() < 4900


@pytest.mark.parametrize("env_id", TWINS)
def test_starts_and_time_limits_match_gymnasium(env_id):
    twin, env = TWINS[env_id], gym.make(env_id)
    assert twin.time_limit == env.spec.max_episode_steps
    uniforms = [np.random.default_rng(seed).random(len(twin.start_low)) for seed in range(200)]
    starts = twin.observe(twin.start(tf.constant(np.array(uniforms))))
    np.testing.assert_allclose(starts, [env.reset(seed=s)[0] for s in range(200)], atol=1e-7)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "MountainCar-v0"])
def test_whole_episodes_and_their_diagnostics_match_gymnasium(env_id):
    engine = trained("dqv", env_id, {"gamma": 0.99}, steps=600)
    twin, real = engine.selection_player.play(range(6)), engine.real_player.play(range(6))
    for one, other in zip(twin, real, strict=True):
        np.testing.assert_allclose(one.astype(float), other.astype(float), rtol=1e-4, atol=1e-5)
    if env_id == "MountainCar-v0":  # never solved this early, so training meets the time limit
        assert [row["length"] for row in engine.advance(1200, 10)] == [200] * 3


def test_a_modified_environment_has_no_twin(monkeypatch):
    assert twin_of(EnvSource.of("cartpole-V1"))
    assert not twin_of(EnvSource.of("CartPole-v1", {"max_episode_steps": 50}))
    assert not twin_of(EnvSource.of("CartPole-v1", {"sutton_barto_reward": True}))
    assert not twin_of(EnvSource.of(lambda: gym.make("CartPole-v1")))
    spec = gym.spec("MountainCar-v0")
    for field, value in [
        ("max_episode_steps", 1000),
        ("kwargs", {"goal_velocity": 0.01}),
        ("entry_point", "elsewhere:MountainCarEnv"),
        ("additional_wrappers", (gym.wrappers.ClipReward.wrapper_spec(),)),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(spec, field, value)
            assert not twin_of(EnvSource.of("MountainCar-v0"))


def test_the_compiled_engine_refuses_an_environment_without_a_twin():
    with pytest.raises(InputError, match="--engine gymnasium"):
        make_engine(plan("dqn", "FrozenLake-v1", engine="compiled"))
