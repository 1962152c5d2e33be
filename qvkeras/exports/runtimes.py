"""Running exports in LiteRT and ONNX Runtime. Never imports TensorFlow."""

import threading
from pathlib import Path
from typing import Protocol

from qvkeras.errors import import_extra
from qvkeras.exports.formats import SIGNATURE, UNCHECKED
from qvkeras.training.play import Arrays


class Runtime(Protocol):
    """The policy model, from checked inputs to its outputs. Threads may share one."""

    def predict(self, inputs: Arrays) -> Arrays: ...

    def predict_one(self, inputs: Arrays) -> Arrays:
        """For a batch of one, where the cost of the call outweighs the arithmetic."""


class LiteRT:
    def __init__(self, file: Path) -> None:
        litert = import_extra("ai_edge_litert.interpreter", "litert")
        # From bytes, as a mapped file would crash the process if it were overwritten.
        self._interpreter = litert.Interpreter(model_content=file.read_bytes(), num_threads=1)
        signature = self._interpreter.get_signature_runner(SIGNATURE)
        self._inputs = {name: x["index"] for name, x in signature.get_input_details().items()}
        self._outputs = {name: x["index"] for name, x in signature.get_output_details().items()}
        self._batch_size = 0
        self._lock = threading.Lock()

    def predict(self, inputs: Arrays) -> Arrays:
        interpreter = self._interpreter
        with self._lock:
            if (size := len(next(iter(inputs.values())))) != self._batch_size:
                self._batch_size = 0  # in case the new size does not fit in memory
                for name, index in self._inputs.items():
                    interpreter.resize_tensor_input(index, inputs[name].shape)
                interpreter.allocate_tensors()
                self._batch_size = size
            for name, index in self._inputs.items():
                interpreter.set_tensor(index, inputs[name])
            interpreter.invoke()
            return {name: interpreter.get_tensor(index) for name, index in self._outputs.items()}

    predict_one = predict


class OnnxRuntime:
    def __init__(self, file: Path, *, one_thread: bool, guarded: bool) -> None:
        onnxruntime = import_extra("onnxruntime", "onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if one_thread else 0
        content = file.read_bytes() if guarded else _without_guards(file.read_bytes())
        self._session = onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"]
        )
        self._tensors = [output.name for output in self._session.get_outputs()]
        self._outputs = [name.removeprefix(f"{UNCHECKED}_") for name in self._tensors]

    def predict(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._tensors, inputs), strict=True))

    predict_one = predict


def _without_guards(content: bytes) -> bytes:
    """In ONNX Runtime they would add a third to a small network's call."""
    onnx = import_extra("onnx", "onnx")
    model = onnx.load_from_string(content)
    outputs = [each.name for each in model.graph.value_info if each.name.startswith(UNCHECKED)]
    if not outputs:  # format 1
        return content
    inputs = [each.name for each in model.graph.input]
    return onnx.utils.Extractor(model).extract_model(inputs, outputs).SerializeToString()
