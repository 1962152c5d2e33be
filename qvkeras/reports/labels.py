"""How rows and groups are named."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qvkeras.envs.source import EnvSource
from qvkeras.privacy import private_keys


def describe_values(values: Mapping[str, Any]) -> str:
    """Settings as a label."""
    return ", ".join(f"{key}={_shown(value)}" for key, value in values.items())


def env_titles(envs: Sequence[EnvSource]) -> list[str]:
    """Titles fit to be shared. Private values that tell environments apart get numbers."""
    values: dict[tuple[str, str], list[Any]] = {}
    for env in envs:
        for key, value in env.all_args.items():
            known = values.setdefault((env.label, key), [])
            if value not in known:
                known.append(value)
    titles = []
    for env in envs:
        args = env.all_args
        for key in private_keys(args):
            known = values[env.label, key]
            args[key] = f"hidden {known.index(args[key]) + 1}" if len(known) > 1 else "hidden"
        label = " + ".join([env.label, *(wrapper.label for wrapper in env.wrappers)])
        titles.append(f"{label} ({describe_values(args)})" if args else label)
    return titles


def env_title(env: EnvSource) -> str:
    return env_titles([env])[0]


def numbered(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that repeats an earlier one."""
    distinct: dict[str, None] = {}
    for name in names:
        choices = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        distinct[next(choice for choice in choices if choice not in distinct)] = None
    return list(distinct)


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"({describe_values(value)})"
    return value if isinstance(value, str) else json.dumps(value, default=str)
