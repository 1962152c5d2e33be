"""Running a policy in TensorFlow: from a run's weights, a SavedModel or a Keras file."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from qvkeras.envs.spaces import Spaces
from qvkeras.errors import InputError
from qvkeras.exports.compiling import compile_shared
from qvkeras.exports.formats import SIGNATURE, UNCHECKED
from qvkeras.networks.outputs import output_shapes
from qvkeras.networks.weights import Weights
from qvkeras.runs.config import RunConfig
from qvkeras.training.play import Arrays
from qvkeras.xla.direct_call import DirectCall

if TYPE_CHECKING:
    import keras

Tensors = Mapping[str, tf.Tensor]
Graph = Callable[[Tensors], Tensors]  # the policy model, in any of its forms
Call = Callable[..., list[np.ndarray]]


def input_specs(spaces: Spaces, batch_size: int | None = None) -> dict[str, tf.TensorSpec]:
    return {
        leaf.name: tf.TensorSpec((batch_size, *leaf.shape), leaf.dtype, leaf.name)
        for leaf in spaces.leaves
    }


def traceable(model: Graph) -> tf.types.experimental.PolymorphicFunction:
    return tf.function(lambda inputs: model(inputs), autograph=False)


def model_with(config: RunConfig, weights: Weights) -> "keras.Model":
    from qvkeras.networks.policy_model import policy_model
    from qvkeras.training.engine import blueprint_of

    blueprint = blueprint_of(config)
    models = blueprint.build(config.seed)
    try:
        models.set_weights(weights)
    except ValueError as error:
        raise InputError(
            "The run's weights do not fit the network in its config.json. Restore both from a copy."
        ) from error
    return policy_model(blueprint, models)


def open_keras(file: Path) -> Graph:
    import keras

    return keras.saving.load_model(file.absolute(), compile=False, safe_mode=True)


class SavedGraph:
    def __init__(self, folder: Path) -> None:
        self.root = tf.saved_model.load(str(folder.absolute()))  # owns the variables

    def __call__(self, inputs: Tensors) -> Tensors:
        return self.root.signatures[SIGNATURE](**inputs)


class UncheckedGraph(SavedGraph):
    """For inputs that are checked already. A format 1 export has no guards to leave out."""

    def __call__(self, inputs: Tensors) -> Tensors:
        return getattr(self.root, UNCHECKED, super().__call__)(inputs)


def hide_gpus() -> None:
    """For a process that only runs policies: TensorFlow takes memory on each GPU that it sees."""
    with suppress(RuntimeError):  # its devices are in use already
        tf.config.set_visible_devices([], "GPU")


class GraphRuntime:
    """`predict` runs the plain graph, as a run's final score does.

    XLA compiles anew for each batch size, so only `predict_one` uses it.
    """

    def __init__(self, open_graph: Callable[[], Graph], config: RunConfig) -> None:
        with tf.device("CPU"):
            self._graph = open_graph()
            self._any_batch = DirectCall(self._outputs, jit_compile=False, any_batch=True)
        self._spaces, self._use_xla = config.spaces, not config.is_large
        self._input_names = sorted(leaf.name for leaf in config.spaces.leaves)
        self._output_names = list(output_shapes(config.agent, config.spaces))
        self._one: Call | None = None
        self._has_gpu = bool(tf.config.get_visible_devices("GPU"))
        self._lock = threading.Lock()  # a DirectCall's first call changes it

    def predict(self, inputs: Arrays) -> Arrays:
        with self._lock:
            return self._call(self._any_batch, inputs)

    def predict_one(self, inputs: Arrays) -> Arrays:
        with self._lock:
            if self._one is None:
                with tf.device("CPU"):
                    self._one = self._compiled(inputs) if self._use_xla else self._any_batch
            return self._call(self._one, inputs)

    def _call(self, function: Call, inputs: Arrays) -> Arrays:
        arrays = [inputs[name] for name in self._input_names]
        if self._has_gpu:  # entering a device costs a good part of a call
            with tf.device("CPU"):
                outputs = function(*arrays)
        else:
            outputs = function(*arrays)
        return dict(zip(self._output_names, outputs, strict=True))

    def _outputs(self, *leaves: Any) -> list[tf.Tensor]:
        outputs = self._graph(dict(zip(self._input_names, leaves, strict=True)))
        return [outputs[name] for name in self._output_names]

    def _compiled(self, inputs: Arrays) -> Call:
        specs = input_specs(self._spaces, batch_size=1)
        function = tf.function(self._outputs, autograph=False)
        traced = function.get_concrete_function(*(specs[name] for name in self._input_names))
        try:
            compiled = compile_shared(traced)
            self._call(compiled, inputs)
        except (
            ImportError,
            tf.errors.InvalidArgumentError,
        ):  # XLA may lack an op of a user's trunk
            return self._any_batch
        return compiled
