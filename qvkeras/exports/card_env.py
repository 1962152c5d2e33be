"""The environment that a policy's card names, as far as a stranger's word for it can be taken."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qvkeras.envs.source import EnvFactory, EnvSource
from qvkeras.envs.user_code import Wrapper, WrapperLike, wrappers_of
from qvkeras.errors import InputError, suggest
from qvkeras.exports.card import RUN, Card
from qvkeras.exports.versions import version_number
from qvkeras.privacy import private_keys
from qvkeras.spec.model import fold

# For each stage, the fields of a config that may hold its environment: the first that is set.
STAGES = {
    "test": ("test_env", "eval_env", "env"),
    "validation": ("eval_env", "env"),
    "training": ("env",),
}


def env_of_card(
    card: Card,
    place: Path,
    env: str | EnvFactory | None,
    args: Mapping[str, Any],
    wrappers: Sequence[WrapperLike] | None,
    stage: str,
) -> EnvSource:
    """`place` is where the policy lies. The rest is what the user has asked for."""
    if fold(stage) not in STAGES:
        raise InputError(f"There is no {stage!r} environment. {suggest(stage, STAGES)}")
    owner = next(name for name in STAGES[fold(stage)] if name in card.envs)
    source, withheld = card.envs[owner], list(card.withheld_of(owner))
    is_named_again = (source.is_called and env == source.id) or (
        source.from_function and callable(env)
    )
    if card.format != RUN:
        if source.modules or not source.is_registered:
            withheld += private_keys(
                source.args
            )  # to a user's code, text may be a file or a function
        _check_may_run(card, source, withheld, place, env, wrappers)
    around = source.wrappers if wrappers is None else wrappers_of(wrappers)
    if env is not None and not is_named_again:
        return EnvSource.of(env, args, around)
    if missing := [key for key in withheld if key not in args]:
        words = [word for key in missing for word in ("--env-arg", f"{key}=...")]
        raise InputError(
            "An export leaves out the environment's arguments that could be private. "
            f"Give them again, as the run's config.json has them: {shlex.join(words)}"
        )
    update = {"wrappers": around} | ({"factory": env} if callable(env) else {})
    return source.model_copy(update=update).varied(None, args)


def _check_may_run(
    card: Card,
    source: EnvSource,
    withheld: list[str],
    place: Path,
    env: str | EnvFactory | None,
    wrappers: Sequence[WrapperLike] | None,
) -> None:
    """Refuse to run code on a card's word, and say how the user can name it."""
    module, causes, words = source.id.rpartition(":")[0], [], []
    if env is None and not source.from_function:
        if source.is_called:
            causes.append(f"the class or function {source.id!r}")
        elif module and not _may_import(module, place):
            causes.append(
                f"the module {module!r}, which is not an environment's module that is installed "
                "or lies in the working folder, outside the export"
            )
        if causes:
            words += ["--env", source.id]
            for key in dict.fromkeys([*source.args, *withheld]):
                value = "..." if key in withheld else json.dumps(source.args[key])
                words += ["--env-arg", f"{key}={value}"]
    if wrappers is None and source.wrappers:
        causes.append("wrappers")
        for number, wrapper in enumerate(source.wrappers, 1):
            words += ["--wrapper", _spelled(wrapper, card.withheld_of(f"wrapper {number}"))]
    if causes:
        raise InputError(
            f"The export names {', and '.join(causes)}. Code that an export names is not run on "
            f"its word. If you trust it, name it yourself: {shlex.join(words)}"
        )


def _spelled(wrapper: Wrapper, withheld: Sequence[str]) -> str:
    values = {key: json.dumps(value) for key, value in wrapper.args.items()}
    values |= dict.fromkeys([*withheld, *private_keys(wrapper.args)], "...")
    pairs = ", ".join(f"{json.dumps(key)}: {value}" for key, value in values.items())
    return f"{wrapper.name}={{{pairs}}}" if values else wrapper.name


def _may_import(module: str, export: Path) -> bool:
    """Importing runs code: never a script, another library, or a file that came with the export."""
    if module in sys.modules:
        return True
    parts = module.split(".")
    if not all(part.isidentifier() and not part.startswith("__") for part in parts):
        return False
    if parts[0] in sys.stdlib_module_names or not (files := _files_run_by(parts)):
        return False
    export = export.resolve()
    if version_number(export.name) is not None:
        export = export.parent
    if any(file.parent.resolve().is_relative_to(export) for file in files):
        return False
    text = b"".join(file.read_bytes() for file in files)
    return b"gym" in text and b"register" in text


def _files_run_by(parts: list[str]) -> list[Path]:
    """The files of a module and its packages, found without running them. Empty if missing."""
    spec = find_spec(parts[0]) or PathFinder.find_spec(parts[0], [str(Path.cwd())])
    specs = [spec]
    for part in parts[1:]:
        folders = list(spec.submodule_search_locations or ()) if spec else []
        spec = PathFinder.find_spec(part, folders)
        specs.append(spec)
    if spec is None:
        return []
    return [Path(each.origin) for each in specs if each and each.has_location and each.origin]
