import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from agent_internals import acting_values
from helpers import ROOT, start_command
from sample_policies import KINDS, leaves_of, make_run, observations

import qvkeras
from qvkeras.envs.spaces import VECTOR
from qvkeras.exports import writers
from qvkeras.exports.card import CARD_FILE
from qvkeras.exports.formats import FORMATS
from qvkeras.exports.versions import publish
from qvkeras.runs.folder import RunFolder
from qvkeras.training.engine import blueprint_of

# Each kind and each format runs by default. The slow tests try every pair.
QUICK_PAIRS = {
    ("q_and_v", "savedmodel"),
    ("mlp", "onnx"),
    ("dueling", "onnx"),
    ("tuple", "keras"),
    ("table", "tflite"),
    ("dict", "tf-agents"),
    ("masked", "tflite"),
    ("cnn", "tflite"),
}
PAIRS = [
    pytest.param(kind, format, marks=[] if (kind, format) in QUICK_PAIRS else [pytest.mark.slow])
    for kind in KINDS
    for format in FORMATS
]


def agents_q_values(run, seen, which="best"):
    """By the code that training acts with, which shares nothing with the policy model."""
    config, weights = RunFolder(run).read_config(), RunFolder(run).read_weights(which)
    spaces = config.spaces
    rows = [leaves_of(spaces, observation, mask) for observation, mask in seen]
    parts = {x.name: np.uint8([row[x.name] for row in rows]) for x in spaces.of_kind("image")}
    if leaves := spaces.vector_leaves:
        parts[VECTOR] = np.float32([np.hstack([np.ravel(r[x.name]) for x in leaves]) for r in rows])
    return acting_values(config, weights, parts)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(("kind", "format"), PAIRS)
def test_an_export_agrees_with_the_agent_on_raw_observations(kind, format):
    run, seen = make_run("run", kind), observations(kind, 7)
    path = qvkeras.export(run, format=format)
    policy, expected = qvkeras.load(path), agents_q_values(run, seen)
    batch, masks = map(list, zip(*seen, strict=True))
    masks = masks if kind == "masked" else None
    legal = np.where(True if masks is None else masks, expected, -np.inf)
    actions = policy.card.spaces.actions[legal.argmax(axis=1)]

    np.testing.assert_allclose(policy.q_values(batch, masks), expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(policy.act(batch, masks), actions)
    np.testing.assert_allclose(policy.q_values(*seen[3]), expected[3], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(policy.act(*seen[3]), actions[3])
    for file in filter(Path.is_file, path.rglob("*")):
        for place in (ROOT, Path.cwd(), sys.prefix):
            assert str(place).encode() not in file.read_bytes()


def test_the_command_exports_the_last_weights_beside_the_saved_models(cli):
    run, seen = make_run("run", "dueling"), observations("dueling", 1)
    done = cli("export", run, "--format", "LiteRT", "--weights", "last", "--json")
    path = Path(json.loads(done.stdout)["path"])
    assert path == Path("saved_models/dueling_dqn-Acrobot-v1-tflite/1").absolute()
    policy = qvkeras.load(path / "model.tflite")
    assert (policy.card.weights, policy.card.score) == ("last", None)
    expected = agents_q_values(run, seen, "last")[0]
    np.testing.assert_allclose(policy.q_values(*seen[0]), expected, atol=1e-5)


def test_a_default_saved_model_is_small_and_versions_count_up():
    run = make_run("run", "q_and_v", settings={"network.hidden": [64, 64]})
    first, second = qvkeras.export(run), qvkeras.export(run)
    assert (first.name, second.name) == ("1", "2")
    assert sum(file.stat().st_size for file in first.rglob("*") if file.is_file()) < 200_000
    signature = tf.saved_model.load(str(first)).signatures["serving_default"]
    outputs = signature(observation=tf.zeros((3, 2)))
    shapes = {name: tuple(value.shape) for name, value in outputs.items()}
    assert shapes == {"action": (3,), "q_values": (3, 3), "state_value": (3,)}


def test_racing_exports_get_a_number_each_and_appear_whole():
    def write(staging):
        assert all((version / "whole").exists() for version in Path("model").glob("[0-9]*"))
        (staging / "whole").touch()

    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda _: publish(Path("model"), write), range(40)))
    assert sorted(int(path.name) for path in paths) == list(range(1, 41))
    assert len(list(Path("model").iterdir())) == 40


@pytest.mark.slow
def test_two_processes_export_at_once():
    run = make_run("run", "mlp")
    for process in [start_command("export", run, "--to", "model") for _ in range(2)]:
        assert process.communicate(timeout=120)[1] == "" and process.returncode == 0
    assert sorted(path.name for path in Path("model").iterdir()) == ["1", "2"]


def test_an_export_that_drifts_is_not_published(monkeypatch, cli):
    def drifting(model, card, folder):
        bias = model.get_layer("head_q").weights[-1]
        bias.assign_add([1e-4, 0])
        model.save(folder / "model.keras")
        bias.assign_sub([1e-4, 0])

    monkeypatch.setitem(writers._WRITERS, "keras", drifting)
    done = cli("export", make_run("run", "mlp"), "--format", "keras", "--to", "model")
    assert done.exit_code == 1 and "q_values are off by" in done.stderr
    assert list(Path("model").iterdir()) == []


@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
def test_large_tied_values_and_ill_scaled_inputs_still_export(format):
    folder = RunFolder(make_run("run", "q_and_v"))
    weights = folder.read_weights("best")
    weights["encoder"] = [np.float32([3e4, -7e3]), np.float32([0.01, 0.3])]
    kernel = weights["head_q"][-2]
    weights["head_q"][-2:] = [100 * kernel[:, [0, 0, 0]], np.float32([-700, -700, -700])]
    folder.write_weights("best", weights)
    policy = qvkeras.load(qvkeras.export(folder.path, format=format))
    assert np.ptp(policy.q_values([[3e4, -7e3]] * 2)) < 1e-3


def test_an_own_trunk_exports_in_inference_mode():
    folder = RunFolder(make_run("run", "mlp"))
    layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    trunk = keras.saving.serialize_keras_object(keras.Sequential(layers))
    config = folder.read_config().model_copy(update={"own_trunk": trunk})
    folder.write_config(config)
    models = blueprint_of(config).build(0).by_name
    folder.write_weights("best", {name: model.get_weights() for name, model in models.items()})
    seen = observations("mlp", 1)
    for format in ("savedmodel", "onnx"):
        q_values = qvkeras.load(qvkeras.export(folder.path, format=format)).q_values(*seen[0])
        np.testing.assert_allclose(q_values, agents_q_values(folder.path, seen)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--format", "onxx"], "Did you mean 'onnx'?"),
        (["--weights", "final"], "Choose from: best, last."),
        (["--format", "onnx", "--to", "model"], "model holds savedmodel versions"),
        (["--to", "model/1"], "Export to the folder above it"),
        (["--to", "run"], "is a run folder"),
        (["--to", "run/config.json"], "is a file"),
        (["--to", "run/config.json/a/b"], "config.json is a file"),
        (["--weights", "last"], "not finite"),
        (["--format", "tflite"], 'pip install ".[litert]"'),
    ],
)
def test_a_bad_export_request_is_refused(cli, monkeypatch, words, message):
    folder = RunFolder(make_run("run", "mlp"))
    folder.write_weights("last", {"head_q": [np.float32([np.nan])]})
    Path("model/1", CARD_FILE).parent.mkdir(parents=True)
    Path("model/1", CARD_FILE).touch()
    Path("model/1/saved_model.pb").touch()
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    done = cli("export", "run", *words)
    assert done.exit_code == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert not Path("saved_models").exists()


def test_a_damaged_or_newer_export_is_refused():
    path = qvkeras.export(make_run("run", "mlp"), "model", format="tflite")
    shutil.copytree(path, "newer")
    card = json.loads((path / CARD_FILE).read_text())
    Path("newer", CARD_FILE).write_text(json.dumps(card | {"format_version": 3}))
    content = bytearray((path / "model.tflite").read_bytes())
    content[len(content) // 3] ^= 1
    (path / "model.tflite").write_bytes(content)
    faults = {"model": "is damaged", "newer": "upgrade", "gone": "does not exist", ".": "neither"}
    for place, message in faults.items():
        with pytest.raises(qvkeras.InputError, match=message):
            qvkeras.load(place)


def test_litert_and_onnx_load_and_serve_without_tensorflow():
    run = make_run("run", "mlp")
    for format in ("tflite", "onnx"):
        qvkeras.export(run, f"models/{format}", format=format)
    found = python("""
import json, pathlib, sys
import qvkeras, qvkeras.serve.server
catalog = qvkeras.serve.catalog.Catalog(pathlib.Path("models"), None, 1)
catalog.refresh()
scores = [qvkeras.evaluate(f"models/{name}", episodes=2)["returns"] for name in catalog.models]
print(json.dumps([scores, sorted({"tensorflow", "keras"} & set(sys.modules))]))
""")
    assert found == [[qvkeras.evaluate(run, episodes=2)["returns"]] * 2, []]


@pytest.mark.slow
def test_plain_keras_and_saved_model_cli_need_no_qvkeras():
    run, seen = make_run("run", "masked"), observations("masked", 1)
    for format in ("keras", "savedmodel"):
        qvkeras.export(run, format, format=format)
    expected = agents_q_values(run, seen)
    found = python(f"""
import contextlib, json, sys
sys.modules["qvkeras"] = None
import keras, numpy as np
from tensorflow.python.tools import saved_model_cli
inputs = {{"observation": np.array([{seen[0][0]}]), "action_mask": np.int32([[0, 1, 0, 0]])}}
outputs = keras.saving.load_model("keras/1/model.keras", safe_mode=True)(inputs)
np.savez("in.npz", **inputs)
sys.argv = ["saved_model_cli", "run", "--dir", "savedmodel/1", "--tag_set", "serve",
    "--signature_def", "serving_default", "--outdir", "out",
    "--inputs", "observation=in.npz[observation];action_mask=in.npz[action_mask]"]
with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SystemExit):
    saved_model_cli.main()
print(json.dumps(outputs["q_values"].numpy().tolist()))
""")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(np.load("out/q_values.npy"), expected, atol=1e-5)
    assert np.load("out/action.npy").tolist() == [0]
