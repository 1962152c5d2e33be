"""`init_from`: the start is kept whole, scored first, and never made worse."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, TESTS, assert_same_run, plan, predict

import qvkeras
from qvkeras.exports.agreement import probes
from qvkeras.exports.starting import find_start, starting_weights
from qvkeras.training.engines import make_engine
from qvkeras.training.trainer import Trainer

PRESET = QUICK | {
    "scale_values": True,
    "exploration": {"epsilon": {"start": 1, "end": 0.05, "over": 400}},
    "evaluation": {"every": 200, "episodes": 4, "confirm_episodes": 4, "final_episodes": 10},
}
READINGS = [[480.0, 0.3], [520.0, -1.0]]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    options = {"preset": PRESET, "env_args": {"pay": 1000}, "steps": 600, "export": False}
    return qvkeras.train("dqv", "plant:Signal", out=tmp_path_factory.mktemp("first"), **options)


def fine_tuned(first, **options):
    options = {"preset": PRESET, "env_args": {"pay": 1000}, "export": False} | options
    return qvkeras.train(None, "plant:Signal", init_from=first, **options)


@pytest.mark.slow
def test_the_first_steps_keep_the_policy_and_its_scaling(first):
    start = find_start(first)
    config = plan(None, "plant:Signal", {"warmup_steps": 99}, preset=PRESET, init_from=start)
    engine = make_engine(config)  # whose rewards are a thousandth of the start's
    Trainer(engine).begin(starting_weights(config))
    episodes = []
    while engine.counts.steps < 90:
        episodes += engine.advance(90, 10**9)
    engine.play_with(engine.agent.heads.get_weights())
    q_values = predict(engine, observation=READINGS)["q_values"]
    np.testing.assert_allclose(q_values, qvkeras.load(first).q_values(READINGS), rtol=0.03)
    assert np.mean([row["return"] for row in episodes]) > 4  # random play gets 2.5


@pytest.mark.slow
@pytest.mark.parametrize("format", ["savedmodel", "keras", "tf-agents", "tflite"])
def test_exports_give_the_weights_of_their_run(first, format):
    export = qvkeras.export(first, format=format)
    if format == "tflite":
        with pytest.raises(qvkeras.InputError, match="Start from its run"):
            find_start(export)
        return
    own, exported = (
        starting_weights(plan(None, "plant:Signal", preset=PRESET, init_from=find_start(path)))
        for path in (first, export)
    )
    np.testing.assert_equal(exported, own)


@pytest.mark.slow
def test_it_adapts_to_a_changed_task_and_resumes_exactly(first):
    flipped = {"env_args": {"pay": 1000, "flip": True}}
    run = fine_tuned(first, steps=800, **flipped)
    assert run.summary["start"]["mean_return"] == 0
    assert run.mean_return == 5000
    stop = [lambda event: isinstance(event, qvkeras.Progress) and event.steps >= 300]
    stopped = fine_tuned(first, steps=800, callbacks=stop, **flipped)
    assert stopped.summary["steps"] < 800
    assert_same_run(qvkeras.resume(stopped, export=False), run)


@pytest.mark.slow
def test_training_that_harms_validation_returns_the_start(first, cli):
    Path("preset.json").write_text(json.dumps(PRESET | {"steps": 600}))
    words = ["--env", "plant:Signal", "--init-from", first.run_dir, "--preset", "preset.json"]
    words += ["--env-arg", "flip=true", "--env-arg", "pay=1000", "--eval-env-arg", "flip=false"]
    result = cli("run", *words, "--out", "run", "--export-to", "model")
    assert "the starting model: no later one beat it" in result.stdout
    kept, start = (qvkeras.load(path).q_values(READINGS) for path in ("model", first))
    np.testing.assert_allclose(kept, start, rtol=1e-5)
    assert str(first.run_dir) not in Path("model/1/assets.extra/qvkeras.json").read_text()


@pytest.mark.parametrize("name", ["run_format_1", "export_format_1"])
def test_what_an_earlier_release_stored_can_be_the_start(name):
    path = TESTS / "fixtures" / name
    policy = qvkeras.load(path)
    config = plan(None, policy.card.env.id, preset=PRESET, init_from=find_start(path))
    engine = make_engine(config)
    engine.start_from(starting_weights(config))
    engine.play_with(engine.agent.heads.get_weights())
    seen = probes(config.spaces, {})
    q_values = predict(engine, **seen)["q_values"]
    np.testing.assert_allclose(q_values, policy.answer(seen)["q_values"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("agent", "env", "settings", "message"),
    [
        (None, "FrozenLake-v1", {}, "other observations"),
        (None, "CartPole-v1", {"network.hidden": [3]}, "network.hidden is"),
        (None, "CartPole-v1", {"history": 2}, "history is 1"),
        (None, "CartPole-v1", {"evaluation.every": 0}, "evaluation.every above 0"),
        ("c51", "CartPole-v1", {}, "acting head"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(agent, env, settings, message):
    start = TESTS / "fixtures/run_format_1"
    with pytest.raises(qvkeras.InputError, match=message):
        qvkeras.train(agent, env, settings=settings, init_from=start)
    assert not list(Path().iterdir())
