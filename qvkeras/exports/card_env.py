"""The environment that a policy's card names, as far as a stranger's word for it can be taken."""

import json
import shlex
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qvkeras.envs.source import EnvSource
from qvkeras.errors import InputError
from qvkeras.exports.card import RUN, Card
from qvkeras.exports.versions import version_number
from qvkeras.privacy import private_keys


def env_of_card(card: Card, place: Path, given: Mapping[str, Any]) -> EnvSource:
    """`place` is where the policy lies, and `given` holds the user's own arguments."""
    source, withheld = card.env, list(card.withheld_env_args)
    module = source.id.rpartition(":")[0]
    if card.format != RUN and module and not source.from_function:
        withheld += private_keys(source.args)  # to a user's code, text may be a file or a function
        if not _may_import(module, place):
            words = ["--env", source.id]
            for key in dict.fromkeys([*source.args, *withheld]):
                value = "..." if key in withheld else json.dumps(source.args[key])
                words += ["--env-arg", f"{key}={value}"]
            raise InputError(
                f"The export names the module {module!r}, which is not an environment's module "
                "that is installed or lies in the working folder, outside the export. "
                f"To import it all the same, name it yourself: {shlex.join(words)}"
            )
    if missing := [key for key in withheld if key not in given]:
        words = [word for key in missing for word in ("--env-arg", f"{key}=...")]
        raise InputError(
            "An export leaves out the environment's arguments that could be private. "
            f"Give them again, as the run's config.json has them: {shlex.join(words)}"
        )
    return source.model_copy(update={"args": source.args | dict(given)})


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
