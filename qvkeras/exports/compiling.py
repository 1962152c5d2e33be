"""Compiling a policy with XLA, once for each architecture.

XLA never frees a program, and each holds megabytes. So the weights are taken out of the graph and
passed in as one vector, and all the versions of a model share one program.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from qvkeras.xla.direct_call import DirectCall
from qvkeras.xla.packing import Packing

_programs: dict[Hashable, DirectCall] = {}


def compile_shared(traced: Any) -> Callable[..., list[np.ndarray]]:
    """A concrete function of fixed shapes, as a function of arrays."""
    # Outside TensorFlow's documented API, so the caller is ready for an ImportError.
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    graph = frozen.graph.as_graph_def()
    inputs, outputs = [x.name for x in frozen.inputs], [x.name for x in frozen.outputs]
    nodes = _in_fixed_order(graph, inputs + outputs)
    weights = {n.name: tf.make_ndarray(n.attr["value"].tensor) for n in nodes if _is_weight(n)}
    packing = Packing({f"{name}:0": array.shape for name, array in weights.items()})

    def run(packed: tf.Tensor, *leaves: tf.Tensor) -> list[tf.Tensor]:
        given = dict(zip(inputs, leaves, strict=True)) | packing.unpack(packed)
        return tf.graph_util.import_graph_def(graph, given, return_elements=outputs)

    key = _architecture(nodes, inputs + outputs)
    program = _programs.setdefault(key, DirectCall(run, jit_compile=True))
    return partial(program, tf.constant(np.concatenate([w.ravel() for w in weights.values()])))


def _is_weight(node: Any) -> bool:
    if node.op != "Const":
        return False
    tensor = node.attr["value"].tensor
    return tensor.dtype == tf.float32.as_datatype_enum and len(tensor.tensor_shape.dim) > 0


def _operands(node: Any) -> list[str]:
    return [tensor for tensor in node.input if not tensor.startswith("^")]  # ^ only orders ops


def _in_fixed_order(graph: Any, ends: list[str]) -> list[Any]:
    """The nodes, breadth first from `ends`. Their names and order differ in each export."""
    unseen = {node.name: node for node in graph.node}
    tensors, nodes = list(ends), []
    for tensor in tensors:  # it grows on the way
        if (node := unseen.pop(tensor.partition(":")[0], None)) is not None:
            nodes.append(node)
            tensors += _operands(node)
    return nodes


def _architecture(nodes: list[Any], ends: list[str]) -> Hashable:
    """All of a graph but its names and its weights' values."""
    positions = {node.name: position for position, node in enumerate(nodes)}

    def edge(tensor: str) -> Hashable:
        name, _, output = tensor.partition(":")
        return positions[name], output

    def described(node: Any) -> Hashable:
        attributes = {name: value for name, value in node.attr.items() if not name.startswith("_")}
        if _is_weight(node):
            attributes["value"] = attributes["value"].tensor.tensor_shape
        values = sorted((name, value.SerializeToString()) for name, value in attributes.items())
        return node.op, tuple(map(edge, _operands(node))), tuple(values)

    return tuple(map(described, nodes)), tuple(map(edge, ends))
