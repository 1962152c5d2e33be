"""A run or an export as the start of a new run: finding it, and reading its weights."""

import hashlib
from pathlib import Path

import numpy as np

from qvkeras.errors import InputError
from qvkeras.exports import formats
from qvkeras.exports.card import RUN, Card
from qvkeras.exports.policy import Stored, find
from qvkeras.networks.weights import Weights, flatten_weights
from qvkeras.runs.config import RunConfig
from qvkeras.runs.fine_tuning import Origin, Start
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.registry import PathLike

_VARIABLE = "model_variables/{}/.ATTRIBUTES/VARIABLE_VALUE"


def find_start(path: PathLike | None) -> Start | None:
    """Needs no TensorFlow. A run gives its best weights, and a model its highest version."""
    if path is None:
        return None
    stored = find(path)
    card, origin = stored.card, Origin(path=str(stored.path.absolute()), digest=_digest(stored))
    # An export's own trunk is code on a stranger's word, so the user must pass it again.
    trunk = card.own_trunk if card.format == RUN else None
    return Start(origin, card.agent, card.settings, card.spaces, trunk)


def starting_weights(config: RunConfig) -> Weights | None:
    """A whole set for this run's networks, if it starts from a model."""
    if config.init_from is None:
        return None
    from qvkeras.training.engine import blueprint_of

    stored = find(config.init_from.path)
    if _digest(stored) != config.init_from.digest:
        raise InputError(f"{stored.path} has changed since this run was planned. Start a new run.")
    if stored.card.own_trunk and not config.own_trunk:
        raise InputError(f"{stored.path} has a trunk of its own. Pass that again, as trunk=.")
    theirs = _read(stored, config)
    if not all(np.isfinite(array).all() for array in flatten_weights(theirs).values()):
        raise InputError(f"The weights of {stored.path} are not finite: its run diverged.")
    models = blueprint_of(config).build(config.seed).by_name
    weights = {name: model.get_weights() for name, model in models.items()}
    acting = f"head_{config.agent.actor}"
    heads = [f"head_{name}" for name in (stored.card.agent.actor, *stored.card.agent.heads)]
    for name, fresh in weights.items():
        is_other_head = name.startswith("head_") and name != acting
        # An export holds only the heads that its outputs need. The others start as their like.
        offers = [name, *heads] if is_other_head else [heads[0] if name == acting else name]
        fitting = [x for x in offers if _shapes(theirs.get(x, [])) == _shapes(fresh)]
        if fitting:
            weights[name] = theirs.get(fitting[0], [])
        elif not is_other_head:
            raise InputError(f"The weights of {stored.path} do not fit this run's {name} network.")
    return weights


def _digest(stored: Stored) -> str:
    path, card = stored
    if card.format == RUN:
        arrays = flatten_weights(RunFolder(path).read_weights("best"))
        contents = [array.tobytes() for array in arrays.values()]
    elif card.format in (formats.LITERT.name, formats.ONNX.name):
        raise InputError(
            f"{path} is a {card.format} export, whose converter has rewritten the weights. "
            "Start from its run, or from a savedmodel, keras or tf-agents export."
        )
    else:
        files = [path / card.stored_as.file, *sorted(path.glob("variables/*"))]
        contents = [file.read_bytes() for file in files]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def _read(stored: Stored, config: RunConfig) -> Weights:
    path, card = stored
    if card.format == RUN:
        return RunFolder(path).read_weights("best")
    try:
        return _of_export(path, card.model_copy(update={"own_trunk": config.own_trunk}))
    except InputError:
        raise
    except Exception as error:  # TensorFlow and Keras share no type of error
        raise InputError(f"The weights of {path} cannot be read: {str(error)[:400]}") from error


def _of_export(path: Path, card: Card) -> Weights:
    import keras
    import tensorflow as tf

    from qvkeras.exports.graphs import open_keras
    from qvkeras.networks.policy_model import policy_model
    from qvkeras.training.engine import blueprint_of

    policy: keras.Model
    if card.format == formats.KERAS.name:
        policy = open_keras(path / formats.KERAS.file)
    else:  # only its variables are read, so its program never runs
        blueprint = blueprint_of(card)
        policy = policy_model(blueprint, blueprint.build(card.seed))
        saved = tf.train.load_checkpoint(str(path.absolute() / "variables" / "variables"))
        for index, variable in enumerate(policy.variables):
            variable.assign(saved.get_tensor(_VARIABLE.format(index)))
    return {
        part.name: part.get_weights() for part in policy.layers if isinstance(part, keras.Model)
    }


def _shapes(arrays: list[np.ndarray]) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays]
