"""Writing the policy model in each format, into an empty folder."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf

from qvkeras.errors import RunFailed
from qvkeras.exports import formats
from qvkeras.exports.card import Card
from qvkeras.exports.graphs import Graph, Tensors, input_specs, traceable
from qvkeras.exports.guards import guard, guarded_model, raise_unless_answered
from qvkeras.exports.onnx_conversion import to_onnx
from qvkeras.exports.tf_agents import add_policy_methods


def write_model(model: keras.Model, card: Card, folder: Path) -> None:
    try:
        _WRITERS[card.format](model, card, folder.absolute())
    except OSError:
        raise
    except Exception as error:  # the converters share no type of error
        raise RunFailed(
            f"The policy cannot be written as {card.format}: {str(error)[:400]}"
        ) from error


def _saved_model(model: keras.Model, card: Card, folder: Path) -> None:
    root, unchecked = _module_of(model), traceable(model)
    unchecked.get_concrete_function(input_specs(card.spaces))
    setattr(root, formats.UNCHECKED, unchecked)
    guarded = traceable(lambda inputs: guard(inputs, unchecked(inputs), card.spaces))

    def raising(inputs: Tensors) -> Tensors:
        outputs = guarded(inputs)
        raise_unless_answered(outputs["action"])
        return outputs

    if card.format == formats.TF_AGENTS.name:
        add_policy_methods(root, guarded, card.spaces, (card.score or {}).get("step", -1))
    _save(root, raising, card, folder)


def _module_of(model: keras.Model) -> tf.Module:
    root = tf.Module()
    root.model_variables = [variable.value for variable in model.variables]
    return root


def _save(root: tf.Module, graph: Graph, card: Card, folder: Path) -> None:
    signature = traceable(graph).get_concrete_function(input_specs(card.spaces))
    tf.saved_model.save(root, str(folder), {formats.SIGNATURE: signature})


def _keras(model: keras.Model, card: Card, folder: Path) -> None:
    guarded_model(model, card.spaces).save(folder / formats.KERAS.file)


def _litert(model: keras.Model, card: Card, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as saved:  # from there, inputs and outputs keep their names
        _save(_module_of(model), guarded_model(model, card.spaces), card, Path(saved))
        content = tf.lite.TFLiteConverter.from_saved_model(saved).convert()
    (folder / formats.LITERT.file).write_bytes(content)


def _onnx(model: keras.Model, card: Card, folder: Path) -> None:
    (folder / formats.ONNX.file).write_bytes(to_onnx(model, card.spaces))


_WRITERS: dict[str, Callable[[keras.Model, Card, Path], None]] = {
    formats.SAVED_MODEL.name: _saved_model,
    formats.KERAS.name: _keras,
    formats.LITERT.name: _litert,
    formats.ONNX.name: _onnx,
    formats.TF_AGENTS.name: _saved_model,
}
