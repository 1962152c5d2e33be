"""The errors that qvkeras raises on purpose. Each message names the cause and the mend."""

import difflib
import importlib
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType


class InputError(ValueError):
    """The request cannot work as given. The command line exits with 2."""


class RunFailed(RuntimeError):
    """The request was sound, but the work could not finish. The command line exits with 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after its checkpoint was written."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def describe_exception(error: BaseException) -> str:
    """An error in the user's own code, with the place that a traceback would end at."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} ({Path(frame.filename).name}, line {frame.lineno})"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else lists them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(word.casefold()[:100], by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(sorted(by_folded.values()))}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}. In the qvkeras checkout, run: pip install ".[{extra}]"'
        ) from error
