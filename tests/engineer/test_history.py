"""`history`, from the boundary to the export."""

import numpy as np
import pytest
from helpers import QUICK, assert_same_run, last_weights, plan, started, train_until
from plant import Recall

import qvkeras
from qvkeras.envs.copies import LocalCopies

MEMORY = {"history": 3, "ignore_observation": "mission"}


def test_every_part_is_stacked_oldest_first_but_the_mask():
    config = plan("dqn", "plant:Recall", MEMORY)
    copies = LocalCopies(config.env.make, config.spaces, config.settings, 2)
    copies.open(2)
    copies.reset([(0, 0), (1, 0)])
    for _ in range(2):  # the second episode sees nothing of the first
        copies.reset([(1, 0)])
        seen = [copies.leaves([1])]
        for _ in range(2):
            copies.step([(1, 1)])
            seen.append(copies.leaves([1]))
        clocks = [[0, 0, 0], [0, 0, 1], [0, 1, 2]]
        assert [x["observation_clock"].ravel().tolist() for x in seen] == clocks
        assert [x["observation_camera"][0, :, 4, 4, 0].tolist() for x in seen] == clocks
        assert seen[2]["observation_cue"].tolist() == [[copies.envs[1].env.cue, 0, 0]]
        assert [x["action_mask"][0, 0] for x in seen] == [1, 0, 1]
    assert not copies.leaves([0])["observation_clock"].any()


def test_a_twin_gives_way_and_changes_are_scaled_by_their_own_spread():
    engine = started("dqn", "CartPole-v1", {"history": 2, "warmup_steps": 1000})
    assert engine.name == "gymnasium"
    train_until(engine, 300)
    mean, variance = last_weights(engine)["encoder"]
    # A push changes the speed by 0.195, and an episode's start by nothing.
    assert 0.15**2 < variance[1] < 0.2**2 < variance[5]
    reading = np.array([[[0, 3.0, 0, 0], [0, 3.195, 0, 0]]], np.float32)
    features = engine.policy.get_layer("encoder")({"vector": reading.reshape(1, -1)})
    assert np.ravel(features)[1] == pytest.approx((-0.195 - mean[1]) / variance[1] ** 0.5, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("only", [None, "camera"])
def test_memory_is_learned_exported_and_resumed(only):
    settings = {"history": 3, "optimizer.learning_rate": 0.003} if only else MEMORY
    options = {"preset": QUICK, "settings": settings, "env_args": {"only": only}}
    run = qvkeras.train("dqn", "plant:Recall", steps=900, export=False, **options)
    assert run.mean_return == 1
    policy = qvkeras.load(qvkeras.export(run, format="tflite" if only else "savedmodel"))
    assert policy.card.spaces.stacked_frames == bool(only)
    env, cues = Recall(only), set()
    for seed in range(6):
        episode, (observation, info), over = policy.episode(), env.reset(seed=seed), False
        while not over:
            action = episode.act(observation, info.get("action_mask"))
            observation, reward, over, _, info = env.step(action)
        assert reward == 1
        cues.add(env.cue)
    assert cues == {1, 2}
    with pytest.raises(qvkeras.InputError, match=r"policy.episode\(\) keeps them"):
        policy.act(observation, None if only else np.ones(3))
    if not only:
        for format in ("onnx", "tflite"):
            assert (
                qvkeras.evaluate(qvkeras.export(run, format=format), "plant:Recall")["mean_return"]
                == 1
            )
    else:
        short = qvkeras.train("dqn", "plant:Recall", steps=500, export=False, **options)
        assert_same_run(qvkeras.resume(short, steps=900, export=False), run)
