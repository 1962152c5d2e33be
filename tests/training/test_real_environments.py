"""Well-known environments, with no wrapper and the default preset, from the command line."""

import json

import numpy as np
import pytest

from qvkeras.envs.source import EnvSource

pytestmark = [pytest.mark.slow, pytest.mark.long]


def random_returns(env_id, episodes):
    env, returns = EnvSource.of(env_id).make(), np.zeros(episodes)
    env.action_space.seed(0)
    for episode in range(episodes):
        _, info = env.reset(seed=episode)
        for _ in range(1000):
            _, reward, *ends, info = env.step(env.action_space.sample(info.get("action_mask")))
            returns[episode] += reward
            if any(ends):
                break
    return returns


@pytest.mark.parametrize(
    ("env", "steps", "episodes"),
    [
        ("FrozenLake-v1", 50_000, 200),
        ("Taxi-v4", 50_000, 100),
        ("Blackjack-v1", 10_000, 2000),
        ("CliffWalking-v1", 30_000, 20),
        ("LunarLander-v3", 60_000, 50),
        ("MinAtar/Breakout-v1", 20_000, 100),
    ],
)
def test_training_clearly_beats_random_play(cli, env, steps, episodes):
    if env.startswith("Lunar"):
        pytest.importorskip("Box2D")
    run = cli("run", "--agent", "dqn", "--env", env, "--steps", steps, "--json")
    model = json.loads(run.stdout)["saved_model"]
    score = json.loads(cli("eval", model, "--episodes", episodes, "--seed", 500, "--json").stdout)

    ours, chance = np.array(score["returns"]), random_returns(env, episodes)
    assert ours.mean() - chance.mean() > 4 * np.sqrt((ours.var() + chance.var()) / episodes)
    assert not score["cut_episodes"]
