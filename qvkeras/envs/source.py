"""Where a run's environments come from: a Gymnasium id, or the caller's function."""

import importlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
from pydantic import Field, field_validator

from qvkeras.envs import atari, minatar
from qvkeras.envs.boundary import close
from qvkeras.envs.global_random import OwnGlobalRandom
from qvkeras.errors import InputError, suggest
from qvkeras.spec.model import Model, validate

EnvFactory = Callable[[], gym.Env]


class EnvSource(Model):
    id: str
    args: dict[str, Any] = Field({})
    folder: str | None = None  # where the module of a `module:Id` was found
    from_function: bool = False  # then `id` is only a label
    uses_global_random: bool = False
    factory: EnvFactory | None = Field(None, exclude=True)

    @field_validator("args")
    @classmethod
    def _check_storable(cls, args: dict[str, Any]) -> dict[str, Any]:
        try:
            json.dumps(args, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"must be JSON values: {error}. Or pass env as a function.") from error
        return args

    @classmethod
    def of(cls, env: str | EnvFactory, args: Mapping[str, Any] | None = None) -> "EnvSource":
        if isinstance(env, str):
            folder = str(Path.cwd()) if ":" in env else None
            data = {"id": _registered_id(env.strip(), folder), "args": args or {}, "folder": folder}
            return validate(cls, data, "env")
        if not callable(env) or args:
            raise InputError("env must be an id, or a function of no arguments that makes one.")
        with cls(id="function", from_function=True, factory=env).opened() as made:
            label = made.spec.id if made.spec else type(made.unwrapped).__name__
        return cls(id=label, from_function=True, factory=env)

    @property
    def label(self) -> str:
        """The id without its module."""
        return self.id.rpartition(":")[2]

    @property
    def is_atari(self) -> bool:
        """Whether this is an ALE game that gets the standard preprocessing."""
        if self.from_function:
            return False
        spec = gym.registry.get(_registered_id(self.id, self.folder).rpartition(":")[2])
        return spec is not None and spec.entry_point == atari.ENTRY_POINT

    @property
    def is_stock(self) -> bool:
        """Whether it is one of Gymnasium's or ALE's own, whose copies are known to behave."""
        spec = None if self.from_function else gym.registry.get(self.label)
        if spec is None or spec.additional_wrappers or not isinstance(spec.entry_point, str):
            return False
        return spec.entry_point.startswith(("gymnasium.envs.", "ale_py."))

    def make(self, **extra_args: Any) -> gym.Env:
        if self.uses_global_random:
            return OwnGlobalRandom(lambda: self._make(extra_args))
        return self._make(extra_args)

    @contextmanager
    def opened(self, **extra_args: Any) -> Iterator[gym.Env]:
        env = self.make(**extra_args)
        try:
            yield env
        finally:
            close(env)

    def _make(self, extra_args: dict[str, Any]) -> gym.Env:
        if self.from_function and self.factory is None:
            raise InputError(
                f"{self.id} was made by a Python function. Pass that function again as env=, "
                "or name a registered environment with --env."
            )
        args = self.args | extra_args
        try:
            if self.factory is not None:
                env = self.factory()
            elif self.is_atari:
                env = atari.make(self.label, args)
            else:
                env = gym.make(self.label, disable_env_checker=True, **args)
                if self.label.startswith(minatar.PREFIX):
                    env = minatar.ForgetLastAction(env)
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # the constructor is the user's code
            # Gymnasium appends all the arguments, and one may be a password.
            cause = str(error).partition(" was raised from the environment creator")[0]
            raise InputError(f"Cannot make the environment {self.id}: {cause}") from error
        if not isinstance(env, gym.Env):
            raise InputError(f"The function must return a gymnasium.Env, not {type(env).__name__}.")
        return env


def time_limit(env: gym.Env) -> int | None:
    limits = [env.spec.max_episode_steps if env.spec else None, atari.step_limit(env)]
    return min(filter(None, limits), default=None)


def _registered_id(env_id: str, folder: str | None) -> str:
    """Register the environment if need be, and return its id as the registry spells it."""
    module, colon, name = env_id.rpartition(":")
    if module:
        _import_module(module, folder)
    if name.casefold().startswith(minatar.PREFIX.casefold()):
        minatar.register()
    if name in gym.registry:
        return env_id
    atari.register()
    matches = [known for known in gym.registry if known.casefold() == name.casefold()]
    if not matches:  # as in Gymnasium, an id without a version means the latest
        versions = [spec for spec in gym.registry.values() if _unversioned(spec) == name.casefold()]
        matches = [spec.id for spec in sorted(versions, key=lambda spec: spec.version or 0)]
    if matches:
        return module + colon + matches[-1]
    hint = suggest(name, gym.registry)
    if not hint.startswith("Did you mean"):
        hint = "Give a Gymnasium id such as CartPole-v1, or your own as my_module:MyEnv-v0."
    raise InputError(f"There is no environment {name!r}. {hint}")


def _unversioned(spec: Any) -> str:
    return "/".join(filter(None, [spec.namespace, spec.name])).casefold()


def _import_module(module: str, folder: str | None) -> None:
    for place in filter(None, [folder, str(Path.cwd())]):
        if place not in sys.path:
            sys.path.append(place)
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:  # the module is the user's code
        raise InputError(
            f"Cannot import the environment's module {module!r}: {error}. "
            "Name it without .py. It must be installed, or lie in the working folder."
        ) from error
