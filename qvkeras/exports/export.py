"""Exporting a run's policy: written, loaded back, compared with the agent, then published."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qvkeras.errors import InputError, RunFailed, suggest
from qvkeras.exports.agreement import check_agreement, measure_rounding, probes
from qvkeras.exports.card import CARD_FILE, Card
from qvkeras.exports.formats import FORMATS, SAVED_MODEL, Format, format_named
from qvkeras.exports.policy import Stored, card_of_run
from qvkeras.exports.versions import publish, versions_in
from qvkeras.networks.weights import Weights, flatten_weights
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.model import fold
from qvkeras.spec.registry import PathLike
from qvkeras.training.play import Predict

DEFAULT_PARENT = Path("saved_models")
WEIGHTS = ("best", "last")


class Export(NamedTuple):
    """A request that has been checked, without TensorFlow."""

    card: Card
    weights: Weights
    model_folder: Path

    def write(self) -> Path:
        import tensorflow as tf

        with tf.device("CPU"):  # a GPU may round far more coarsely than the runtimes do
            return publish(self.model_folder, self._write_checked)

    def _write_checked(self, staging: Path) -> None:
        from qvkeras.exports.graphs import model_with
        from qvkeras.exports.writers import write_model

        card, weights, _ = self
        model = model_with(card, weights)
        write_model(model, card, staging)
        card.write(staging)
        try:
            exported = Stored.export_at(staging).load(as_others_do=True)
        except InputError as error:
            raise RunFailed(f"Nothing was written, as the export does not load. {error}") from error
        inputs = probes(card.spaces, weights)
        rounding = partial(measure_rounding, lambda w: _eager(model_with(card, w)), weights, inputs)
        check_agreement(exported.predict, _eager(model)(inputs), inputs, card.spaces, rounding)


def export(
    run: PathLike,
    to: PathLike | None = None,
    *,
    format: str = SAVED_MODEL.name,
    weights: str = "best",
) -> Path:
    """Write the run's policy as the next version in `to`, and return that version's folder.

    `format` is savedmodel, keras, tflite, onnx or tf-agents. `weights` is best or last.
    """
    return plan_export(run, to, format=format, weights=weights).write()


def plan_export(run: PathLike, to: PathLike | None, *, format: str, weights: str) -> Export:
    chosen, which, folder = format_named(format), fold(weights), RunFolder(run)
    if which not in WEIGHTS:
        raise InputError(f"A run has no {weights!r} weights. {suggest(weights, WEIGHTS)}")
    card = card_of_run(folder, chosen.name, which)
    arrays = folder.read_weights(which)
    if not all(np.isfinite(array).all() for array in flatten_weights(arrays).values()):
        raise InputError(f"The {which} weights of {folder.path} are not finite: the run diverged.")
    chosen.check_installed()
    suffix = "" if chosen == SAVED_MODEL else f"-{chosen.name}"
    model_folder = Path(to) if to else DEFAULT_PARENT / f"{card.label}{suffix}"
    check_model_folder(model_folder, chosen)
    return Export(card, arrays, model_folder)


def check_model_folder(folder: Path, format: Format = SAVED_MODEL) -> None:
    """Refuse a place where a new version would break what reads that place now."""
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Export to a folder, which gets numbered versions.")
    if (folder / CARD_FILE).exists():
        raise InputError(f"{folder} is one version of a model. Export to the folder above it.")
    if RunFolder(folder).config_file.exists():
        raise InputError(f"{folder} is a run folder. Export to another, such as {folder}/model.")
    for version in versions_in(folder).values():
        for other in FORMATS.values():
            if other.file != format.file and (version / other.file).exists():
                raise InputError(
                    f"{folder} holds {other.name} versions, and a server that reads those could "
                    f"not read a {format.name} one. Export to another folder."
                )


def _eager(model: Predict) -> Predict:
    return lambda inputs: {name: np.asarray(value) for name, value in model(inputs).items()}
