"""Classes and functions that the user names as `module:name`, and wrappers among them."""

import importlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import gymnasium as gym
from pydantic import AfterValidator, Field, field_validator, model_validator

from qvkeras.errors import InputError, suggest
from qvkeras.spec.model import Model, validate

MAX_WRAPPERS = 32

WrapperLike = str | Mapping[str, Any] | Callable[..., gym.Env]


def _check_storable(args: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(args, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"must be JSON values: {error}. Or pass env as a function.") from error
    return args


Arguments = Annotated[dict[str, Any], AfterValidator(_check_storable)]


class Wrapper(Model):
    name: str = Field(description="module:Name, of a class or function that takes the environment.")
    args: Arguments = Field({}, description="Its further arguments.")

    @model_validator(mode="before")
    @classmethod
    def _read_short_forms(cls, given: Any) -> Any:
        if callable(given):
            name = getattr(given, "__qualname__", "")
            if not name.isidentifier():
                raise ValueError("must be defined at the top of a module. Or wrap it inside env.")
            return {"name": f"{given.__module__}:{name}"}
        if not isinstance(given, str):
            return given
        name, equals, text = given.partition("=")
        try:
            return {"name": name.strip(), "args": json.loads(text) if equals else {}}
        except (ValueError, RecursionError):
            raise ValueError(
                f"the arguments of {name} must be a JSON object, as in: '{name}={{\"size\": 3}}'"
            ) from None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        module, _, last = name.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), last)):
            raise ValueError("write it as module:Name, such as gymnasium.wrappers:ClipReward.")
        return name

    @property
    def module(self) -> str:
        return self.name.partition(":")[0]

    @property
    def label(self) -> str:
        return self.name.partition(":")[2]

    def around(self, env: gym.Env, folder: str | None) -> gym.Env:
        wrap = callable_named(self.name, folder)
        try:
            wrapped = wrap(env, **json.loads(json.dumps(self.args)))  # it may change its arguments
        except (Exception, SystemExit) as error:  # the wrapper is the user's code
            raise InputError(f"Cannot apply the wrapper {self.name}: {error}") from error
        if not isinstance(wrapped, gym.Env):
            raise InputError(
                f"The wrapper {self.name} must give a gymnasium.Env, not {type(wrapped).__name__}."
            )
        return wrapped


def wrappers_of(given: Sequence[WrapperLike | Wrapper]) -> tuple[Wrapper, ...]:
    if not isinstance(given, list | tuple) or len(given) > MAX_WRAPPERS:
        raise InputError(f"wrappers must be a list of at most {MAX_WRAPPERS}, innermost first.")
    return tuple(validate(Wrapper, each, "wrapper") for each in given)


def callable_named(name: str, folder: str | None) -> Callable[..., Any]:
    module_name, _, last = name.rpartition(":")
    module = import_module(module_name, folder)
    if not callable(found := getattr(module, last, None)):
        hint = suggest(last, callables_in(module))
        raise InputError(f"{module_name} has no class or function {last!r}. {hint}")
    return found


def callables_in(module: ModuleType) -> list[str]:
    return [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]


def import_module(module: str, folder: str | None) -> ModuleType:
    for place in filter(None, [folder, str(Path.cwd())]):
        if place not in sys.path:
            sys.path.append(place)
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:  # the module is the user's code
        raise InputError(
            f"Cannot import the environment's module {module!r}: {error}. "
            "Name it without .py. It must be installed, or lie in the working folder."
        ) from error
