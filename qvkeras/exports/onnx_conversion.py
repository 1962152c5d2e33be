"""Converting the policy model to ONNX, in a form that ONNX Runtime runs, and runs quickly."""

from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from qvkeras.envs.spaces import Spaces
from qvkeras.errors import import_extra
from qvkeras.exports.formats import UNCHECKED
from qvkeras.exports.graphs import Tensors, input_specs, traceable
from qvkeras.exports.guards import guard

OPSET = 17


def to_onnx(model: keras.Model, spaces: Spaces) -> bytes:
    twin = keras.models.clone_model(
        model, clone_function=lambda layer: layer, call_function=_call, recursive=True
    )

    def both(inputs: Tensors) -> Tensors:
        outputs = twin(inputs)
        unchecked = {f"{UNCHECKED}_{name}": value for name, value in outputs.items()}
        return guard(inputs, outputs, spaces) | unchecked

    proto, _ = import_extra("tf2onnx.convert", "onnx").from_function(
        traceable(both),
        [input_specs(spaces)],
        opset=OPSET,
        custom_op_handlers={"Erfc": (_erfc, [])},
    )
    # They were outputs only to get names that the converter keeps.
    for output in [each for each in proto.graph.output if each.name.startswith(UNCHECKED)]:
        proto.graph.value_info.append(output)
        proto.graph.output.remove(output)
    return proto.SerializeToString()


def _call(layer: keras.Operation, *arguments: Any, **options: Any) -> Any:
    is_plain_layer_norm = (
        type(layer) is keras.layers.LayerNormalization
        and layer.axis == [len(arguments[0].shape) - 1]
        and layer.center
        and layer.scale
        and not layer.rms_scaling
    )
    if is_plain_layer_norm:
        return keras.layers.Lambda(partial(_layer_norm, layer), lambda shape: shape)(arguments[0])
    return layer(*arguments, **options)


def _layer_norm(layer: keras.layers.LayerNormalization, x: tf.Tensor) -> tf.Tensor:
    """The textbook form, which ONNX Runtime fuses into one op. Keras's form stays 14."""
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(tf.pow(centred, 2.0), -1, keepdims=True)
    return centred / tf.sqrt(variance + layer.epsilon) * layer.gamma + layer.beta


def _erfc(graph: Any, node: Any, name: str, _: Any) -> None:
    """GELU uses erfc, which ONNX lacks: write it as 1 - erf."""
    one = graph.make_const(f"{name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", [node.input[0]])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
