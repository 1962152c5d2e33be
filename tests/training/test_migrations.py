"""Runs that release 0.2.0 stored at step 131. `at_160.*` is where it got on resuming them."""

import shutil

import numpy as np
import pytest
from helpers import TESTS

import qvkeras
from qvkeras.runs.folder import RunFolder, read_columns

STORED = TESTS / "fixtures/runs_format_1"
QUICK_RUNS, SLOW_RUNS = ("priorities", "table"), ("online", "masked", "composite", "frames")


@pytest.fixture(
    params=[*QUICK_RUNS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_RUNS)]
)
def stored(request):
    return STORED / request.param


def resumed(stored, steps):
    folder = shutil.copytree(stored, "run")
    return qvkeras.resume(folder, steps=steps, export=False, callbacks=[lambda _: None]).run_dir


def arrays(path, prefix=""):
    with np.load(path) as archive:
        return {name: archive[name] for name in archive if name.startswith(prefix)}


def test_a_stored_run_opens_whole(stored):
    summary, folder = RunFolder(stored).read_summary(), resumed(stored, 131)

    now = RunFolder(folder).read_summary()
    for key in ("steps", "episodes", "updates", "train_return_total"):
        assert now[key] == summary[key]
    assert now["best"]["returns"] == summary["best"]["returns"]
    assert qvkeras.evaluate(stored)["returns"] == summary["best"]["returns"]
    assert (folder / "episodes.csv").read_text() == (stored / "episodes.csv").read_text()
    for file, prefix in [("checkpoint", "rings/"), ("last.weights", ""), ("best.weights", "")]:
        ours, theirs = (arrays(each / f"{file}.npz", prefix) for each in (folder, stored))
        assert theirs
        np.testing.assert_equal(ours, theirs)


def test_a_stored_run_goes_on_as_it_did(stored):
    folder = resumed(stored, 160)

    # The evaluation at 131 came after the checkpoint, since a longer run would not have made it.
    before_the_end = (stored / "evaluations.csv").read_text().partition("\n131,")[0]
    assert (folder / "evaluations.csv").read_text().startswith(f"{before_the_end}\n150,")
    for ours, theirs in [
        (read_columns(folder / "episodes.csv"), read_columns(stored / "at_160.csv")),
        (arrays(folder / "last.weights.npz"), arrays(stored / "at_160.weights.npz")),
    ]:
        assert ours.keys() == theirs.keys()
        for name in theirs:
            np.testing.assert_allclose(ours[name], theirs[name], 1e-4, 1e-5, err_msg=name)
