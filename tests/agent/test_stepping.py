"""What happens at which step, with one copy of the environment and with several."""

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from agent_internals import agent_with, outputs, stored, watch, weights_of
from helpers import last_weights, plan, started, train_until

ENGINES = ["compiled", "gymnasium"]


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("engine_name", ENGINES)
def test_the_copy_period_counts_steps_whatever_the_update_period(engine_name, copies):
    settings = {"train_every": 10, "target_network.period": 7, "warmup_steps": 0}
    engine = started("dqn", "CartPole-v1", settings | {"num_envs": copies}, engine=engine_name)
    lagging = []
    for step in range(1, 45):
        train_until(engine, step)
        weights = weights_of(engine.agent)
        lagging += [step] * (not all(map(np.array_equal, weights["q"], weights["q-"])))
        assert engine.counts.updates == step // 10
    assert lagging == [10, 11, 12, 13, 20, 30, 31, 32, 33, 34, 40, 41]


@pytest.mark.parametrize(
    ("engine_name", "agent", "settings"),
    [
        ("compiled", "sarsa", {"n_step": 2}),
        ("gymnasium", "dqn", {"replay.type": "prioritized", "n_step": 3, "n_step_cut": True}),
    ],
)
def test_a_run_is_the_same_however_its_calls_are_split(engine_name, agent, settings):
    settings = settings | {"num_envs": 5, "exploration.repeat": 0.5}
    engine, steps = started(agent, "CartPole-v1", settings, engine=engine_name), 2203
    whole = train_until(engine, steps), last_weights(engine), engine.counts

    engine.restart(engine.config)
    engine.begin()
    rng, episodes = np.random.default_rng(0), []
    while (counts := engine.counts).steps < steps:
        step_limit = min(counts.steps + rng.integers(1, 13), steps)
        episodes += engine.advance(step_limit, counts.episodes + 1)
        assert engine.counts.episodes <= counts.episodes + 1

    np.testing.assert_equal((episodes, last_weights(engine), engine.counts), whole)


@pytest.mark.parametrize("copies", [1, 5])
def test_sarsa_bootstraps_from_the_action_that_it_then_takes(copies):
    settings = {"exploration.epsilon": 1, "replay.type": "uniform", "num_envs": copies}
    engine = started("sarsa", "MountainCar-v0", settings)
    train_until(engine, 199)
    steps = stored(engine.agent)
    np.testing.assert_array_equal(steps.next_action[:-copies], steps.action[copies:])
    assert set(steps.action) == {0, 1, 2}


class Diary(toy_envs.Toy):
    """Shows its episode's seed, its step and its last action, and pays a mix of the three."""

    observation_space = gym.spaces.Box(0, np.inf, (3,))

    def start(self):
        self.action = 0

    def observe(self):
        return np.float32([self.np_random_seed % 10_000, self.t, self.action])

    def play(self, action):
        self.action = action
        return float(self.observe().sum()), False


@pytest.fixture(scope="module")
def diary():
    """Each copy's steps, as [episode, copy, time]. Random actions are held for a long time."""
    copies = 5
    settings = {"exploration": {"epsilon": 1, "repeat": 0.95}, "replay.capacity": 1500}
    engine = started(
        "dqn", lambda: gym.wrappers.TimeLimit(Diary(), 3), settings | {"num_envs": copies}
    )
    train_until(engine, 1500)
    steps = stored(engine.agent)
    columns = [x.reshape(-1, 3, copies, *x.shape[1:]).swapaxes(1, 2) for x in steps[:5]]
    return type(steps)(*columns)


def test_the_store_holds_what_each_copy_saw_and_no_step_into_a_reset(diary):
    seed, time, _ = np.moveaxis(diary.state, -1, 0)
    assert (time == [0, 1, 2]).all()
    assert (seed == seed[..., :1]).all()
    assert len(np.unique(seed)) == 500, "no two episodes share a seed"
    np.testing.assert_array_equal(diary.next_state, np.stack([seed, time + 1, diary.action], -1))
    np.testing.assert_array_equal(diary.reward, seed + time + diary.action)


def test_a_held_action_ends_with_its_episode(diary):
    action = diary.action
    assert np.mean(action[..., 1:] == action[..., :-1]) == pytest.approx(0.975, abs=0.02)
    assert np.mean(action[1:, :, 0] == action[:-1, :, -1]) == pytest.approx(0.5, abs=0.08)


def test_the_lagging_copy_holds_still_while_the_input_statistics_move():
    engine = started("dqn", "CartPole-v1", {"target_network.period": 200})
    states, seen = np.random.default_rng(0).normal(size=(5, 4)) / 10, {}
    for step in (20, 199, 200):
        train_until(engine, step)
        seen[step] = outputs(engine.agent, "q-", states), last_weights(engine)["encoder"]
    assert not np.allclose(seen[20][1], seen[199][1], rtol=0.1)
    np.testing.assert_array_equal(seen[20][0], seen[199][0])
    np.testing.assert_array_equal(seen[200][0], outputs(engine.agent, "q", states))


def test_the_input_statistics_still_move_after_a_hundred_million_steps():
    agent, late = agent_with(plan("dqn", "MountainCar-v0"), []), 10**8
    watch(agent, [1000, -1000], range(1, 2))
    # Each step moves the mean by 10⁻⁶, a sixtieth of the least that float32 could add to 1000.
    mean = watch(agent, [1100, -1100], range(late + 1, late + 10**5 + 1))
    assert mean == pytest.approx([1000.0999, -1000.0999], abs=1e-3)
