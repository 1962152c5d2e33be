"""Describing live functions, classes and values, in words that every process agrees on."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

MAX_DEPTH = 24


class Description:
    """Also collects the modules that it meets, and the texts, which may name files."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.texts: list[str] = []
        self._open: list[int] = []
        self._described: dict[Any, str] = {}  # functions and classes, which refer to each other

    def of(self, value: Any) -> str:
        if isinstance(value, str | PurePath):
            self.texts.append(str(value))
            return repr(str(value))
        if value is None or isinstance(value, int | float | complex | bytes | range | np.generic):
            return repr(value)
        if id(value) in self._open or len(self._open) > MAX_DEPTH:
            return "..."
        self._open.append(id(value))
        try:
            if not isinstance(value, FunctionType | type):
                return self._of_object(value)
            if value not in self._described:
                text = self._of_class(value) if isinstance(value, type) else self._of_code(value)
                self._described[value] = hashlib.sha256(text.encode()).hexdigest()
            return self._described[value]
        finally:
            self._open.pop()

    def _of_object(self, value: Any) -> str:
        if isinstance(value, Mapping):
            return str(sorted(self.of(item) for item in value.items()))
        if isinstance(value, set | frozenset):
            return str(sorted(map(self.of, value)))
        if isinstance(value, list | tuple):
            return f"[{','.join(map(self.of, value))}]"
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return self.of(value.tolist())
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, CodeType):
            return self.of([value.co_code, value.co_names, value.co_consts])
        if isinstance(value, partial):
            return self.of([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return self.of([value.__func__, value.__self__])
        if isinstance(value, staticmethod | classmethod):
            return self.of(value.__func__)
        if isinstance(value, property):
            return self.of([value.fget, value.fset])
        state: Any = getattr(value, "__dict__", None)
        with suppress(Exception):  # what pickle would keep, where it can keep anything
            reduced = value.__reduce_ex__(2)
            if isinstance(reduced, str):
                state = reduced
            else:
                state = [*reduced[1:3], *(list(items or ()) for items in reduced[3:5])]
        return self.of([type(value), state])

    def _of_code(self, function: FunctionType) -> str:
        code = function.__code__
        self.modules.add(function.__module__ or "")
        values = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                values[name] = cell.cell_contents
        if _is_scripted(function.__module__):
            names = _names([code], ("LOAD_GLOBAL", "LOAD_NAME")) & function.__globals__.keys()
            values |= {name: function.__globals__[name] for name in names}
            self.modules |= _names([code], ("IMPORT_NAME",))
        defaults = [function.__defaults__, function.__kwdefaults__]
        # A name in a module stands for its source. Two lambdas, though, share one name.
        is_named = "<" not in function.__qualname__ and not _is_scripted(function.__module__)
        body = f"{function.__module__}.{function.__qualname__}" if is_named else code
        assigned = _names([code], ("STORE_GLOBAL", "STORE_DEREF"))
        return self.of([body, defaults, _without(values, assigned)])

    def _of_class(self, kind: type) -> str:
        self.modules.add(kind.__module__)
        if "<" not in kind.__qualname__ and not _is_scripted(kind.__module__):
            return f"{kind.__module__}.{kind.__qualname__}"
        members = {
            name: member
            for name, member in vars(kind).items()
            if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
        }
        codes = [member.__code__ for member in members.values() if inspect.isfunction(member)]
        assigned = _class_attributes_assigned(kind, codes)
        return self.of([kind.__name__, kind.__bases__, _without(members, assigned)])


def _is_scripted(module: str | None) -> bool:
    """Whether a script or notebook made it, where the values at hand may be in no file."""
    return module == "__main__" or getattr(sys.modules.get(module or ""), "__spec__", None) is None


def _without(values: Mapping[str, Any], assigned: set[str]) -> dict[str, Any]:
    """What the code itself assigns, such as a count of the copies made so far, is no input."""
    return {name: values[name] for name in sorted(values.keys() - assigned)}


def _class_attributes_assigned(kind: type, codes: Iterable[CodeType]) -> set[str]:
    """As in `Simulator.copies += 1`. Assigning to `self` leaves the class's own value an input."""
    naming = [code for code in codes if {kind.__name__, "type", "__class__"} & {*code.co_names}]
    return _names(naming, ("STORE_ATTR",))


def _names(codes: Iterable[CodeType], operations: tuple[str, ...]) -> set[str]:
    names = set()
    for code in codes:
        names |= {step.argval for step in dis.get_instructions(code) if step.opname in operations}
        names |= _names([x for x in code.co_consts if isinstance(x, CodeType)], operations)
    return names
