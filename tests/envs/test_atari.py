from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from qvkeras.envs import atari
from qvkeras.envs.copies import LocalCopies
from qvkeras.envs.source import EnvSource
from qvkeras.errors import InputError
from qvkeras.experience.store import Store, bytes_needed
from qvkeras.runs.planning import plan_run
from qvkeras.training.engines import make_engine
from qvkeras.training.play import GymnasiumPlayer


@pytest.mark.parametrize(("env_id", "sticky"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_ten_steps_are_forty_frames(env_id, sticky):
    with EnvSource.of(env_id).make() as env:
        observation, first = env.reset(seed=0)
        last = [env.step(0)[-1] for _ in range(10)][-1]
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == sticky
    assert last["episode_frame_number"] - first["episode_frame_number"] == 40
    assert (observation.shape, observation.dtype) == ((4, 84, 84), np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "gathering",
    [{}, {"num_envs": 5}, {"num_envs": 2, "replay.type": "rollout", "replay.rollout_steps": 2000}],
    ids=["1 copy", "5 copies", "rollouts"],
)
def test_logs_hold_whole_games_while_learning_sees_lives_and_clipped_rewards(
    monkeypatch, gathering
):
    played = {}

    class Spy(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            played.setdefault(self, []).append((result[0], result[1], result[4]["lives"]))
            return result

    make = EnvSource.make
    monkeypatch.setattr(EnvSource, "make", lambda source: Spy(make(source)))
    settings = {"replay.capacity": 10_000, "n_step": 1, "warmup_steps": 10_000} | gathering
    engine = make_engine(plan_run("dqn", "ALE/SpaceInvaders-v5", settings=settings))
    engine.begin()
    while not (rows := engine.advance(4000, 1)):
        assert engine.counts.steps < 4000

    [row], store, count = rows, engine.agent.store, engine.counts.steps
    slots = np.arange((count - 1) % len(played), count, len(played))
    stacks, rewards, lives = map(np.array, zip(*list(played.values())[slots[0]], strict=True))
    assert (row["return"], row["length"], lives[-1]) == (rewards.sum(), len(rewards), 0)
    assert rewards.max() > 1
    stored = store.trajectories(slots, 1, count)
    np.testing.assert_array_equal(stored.reward[:, 0], np.sign(rewards))
    np.testing.assert_array_equal(stored.terminal[:, 0], np.diff(lives, prepend=3) < 0)
    np.testing.assert_array_equal(store.after(slots[:-1])[0]["observation"], stacks[:-1])


def test_a_policy_that_never_fires_still_finishes_a_game_of_breakout():
    config = plan_run("dqn", "ALE/Breakout-v5")

    def never_fire(inputs):
        count = len(inputs["observation"])
        return {"action": np.zeros(count, int), "q_values": np.zeros((count, 4))}

    with closing(LocalCopies(config.env.make, config.spaces, config.settings, 1)) as copies:
        played = GymnasiumPlayer(copies, never_fire, config.settings, config.episode_cap).play([0])
    assert not played.cut.any()


def test_a_million_transitions_take_about_seven_gigabytes():
    config = plan_run("dqv", "ALE/Pong-v5", settings={"replay.capacity": 10**6})
    assert 7056e6 < bytes_needed(config.spaces, config.settings) < 7500e6


def test_the_estimate_is_what_is_allocated():
    config = plan_run("dqv", "ALE/Pong-v5", settings={"replay.capacity": 2000, "num_envs": 1})
    rings = Store(config.spaces, config.settings).rings(0).values()
    allocated = sum(variable.numpy().nbytes for variable, _ in rings)
    assert allocated == bytes_needed(config.spaces, config.settings) < 2000 * 7500


def test_a_replay_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match=r"needs 7,3\d\d\.\d GB.*Lower replay.capacity"):
        make_engine(plan_run("dqv", "ALE/Pong-v5", settings={"replay.capacity": 10**9}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"obs_type": "rgb"}, "obs_type: the standard frames are grey"),
        ({"obs_type": "RAM"}, "obs_type: Input should be 'grayscale' or 'ram'"),
        ({"sound_obs": True, "obs_type": "ram"}, "sound_obs: "),
        ({"continuous": True}, "continuous: "),
        ({"frame_skip": 2}, "frame_skip: unknown key. Did you mean 'frameskip'?"),
        ({"full_action_space": "no"}, "full_action_space: "),
        ({"repeat_action_probability": 25}, "repeat_action_probability: "),
        *(({"frameskip": skip}, "frameskip: must be") for skip in (0, 2.5, [5, 2], [2], [0, 3])),
        ({"mode": 99}, "mode"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(arguments, message):
    with pytest.raises(InputError) as refusal:
        plan_run("dqn", "ALE/Pong-v5", env_args=arguments)
    assert message in str(refusal.value)


@pytest.mark.parametrize("obs_type", ["grayscale", "ram"])
def test_a_pair_draws_each_steps_frames_from_the_seed(obs_type):
    with EnvSource.of("ALE/Pong-v5", {"frameskip": [2, 5], "obs_type": obs_type}).make() as env:
        games = []
        for _ in range(2):
            env.reset(seed=0)
            games.append([env.step(0)[-1]["episode_frame_number"] for _ in range(30)])
        assert env.spec.id == "ALE/Pong-v5" and atari.step_limit(env) == 54_000
    assert games[0] == games[1] and set(np.diff(games[0])) == {2, 3, 4}


@pytest.mark.parametrize("game", ["Backgammon", "VideoCheckers"])
def test_games_without_a_no_op_play(game):
    with EnvSource.of(f"ALE/{game}-v5").make() as env:
        env.reset(seed=0)
        assert env.step(0)[0].shape == (4, 84, 84)


@pytest.mark.parametrize(
    ("env_id", "arguments", "limit"),
    [
        ("ALE/Pong-v5", {}, 27_000),
        ("PongNoFrameskip-v4", {"obs_type": "ram"}, 27_000),
        ("ALE/Pong-v5", {"frameskip": 3, "max_num_frames_per_episode": 100}, 34),
        ("ALE/Pong-v5", {"max_num_frames_per_episode": 0}, None),
        ("CartPole-v1", {}, None),
    ],
)
def test_a_games_own_limit_is_counted_in_steps(env_id, arguments, limit):
    with EnvSource.of(env_id, arguments).make() as env:
        assert atari.step_limit(env) == limit
