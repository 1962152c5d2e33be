"""Where a run's environments come from: a Gymnasium id, a class or a function, and wrappers."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
from pydantic import Field

from qvkeras.envs import atari, minatar
from qvkeras.envs.boundary import close
from qvkeras.envs.global_random import OwnGlobalRandom
from qvkeras.envs.user_code import (
    Arguments,
    Wrapper,
    WrapperLike,
    callable_named,
    callables_in,
    import_module,
    wrappers_of,
)
from qvkeras.errors import InputError, suggest
from qvkeras.spec.model import Model, validate

EnvFactory = Callable[..., gym.Env]
Keyword = Literal["env", "eval_env", "test_env"]


class EnvSource(Model):
    id: str
    args: Arguments = Field({})
    wrappers: tuple[Wrapper, ...] = ()  # innermost first
    folder: str | None = None  # where the user's modules were found
    is_called: bool = False  # `id` names a class or function of a module, and no registration
    from_function: bool = False  # then `id` is only a label
    function_keyword: Keyword = "env"  # under which that function was passed
    uses_global_random: bool = False
    factory: EnvFactory | None = Field(None, exclude=True)

    @classmethod
    def of(
        cls,
        env: str | EnvFactory,
        args: Mapping[str, Any] | None = None,
        wrappers: Sequence[WrapperLike | Wrapper] = (),
        keyword: Keyword = "env",
    ) -> "EnvSource":
        data: dict[str, Any] = {"args": args or {}, "wrappers": wrappers_of(wrappers)}
        if wrappers or (isinstance(env, str) and ":" in env):
            data["folder"] = str(Path.cwd())
        if isinstance(env, str):
            registered = _registered_id(env.strip(), data.get("folder"))
            data |= {"id": registered or env.strip(), "is_called": not registered}
            return validate(cls, data, keyword)
        if not callable(env):
            raise InputError(f"{keyword} must be an id, or a class or function that makes one.")
        data |= {"from_function": True, "factory": env, "function_keyword": keyword}
        source = validate(cls, data | {"id": "function"}, keyword)
        with source.opened() as made:
            label = made.spec.id if made.spec else type(made.unwrapped).__name__
        return source.model_copy(update={"id": label})

    def varied(
        self, env: str | EnvFactory | None, args: Mapping[str, Any] | None, keyword: Keyword = "env"
    ) -> "EnvSource":
        """Another environment under these wrappers, or else this one with further arguments."""
        if env is not None:
            return EnvSource.of(env, args, self.wrappers, keyword)
        return validate(EnvSource, dict(self) | {"args": {**self.args, **(args or {})}}, keyword)

    @property
    def is_registered(self) -> bool:
        return not (self.from_function or self.is_called)

    @property
    def modules(self) -> list[str]:
        """Those that the user has named."""
        own = "" if self.from_function else self.id.rpartition(":")[0]
        return list(filter(None, [own, *(wrapper.module for wrapper in self.wrappers)]))

    @property
    def all_args(self) -> dict[str, Any]:
        """Its own arguments, and its wrappers' as WRAPPER.KEY."""
        args = dict(self.args)
        for wrapper in self.wrappers:
            for key, value in wrapper.args.items():
                name = f"{wrapper.label}.{key}"
                while name in args:
                    name = f"_{name}"
                args[name] = value
        return args

    @property
    def label(self) -> str:
        """The id without its module."""
        return self.id.rpartition(":")[2]

    @property
    def is_atari(self) -> bool:
        """Whether this is an ALE game that gets the standard preprocessing."""
        if not self.is_registered:
            return False
        registered = _registered_id(self.id, self.folder) or ""
        spec = gym.registry.get(registered.rpartition(":")[2])
        return spec is not None and spec.entry_point == atari.ENTRY_POINT

    @property
    def is_stock(self) -> bool:
        """Whether it is one of Gymnasium's or ALE's own, whose copies are known to behave."""
        spec = gym.registry.get(self.label) if self.is_registered and not self.wrappers else None
        if spec is None or spec.additional_wrappers or not isinstance(spec.entry_point, str):
            return False
        return spec.entry_point.startswith(("gymnasium.envs.", "ale_py."))

    def check_has_function(self) -> None:
        if self.from_function and self.factory is None:
            raise InputError(
                f"{self.id} was made by a Python function. Pass that function again as "
                f"{self.function_keyword}=, or name an environment with --env."
            )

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
        env = self._bare(copy.deepcopy(self.args) | extra_args)
        try:
            for wrapper in self.wrappers:
                env = wrapper.around(env, self.folder)
        except InputError:
            close(env)
            raise
        return env

    def _bare(self, args: dict[str, Any]) -> gym.Env:
        self.check_has_function()
        try:
            if not self.is_registered:
                return _called(self.factory or callable_named(self.id, self.folder), args)
            if self.is_atari:
                return atari.make(self.label, args)
            env = gym.make(self.label, disable_env_checker=True, **args)
            return minatar.ForgetLastAction(env) if self.label.startswith(minatar.PREFIX) else env
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # the constructor is the user's code
            # Gymnasium appends all the arguments, and one may be a password.
            cause = str(error).partition(" was raised from the environment creator")[0]
            raise InputError(f"Cannot make the environment {self.id}: {cause}") from error


def time_limit(env: gym.Env) -> int | None:
    limits = [env.spec.max_episode_steps if env.spec else None, atari.step_limit(env)]
    while isinstance(env, gym.Wrapper):  # one without a registration has no spec
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(filter(None, limits), default=None)


def _called(make: EnvFactory, args: dict[str, Any]) -> gym.Env:
    """As with `gymnasium.make`, any environment takes a time limit and a render mode."""
    parameters = inspect.signature(make).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    limit = None if "max_episode_steps" in parameters else args.pop("max_episode_steps", None)
    mode = None if takes_any or "render_mode" in parameters else args.pop("render_mode", None)
    env = make(**args)
    if not isinstance(env, gym.Env):
        raise InputError(f"The function must return a gymnasium.Env, not {type(env).__name__}.")
    if mode:
        env.unwrapped.render_mode = mode
    return env if limit is None else gym.wrappers.TimeLimit(env, limit)


def _registered_id(env_id: str, folder: str | None) -> str | None:
    """Register the environment if need be, and return its id as the registry spells it.

    None if the id names a class or function instead.
    """
    module_name, colon, name = env_id.rpartition(":")
    module = import_module(module_name, folder) if module_name else None
    if name.casefold().startswith(minatar.PREFIX.casefold()):
        minatar.register()
    if name in gym.registry:
        return env_id
    atari.register()
    matches = [known for known in gym.registry if known.casefold() == name.casefold()]
    if not matches:  # as in Gymnasium, an id without a version means the latest
        versions = [spec for spec in gym.registry.values() if _unversioned(spec) == name.casefold()]
        matches = [spec.id for spec in sorted(versions, key=lambda spec: spec.version or 0)]
    if callable(own := getattr(module, name, None)):
        # Its own registration goes first, as that may set a time limit.
        entry_point: Any = gym.registry[matches[-1]].entry_point if matches else None
        if entry_point not in (own, env_id, f"{getattr(own, '__module__', '')}:{name}"):
            return None
    if matches:
        return module_name + colon + matches[-1]
    hint = suggest(name, [*gym.registry, *(callables_in(module) if module else ())])
    if not hint.startswith("Did you mean"):
        hint = (
            "Give a Gymnasium id such as CartPole-v1, or your own as my_module:MyEnv-v0 "
            "or my_module:MyClass."
        )
    raise InputError(f"There is no environment {name!r}. {hint}")


def _unversioned(spec: Any) -> str:
    return "/".join(filter(None, [spec.namespace, spec.name])).casefold()
