import http.client
import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium as gym
import httpx
import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from helpers import start_command
from sample_policies import KINDS, make_run, sampler
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import qvkeras
from qvkeras.serve import server
from qvkeras.serve.catalog import Catalog

LIMITS = server.Limits(body_bytes=100_000, batch=8)
CAR, MASKED = "/v1/models/car", "/v1/models/masked"
ROWS = [[-0.5, 0.01], [0.2, -0.03]]


@contextmanager
def serving(folder, name=None, keep=3):
    catalog = Catalog(Path(folder), name, keep)
    catalog.refresh()
    running = server.make_server(server.make_app(catalog, LIMITS))
    with server.listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    runs, folder = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("models")
    car = make_run(runs / "car", "q_and_v")
    qvkeras.export(car, folder / "car")
    for weights in ("best", "last"):
        qvkeras.export(car, folder / "lite", format="tflite", weights=weights)
    qvkeras.export(make_run(runs / "masked", "masked"), folder / "masked", format="onnx")
    return folder


@pytest.fixture(scope="module")
def client(models):
    with serving(models) as client:
        yield client


def states(client, model):
    found = client.get(model).json()["model_version_status"]
    return {int(status["version"]): status["state"] for status in found}


def wait_until(condition):
    while not condition():  # pytest's timeout ends a wait in vain
        time.sleep(0.02)


def test_status_and_health(client):
    ok = {"error_code": "OK", "error_message": ""}
    expected = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]}
    assert client.get(CAR).json() == client.get("/v1/models/lite/versions/1").json() == expected
    loaded = {"car": [1], "lite": [2, 1], "masked": [1]}
    assert client.get("/health").json() == {"status": "ok", "models": loaded}


def test_metadata_is_the_saved_models_own_signature(client, models):
    saved = SavedModel.FromString((models / "car/1/saved_model.pb").read_bytes())
    signature = MessageToDict(
        saved.meta_graphs[0].signature_def["serving_default"],
        always_print_fields_with_no_presence=True,
        preserving_proto_field_name=True,
    )
    signature.pop("defaults")
    assert client.get(f"{CAR}/versions/1/metadata").json() == {
        "model_spec": {"name": "car", "signature_name": "", "version": "1"},
        "metadata": {"signature_def": {"signature_def": {"serving_default": signature}}},
    }


def test_rows_and_columns_bare_and_named_give_the_policys_answers(client, models):
    def ask(**request):
        return client.post(f"{CAR}:predict", json=request).json()

    expected = qvkeras.load(models / "car").predict({"observation": np.float32(ROWS)})
    columns = ask(inputs=ROWS)["outputs"]
    assert list(columns) == ["action", "q_values", "state_value"]
    for name, values in columns.items():
        np.testing.assert_array_equal(np.float32(values), expected[name])
    assert ask(inputs={"observation": ROWS}, signature_name="serving_default") == ask(inputs=ROWS)
    rows = [{name: values[row] for name, values in columns.items()} for row in range(2)]
    named = [{"observation": row} for row in ROWS]
    assert ask(instances=ROWS) == ask(instances=named) == {"predictions": rows}


def test_masks_are_honoured(client):
    masks = [[1, 0, 0, 0], [False, False, False, True]]
    rows = [{"observation": 4, "action_mask": mask} for mask in masks]
    reply = client.post(f"{MASKED}:predict", json={"instances": rows}).json()
    assert [row["action"] for row in reply["predictions"]] == [-1, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_body_may_be_saved_in_any_unicode_encoding(client, encoding):
    text = json.dumps({"instances": ROWS}, indent=1).replace("\n", "\r\n")
    plain = client.post(f"{CAR}:predict", json={"instances": ROWS})
    assert client.post(f"{CAR}:predict", content=text.encode(encoding)).json() == plain.json()


BAD_REQUESTS = [
    (CAR, "", 400, "not valid JSON"),
    (CAR, '{"instances": [[0, 0]', 400, "line 1 column 22"),
    (CAR, b"\x1f\x8b\x08", 400, "not Unicode text"),
    (CAR, "[[0, 0]]", 400, 'either "instances" or "inputs"'),
    (CAR, '{"instances": [[0, 0]], "inputs": [[0, 0]]}', 400, "either"),
    (CAR, '{"inputs": [[0, 0]], "inputs": [[1, 1]]}', 400, "appears twice"),
    (CAR, '{"instances": [[0, 0]], "action_mask": [1, 0, 0]}', 400, "Unknown key 'action_mask'"),
    (CAR, '{"instances": [[0, 0]], "signature_name": "act"}', 400, "signature_name"),
    (CAR, '{"instances": []}', 400, "one or more"),
    (CAR, '{"instances": [0, 0]}', 400, "the shape (2,)"),
    (CAR, '{"inputs": 0}', 400, "no batch"),
    (CAR, '{"instances": [[0, NaN]]}', 400, "NaN"),
    (CAR, '{"instances": [[0, 1e999]]}', 400, "finite"),
    (CAR, '{"instances": [[0, null]]}', 400, "only numbers"),
    (CAR, '{"instances": [[0, "1"]]}', 400, "only numbers"),
    (CAR, '{"instances": [[0, true]]}', 400, "not true or false"),
    (CAR, '{"instances": [{"\\ud800": [0, 0]}]}', 400, "takes the inputs ['observation']"),
    (CAR, '{"instances": [{"observation": [0, 0]}, {}]}', 400, "the same inputs"),
    (CAR, '{"inputs": ' + "[" * 99 + "]" * 99 + "}", 400, "nest too deeply"),
    (CAR, "[" * 50_000, 400, "nests"),
    (CAR, json.dumps({"instances": [[0, 0]] * 9}), 400, "over the limit of 8"),
    (CAR, json.dumps({"inputs": [[0, 0]] * 9000}), 400, "over the limit of 8"),
    (CAR, " " * 100_001, 413, "100,000 bytes"),
    (CAR, [b" " * 60_000] * 2, 413, "100,000 bytes"),  # chunked, with no length given
    (MASKED, '{"instances": [2]}', 400, "['observation', 'action_mask']"),
    (MASKED, '{"inputs": {"observation": [7], "action_mask": [[1, 1, 1, 1]]}}', 400, "2 to 6"),
    (MASKED, '{"inputs": {"observation": [2], "action_mask": [[0, 0, 0, 0]]}}', 400, "forbids"),
    ("/v1/models/bus", '{"instances": [[0, 0]]}', 404, "['car', 'lite', 'masked']"),
    (f"{CAR}/versions/2", '{"instances": [[0, 0]]}', 404, "These are: [1]"),
    (f"{CAR}/versions/new", '{"instances": [[0, 0]]}', 400, "whole number"),
    ("/v2/car", "{}", 404, "POST /v1/models/NAME:predict"),
]


@pytest.mark.parametrize(
    ("model", "body", "status", "message"), BAD_REQUESTS, ids=range(len(BAD_REQUESTS))
)
def test_a_bad_request_gets_its_cause_and_no_action(client, model, body, status, message):
    reply = client.post(f"{model}:predict", content=iter(body) if type(body) is list else body)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert message in reply.json()["error"]


def test_predict_takes_only_post(client):
    reply = client.get(f"{CAR}:predict")
    assert reply.status_code == 405 and "POST /v1/models/NAME:predict" in reply.json()["error"]


def test_a_body_that_never_ends_is_given_up(client, monkeypatch):
    monkeypatch.setattr(server, "BODY_SECONDS", 0.05)
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        connection.request("POST", f"{CAR}:predict", "{", {"Content-Length": "99"})
        assert connection.getresponse().status == 408


def test_versions_come_and_go_without_a_failed_request(models, monkeypatch, caplog):
    monkeypatch.setattr(server, "POLL_SECONDS", 0.02)
    old, new, model = models / "lite/1", models / "lite/2", "/v1/models/m"
    shutil.copytree(old, "folder/1")
    answers, done = [], threading.Event()
    with serving("folder", name="m", keep=2) as client, ThreadPoolExecutor(1) as pool:

        def ask(version=""):
            reply = client.post(f"{model}{version}:predict", json={"inputs": ROWS})
            return reply.raise_for_status().text

        def keep_asking():
            while not done.wait(0.002):
                answers.append(ask())

        asking, first = pool.submit(keep_asking), ask()
        try:
            shutil.copytree(new, "half")
            Path("half/model.tflite").write_bytes((new / "model.tflite").read_bytes()[:999])
            Path("half").rename("folder/2")
            wait_until(lambda: states(client, model) == {1: "AVAILABLE", 2: "END"})
            assert ask() == first and "damaged or incomplete" in caplog.text

            shutil.copy(new / "model.tflite", "folder/2")
            wait_until(lambda: states(client, model)[2] == "AVAILABLE")
            second = ask()
            assert second != first and ask("/versions/1") == first

            shutil.copytree(old, "folder/10")
            wait_until(lambda: states(client, model) == {10: "AVAILABLE", 2: "AVAILABLE"})
            shutil.rmtree("folder/10")  # a rollback
            wait_until(lambda: states(client, model) == {2: "AVAILABLE", 1: "AVAILABLE"})
            assert ask() == second
        finally:
            done.set()
        asking.result()
    assert answers and set(answers) <= {first, second}


def test_what_works_is_kept_when_its_files_are_spoiled_or_removed(models):
    shutil.copytree(models / "lite/1", "all/a/1")
    catalog = Catalog(Path("all"), None, 3)
    catalog.refresh()
    working = catalog.models["a"].policies[1]
    Path("all/a/1/model.tflite").write_bytes(b"")
    shutil.copytree(models / "lite/2", "all/b/7")
    catalog.refresh()
    assert catalog.models["a"].policies == {1: working} and 7 in catalog.models["b"].policies
    shutil.rmtree("all")
    catalog.refresh()
    assert catalog.models["a"].policies == {1: working}


def test_a_version_with_other_inputs_waits_for_a_restart(models, monkeypatch, caplog):
    monkeypatch.setattr(server, "POLL_SECONDS", 0.02)
    model, masked = "/v1/models/m", {"inputs": {"observation": [2], "action_mask": [[1] * 4]}}
    shutil.copytree(models / "lite/1", "m/1")
    with serving("m", keep=1) as client:

        def default():
            assert client.post(f"{model}:predict", json={"inputs": ROWS}).status_code == 200
            return client.get(f"{model}/metadata").json()["model_spec"]["version"]

        shutil.copytree(models / "masked/1", "m/3")
        wait_until(lambda: states(client, model) == {3: "AVAILABLE", 1: "AVAILABLE"})
        assert default() == "1"
        assert client.post(f"{model}/versions/3:predict", json=masked).status_code == 200
        assert "version 3 does not become the default until a restart: it has other" in caplog.text
        shutil.copytree(models / "lite/2", "m/2")
        wait_until(lambda: default() == "2")
    with serving("m") as client:
        assert client.post(f"{model}:predict", json=masked).status_code == 200


def test_other_actions_do_not_take_over_even_in_the_defaults_own_folder(models, monkeypatch):
    env = sampler(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(3, start=1))
    monkeypatch.setitem(KINDS, "shifted", ("dqn", env, {}))
    shutil.copytree(models / "lite/1", "m/1")
    catalog = Catalog(Path("m"), None, 1)
    catalog.refresh()
    first = catalog.models["m"].policies[1]
    other = qvkeras.export(make_run("run", "shifted"), "m", format="tflite")
    for change in (lambda: None, lambda: shutil.rmtree("m/1"), lambda: other.rename("m/1")):
        change()
        catalog.refresh()
        assert (catalog.models["m"].default, catalog.models["m"].policies[1]) == (1, first)


def test_a_file_mended_in_place_is_noticed_where_ctime_never_changes(models, monkeypatch):
    shutil.copytree(models / "lite/1", "m/1")
    file = Path("m/1/model.tflite")
    content = file.read_bytes()
    file.write_bytes(bytes(len(content)))
    os.utime(file, (0, 0))
    stat = Path.stat

    def stat_as_on_windows(path, **options):
        found = stat(path, **options)
        return os.stat_result(found, {"st_ctime_ns": 0, "st_mtime_ns": found.st_mtime_ns})

    monkeypatch.setattr(Path, "stat", stat_as_on_windows)
    catalog = Catalog(Path("m"), None, 1)
    catalog.refresh()
    assert not catalog.models
    file.write_bytes(content)
    catalog.refresh()
    assert 1 in catalog.models["m"].policies


def test_one_version_is_served_under_its_models_name(models):
    catalog = Catalog(models / "lite/1", None, 3)
    catalog.refresh()
    assert {name: list(model.policies) for name, model in catalog.models.items()} == {"lite": [1]}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "saved_models is not a folder"),
        (["run"], "qvkeras export run"),
        (["all/broken/1"], "holds no exported model"),
        (["all", "--name", "m"], "a folder of them"),
        (["all/broken", "--name", "a/b"], "cannot name a model"),
        (["all", "--port", 0], "No version in all loads"),
        (["all", "--port", "taken"], "Choose another --host or --port"),
    ],
)
def test_a_bad_serve_request_is_refused(cli, words, message):
    Path("run").mkdir()
    Path("run/config.json").touch()
    Path("all/broken/1").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", *(taken.getsockname()[1] if w == "taken" else w for w in words))
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("model", "episodes", "stop", "exit_code"),
    [
        ("tflite", 3, signal.SIGTERM, 0),
        pytest.param("savedmodel", 100, signal.SIGINT, 130, marks=pytest.mark.slow),
    ],
)
def test_a_client_of_the_command_gets_the_returns_of_eval(model, episodes, stop, exit_code):
    qvkeras.export(make_run("run", "mlp", seed=1), "saved_models/pole", format=model)
    with start_command("serve", "--port", 0) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:") and url.endswith("/v1/models/pole")
            with httpx.Client(trust_env=False, timeout=60) as client:
                returns = [play(client, url, seed) for seed in range(episodes)]
        finally:
            process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == exit_code
    assert returns == qvkeras.evaluate("saved_models/pole", episodes=episodes)["returns"]


def play(client, url, seed):
    env = gym.make("CartPole-v1")
    observation, total, ended = env.reset(seed=seed)[0], 0.0, False
    while not ended:
        reply = client.post(f"{url}:predict", json={"instances": [observation.tolist()]}).json()
        observation, reward, terminated, truncated, _ = env.step(reply["predictions"][0]["action"])
        total, ended = total + reward, terminated or truncated
    return total
