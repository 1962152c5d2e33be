"""Gathering what an environment and any plug-ins are made of, and summing it up in a digest."""

import hashlib
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from qvkeras.envs.source import EnvSource
from qvkeras.errors import InputError
from qvkeras.rules.target import Target
from qvkeras.runs.code.learning import learning_digest
from qvkeras.runs.code.modules import (
    Module,
    imports_by_name,
    imports_of,
    inputs_of,
    locate,
    module_named_by,
)
from qvkeras.runs.code.named_files import NamedFile, files_among, named_files
from qvkeras.runs.code.objects import Description
from qvkeras.runs.code.packages import release_of

PARTS = ("code", "files", "packages", "qvkeras")
UNRECORDED = "unrecorded"
_WITHOUT_EFFECT = {"matplotlib", "pytest", "seaborn", "tqdm", *sys.stdlib_module_names}
_KNOWN_BY_VERSION = {"gymnasium", "ale_py"}
_OUR_TASKS = "qvkeras.everyday"

Rules = Mapping[str, Target]

_this_plan: ContextVar[dict[str, "Survey"] | None] = ContextVar("this_plan", default=None)
_planned: dict[tuple[str, str], "Survey"] = {}  # by environment and digest, so never stale
_first_seen: dict[str, tuple[Any, bytes]] = {}  # each loaded module's spec, and its source then


@dataclass(frozen=True)
class Survey:
    modules: dict[str, Module]  # with their sources
    registration: str  # or the function that makes the environment
    files: list[NamedFile]
    packages: dict[str, str]
    learning: str
    outdated: dict[str, bytes]  # what this process runs in place of a module edited since
    rules: str  # the digest of the plug-ins' targets
    pickled_rules: bytes  # for workers, which load them once they have the modules

    @cached_property
    def digest(self) -> str:
        """One word for each of `PARTS`, so that a report can say which of them differs."""
        sources = [(name, m.source) for name, m in sorted(self.modules.items()) if m.file]
        parts = (
            (sources, self.registration + self.rules, sorted(self.outdated.items())),
            sorted({(file.name, file.fingerprint) for file in self.files}),
            sorted(self.packages.items()),
            self.learning,
        )
        return "-".join(hashlib.sha256(repr(part).encode()).hexdigest()[:12] for part in parts)


def code_digest(envs: Sequence[EnvSource], rules: Rules) -> str:
    key, known = _key_of(envs, rules), _this_plan.get()
    if known is None or any(env.from_function for env in envs):
        return _survey(envs, rules).digest
    if key not in known:
        known[key] = _survey(envs, rules)
        _planned[key, known[key].digest] = known[key]
    return known[key].digest


def digest_parts(digest: str) -> dict[str, str]:
    words = digest.split("-")
    return dict(
        zip(PARTS, words if len(words) == len(PARTS) else [digest] * len(PARTS), strict=True)
    )


def with_digest(code: tuple[str, ...], digest: str) -> tuple[str, ...]:
    """The `code` of a run that goes on. One that recorded none must not pass for a new run."""
    return code if code[-1:] == (digest,) else (*(code or [UNRECORDED]), digest)


@contextmanager
def surveying_once() -> Iterator[None]:
    """Within it, each environment is read once, and what was read is kept for the workers."""
    token = _this_plan.set({})
    try:
        yield
    finally:
        _this_plan.reset(token)


def planned_survey(envs: Sequence[EnvSource], rules: Rules, digest: str) -> Survey:
    """What a planned run's digest stands for."""
    survey = _planned.get((_key_of(envs, rules), digest)) or _survey(envs, rules)
    if survey.digest != digest:
        raise InputError(f"{envs[0].id} has changed since its runs were planned. Start again.")
    return survey


def reload_if_edited(*names: Any) -> None:
    """Import each `module:name` afresh if this process holds an older copy of it or its imports."""
    for name in names:
        if isinstance(name, str):
            _reload_if_edited(name.rpartition(":")[0].strip())


def _reload_if_edited(root: str) -> None:
    if root not in _first_seen or root not in sys.modules:
        return
    modules, _ = _follow([root], homes=[root])
    if not _outdated(modules):
        return
    for name, module in modules.items():
        if not module.is_compiled and not name.startswith("qvkeras"):
            sys.modules.pop(name, None)
            if module.file:  # bytecode misses an edit of equal length within one second
                with suppress(OSError):
                    Path(importlib.util.cache_from_source(str(module.file))).unlink()
    # Planning imports it next, and names any fault. This import only keeps Gymnasium quiet.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        importlib.import_module(root)


def describe_registration(envs: Sequence[EnvSource], description: Description) -> str:
    return "".join(_registration(env, description) for env in envs)


def _registration(env: EnvSource, description: Description) -> str:
    if env.folder and env.folder not in sys.path:
        sys.path.append(env.folder)
    if not env.from_function:
        EnvSource.of(env.id)  # registers it
    description.modules.update(env.modules)
    made_of: list[Any] = [env.factory]
    if not env.is_called and (spec := gym.registry.get(env.label)):
        entry_point: Any = spec.entry_point
        if isinstance(entry_point, str):
            module, _, name = entry_point.partition(":")
            description.modules.add(module)
            if module == "__main__":
                entry_point = getattr(sys.modules[module], name, None)
        made_of += [entry_point, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers]
    return hashlib.sha256(description.of(made_of).encode()).hexdigest()


def places_of(env: EnvSource, modules: Iterable[Module]) -> list[Path]:
    """Where a relative path may start."""
    beside = [module.file.parent for module in modules if module.file]
    return list(dict.fromkeys([Path(), Path(env.folder or ""), *beside]))


def _key_of(envs: Sequence[EnvSource], rules: Rules) -> str:
    return repr([*(env.model_dump_json(exclude={"uses_global_random"}) for env in envs), *rules])


def _homes_of(env: EnvSource) -> set[str]:
    entry_point = getattr(gym.registry.get(env.label), "entry_point", env.factory)
    home = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return {env.id.rpartition(":")[0], module_named_by(home or "")}


def _survey(envs: Sequence[EnvSource], rules: Rules) -> Survey:
    importlib.invalidate_caches()
    description = Description()
    registration = describe_registration(envs, description)
    description.of([env.all_args for env in envs])
    described = "".join(description.of(rule) for rule in rules.values())
    homes = {home for env in envs for home in _homes_of(env)}
    homes |= {rule.module for rule in rules.values()}
    roots = {"gymnasium", *homes, *description.modules}
    if any(root.startswith("gymnasium.envs.box2d") for root in roots):
        roots.add("Box2D")
    modules, packages = _follow(roots, homes)
    if any(map(imports_by_name, modules.values())):  # then an argument may name a module
        modules, packages = _follow(roots, homes, map(module_named_by, description.texts))
    # A script also names the files of its experiment. Its environment's texts are described.
    own = [m for name, m in sorted(modules.items()) if _top(name) not in (*packages, "__main__")]
    env = envs[0]
    places = places_of(env, own)
    literal = [path for m in own for path in files_among(inputs_of(m), places_of(env, [m]))]
    files = named_files([*description.texts, *literal], places)
    found = modules, registration, files, packages, learning_digest(), _outdated(modules)
    return Survey(*found, described, cloudpickle.dumps(dict(rules)))


def _follow(
    roots: Iterable[str], homes: Iterable[str], maybe: Iterable[str] = ()
) -> tuple[dict[str, Module], dict[str, str]]:
    """The user's modules that `roots` reach, and the releases of the packages that those import.

    The environment's `homes` are read even if installed, since people patch them in place. Of the
    texts in `maybe`, only those count that name a module of the user's.
    """
    release, waiting = cache(release_of), list(roots)
    read_anyway = {*map(_top, homes)} - _KNOWN_BY_VERSION
    waiting += [
        name for name in set(maybe) if _top(name).isidentifier() and not release(_top(name))
    ]
    modules: dict[str, Module] = {}
    packages: dict[str, str] = {}
    seen = {""}
    while waiting:
        name = waiting.pop()
        top = _top(name)
        if name in seen or not _has_effect(name):
            continue
        seen.add(name)
        if top not in ("qvkeras", "__main__") and (version := release(top)):
            packages[top] = version
            if top not in read_anyway:
                continue
        if module := _script() if name == "__main__" else locate(name):
            modules[name] = module.read()
            waiting += [name.rpartition(".")[0], *imports_of(modules[name])]
    return modules, packages


def _has_effect(name: str) -> bool:
    top = _top(name)
    if top == "qvkeras":
        return name.startswith(_OUR_TASKS)
    return top == "__main__" or top not in _WITHOUT_EFFECT


def _script() -> Module | None:
    file = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    return Module("__main__", file.absolute()) if file.is_file() else None


def _outdated(modules: dict[str, Module]) -> dict[str, bytes]:
    outdated = {}
    for name, module in modules.items():
        if name in sys.modules:
            spec = getattr(sys.modules[name], "__spec__", None)  # a reload makes a new one
            if name not in _first_seen or _first_seen[name][0] is not spec:
                _first_seen[name] = spec, module.source
            if _first_seen[name][1] != module.source:
                outdated[name] = _first_seen[name][1]
    return outdated


def _top(name: str) -> str:
    return name.partition(".")[0]
