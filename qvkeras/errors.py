"""The errors that qvkeras raises on purpose. Each message names the cause and the mend."""

import difflib
import importlib
import re
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

_RELAYS = re.compile(r"/(gymnasium/(wrappers/|core)|qvkeras/(envs|training)/)")


class InputError(ValueError):
    """The request cannot work as given. The command line exits with 2."""


class RunFailed(RuntimeError):
    """The request was sound, but the work could not finish. The command line exits with 1."""


class Diverged(RunFailed):
    """The weights or values are no longer finite, so the present state is worth nothing."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, after its checkpoint was written."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def describe_exception(error: BaseException) -> str:
    """An error in an environment, with the place in its own code that a traceback would show."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not _RELAYS.search(Path(frame.filename).as_posix())]
    if not own:  # it came of what the environment returned
        return (
            f"{error!r} (reset must return observation and info; step must return observation, "
            "reward, terminated, truncated and info)"
        )
    return f"{error!r} ({Path(own[-1].filename).name}, line {own[-1].lineno})"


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
