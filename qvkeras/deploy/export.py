"""Exporting a run's policy."""

from pathlib import Path

import keras
import tensorflow as tf

from qvkeras.agent.policy_model import policy_model
from qvkeras.deploy.card import Card
from qvkeras.deploy.versions import publish
from qvkeras.spec.registry import PathLike
from qvkeras.training.engine import blueprint_of
from qvkeras.training.folder import RunFolder

DEFAULT_PARENT = Path("saved_models")


def export(run: PathLike, to: PathLike | None = None) -> Path:
    """Write the run's best model as the next version in `to`, and return that version's folder."""
    folder = RunFolder(run)
    config, summary = folder.read_config(), folder.read_summary()
    weights = folder.read_weights("best")
    blueprint = blueprint_of(config)
    models = blueprint.build(config.seed)
    models.set_weights(weights)
    model = policy_model(blueprint, models)
    card = Card.of(config, format="savedmodel", weights="best", score=summary and summary["best"])

    def write(staging: Path) -> None:
        signature = {x.name: tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs}
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", lambda inputs: model(inputs), [signature])
        archive.write_out(str(staging), verbose=False)
        card.write(staging)

    return publish(Path(to) if to else DEFAULT_PARENT / config.label, write)
