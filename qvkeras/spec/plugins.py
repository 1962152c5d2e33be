"""Importing the modules that register users' own targets.

Only the user's word or an installed package causes that, and never anything stored.
"""

import importlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from os import PathLike, fspath
from pathlib import Path

from qvkeras.errors import InputError, describe_exception

ENTRY_POINTS = "qvkeras.targets"


def load_plugins(plugins: Iterable[str | PathLike[str]] = ()) -> None:
    """The installed ones, and these: each a module's name or the path of a Python file."""
    if isinstance(plugins, str | PathLike):
        plugins = [plugins]
    for plugin in (*_installed(), *(fspath(each) for each in plugins)):
        path = Path(plugin).expanduser().absolute()
        is_file = path.suffix.lower() == ".py"
        if is_file and not path.is_file():
            raise InputError(f"There is no plug-in file at {plugin}.")
        if (folder := str(path.parent if is_file else Path.cwd())) not in sys.path:
            sys.path.append(folder)
        importlib.invalidate_caches()
        name = path.stem if is_file else plugin
        if is_file and not (name.isidentifier() and path.suffix == ".py"):
            raise InputError(f"Rename the plug-in {path.name} to letters, digits and _, then .py.")
        try:
            module = importlib.import_module(name)
        except InputError:
            raise
        except Exception as error:
            cause = error if isinstance(error, ImportError | SyntaxError) else None
            shown = cause or describe_exception(error)
            raise InputError(f"The plug-in {plugin} cannot be imported: {shown}") from error
        if is_file and not path.samefile(module.__file__ or "."):
            raise InputError(f"Another module is already named {name!r}. Rename {path.name}.")


@cache
def _installed() -> list[str]:
    return [entry.module for entry in metadata.entry_points(group=ENTRY_POINTS)]
