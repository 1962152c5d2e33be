"""The bare model, opened without qvkeras, gives no ordinary answer where there is none."""

import functools

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import ROOT
from sample_policies import leaves_of, make_run, observations

import qvkeras
from qvkeras.exports.tf_agents import TimeStep

NO_ACTION = -(2**31)
HUGE = [3.4e38, -3.4e38, 3.4e38, -3.4e38]
FAULTS = {
    "mlp": [("observation", x) for x in ([np.nan, 0, 0, 0], [0, 0, 0, -np.inf], HUGE)],
    "q_and_v": [("observation", [0, x]) for x in (np.nan, np.inf)],  # clipped, if let through
    "masked": [("observation", x) for x in (999, 1, 7, 2**32 + 3)]
    + [("action_mask", x) for x in ([0, 0, 0, 0], [0, -1, 0, 1])],
    "dict": [
        ("observation_gear", -2),
        ("observation_more_0", [0, 2]),
        ("observation_more_1", [2, 0]),
        ("observation_arm_position", np.nan),
    ],
}
QUICK = {"masked-savedmodel", "masked-tflite", "dict-keras", "dict-onnx", "mlp-tflite"}
CASES = [
    pytest.param(kind, format, marks=[] if f"{kind}-{format}" in QUICK else [pytest.mark.slow])
    for kind in FAULTS
    for format in ("savedmodel", "keras", "tflite", "onnx")
]


def open_bare(path, format):
    if format == "keras":
        return keras.saving.load_model(path / "model.keras", safe_mode=True)
    if format == "onnx":
        session = onnxruntime.InferenceSession(path / "model.onnx")
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))
    if format == "tflite":
        runner = Interpreter(str(path / "model.tflite")).get_signature_runner()
        return lambda inputs: runner(**inputs)
    root = tf.saved_model.load(str(path))
    return lambda inputs: root.signatures["serving_default"](**inputs)


def sound_inputs(kind, spaces):
    rows = [leaves_of(spaces, seen, mask) for seen, mask in observations(kind, 2)]
    return {x.name: np.array([row[x.name] for row in rows], x.dtype) for x in spaces.leaves}


@pytest.mark.parametrize(("kind", "format"), CASES)
def test_a_bad_row_gets_an_error_or_else_no_action(kind, format):
    run = make_run("run", kind, settings={"network.standardize": kind != "mlp"})
    path = qvkeras.export(run, format=format)
    bare, policy = open_bare(path, format), qvkeras.load(path)
    sound = sound_inputs(kind, policy.card.spaces)
    expected = policy.answer(sound)
    for name, value in FAULTS[kind]:
        inputs = sound | {name: sound[name].copy()}
        inputs[name][1] = value
        if format == "savedmodel":
            with pytest.raises(
                tf.errors.InvalidArgumentError, match=r"no answer.*fault:\] \[\[1\]"
            ):
                bare(inputs)
            continue
        for output, found in bare(inputs).items():
            np.testing.assert_allclose(found[0], expected[output][0], atol=1e-5)
            np.testing.assert_array_equal(found[1], NO_ACTION if output == "action" else np.nan)
    if kind == "masked":  # evaluation reads the values of a last state, whose mask may be empty
        ended = policy.predict(sound | {"action_mask": np.zeros((2, 4), np.int32)})
        np.testing.assert_allclose(ended["q_values"], expected["q_values"], atol=1e-5)


def test_tf_agents_gets_an_error_except_where_it_discards_the_action():
    root = tf.saved_model.load(str(qvkeras.export(make_run("run", "masked"), format="tf-agents")))
    seen = {"observation": tf.constant([3], tf.int64), "action_mask": tf.zeros((1, 4), tf.int32)}
    step = functools.partial(TimeStep, reward=tf.zeros(1), discount=tf.ones(1), observation=seen)
    assert root.action(step(tf.constant([2])), ()).action == NO_ACTION
    warm_up = tf.nest.map_structure(tf.zeros_like, step(tf.constant([0])))
    assert root.action(warm_up, ()).action == NO_ACTION
    with pytest.raises(tf.errors.InvalidArgumentError, match="no answer"):
        root.action(step(tf.constant([1])), ())


@pytest.mark.parametrize(
    ("name", "size"), [("CartPole-v1", 4), ("Acrobot-v1", 6), ("MountainCar-v0", 2)]
)
def test_the_shipped_policies_are_guarded(name, size):
    bare = open_bare(ROOT / "saved_models" / name / "1", "savedmodel")
    with pytest.raises(tf.errors.InvalidArgumentError, match="no answer"):
        bare({"observation": np.full((1, size), np.nan, np.float32)})
