"""The export formats, and what each needs installed. Never imports TensorFlow."""

from importlib.util import find_spec
from typing import NamedTuple

from qvkeras.errors import InputError, import_extra, suggest
from qvkeras.spec.model import fold

SIGNATURE = "serving_default"
# What comes before the guards: a function of a SavedModel, and a prefix of tensors in ONNX.
UNCHECKED = "unchecked"


class Format(NamedTuple):
    name: str
    file: str  # the model, in a version's folder
    extra: str | None = None  # brings a runtime that needs no TensorFlow
    modules: tuple[str, ...] = ()  # of the extra: those that exporting uses

    def check_installed(self) -> None:
        for module in self.modules:
            if self.extra and find_spec(module) is None:  # a converter would load TensorFlow
                import_extra(module, self.extra)


SAVED_MODEL = Format("savedmodel", "saved_model.pb")
KERAS = Format("keras", "model.keras")
LITERT = Format("tflite", "model.tflite", "litert", ("ai_edge_litert",))
ONNX = Format("onnx", "model.onnx", "onnx", ("onnxruntime", "tf2onnx"))
TF_AGENTS = Format("tf-agents", SAVED_MODEL.file)
FORMATS = {each.name: each for each in (SAVED_MODEL, KERAS, LITERT, ONNX, TF_AGENTS)}

_SPELLINGS = {fold(name): each for name, each in FORMATS.items()}
_SPELLINGS |= {"saved_model": SAVED_MODEL, "litert": LITERT}


def format_named(name: str) -> Format:
    if fold(name) not in _SPELLINGS:
        raise InputError(f"There is no export format {name!r}. {suggest(name, FORMATS)}")
    return _SPELLINGS[fold(name)]
