"""How rows and groups are named."""

import json
from collections.abc import Mapping
from typing import Any

from qvkeras.runs.config import RunConfig


def describe_values(values: Mapping[str, Any]) -> str:
    """Settings as a label."""
    return ", ".join(f"{key}={_shown(value)}" for key, value in values.items())


def env_title(config: RunConfig) -> str:
    args = config.env.args
    return config.env.label + (f" ({describe_values(args)})" if args else "")


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"({describe_values(value)})"
    return value if isinstance(value, str) else json.dumps(value, default=str)
