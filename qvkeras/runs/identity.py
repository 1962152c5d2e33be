"""What decides a run's results, so that equal requests share runs and unequal ones never do."""

import hashlib
import json
from typing import Any

from qvkeras.runs.config import RunConfig

_WITHOUT_EFFECT: Any = {
    "seed": True,
    "versions": True,
    "agent": {"description", "settings"},  # the agent's settings are in the resolved ones
    **{name: {"folder"} for name in ("env", "eval_env", "test_env")},
    "init_from": {"path"},
    "settings": {"checkpoint_seconds", "env_timeout_seconds"},
}


def deciding_fields(config: RunConfig) -> dict[str, Any]:
    """All that decides the results, bar the seed."""
    return config.model_dump(mode="json", exclude=_WITHOUT_EFFECT)


def cell_name(config: RunConfig) -> str:
    """The folder that holds every seed of a config."""
    # Defaults are left out, so that a setting added by a later release orphans no runs.
    fields = config.model_dump(mode="json", exclude=_WITHOUT_EFFECT, exclude_defaults=True)
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    return f"{config.label[:50]}-{digest.hexdigest()[:12]}"
