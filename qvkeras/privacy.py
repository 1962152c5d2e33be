"""Which of an environment's arguments may stand in what is made to be shared."""

import re
from collections.abc import Mapping
from typing import Any

_SECRET_KEY = re.compile(r"pass|pwd|secret|token|credential|auth|(^|[\W_]|api)(key|pin)s?$", re.I)


def private_keys(args: Mapping[str, Any]) -> list[str]:
    """Any text could be a password, a URL or a path, and so could a number with such a name."""
    return [key for key, value in args.items() if _is_private(key, value)]


def _is_private(key: str, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if isinstance(value, list | tuple):
        return any(_is_private(key, item) for item in value)
    # An object's keys are text too.
    return isinstance(value, str | Mapping) or bool(_SECRET_KEY.search(key))
