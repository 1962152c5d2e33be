"""What decides a run's results, so that equal requests share runs and unequal ones never do."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from qvkeras.envs.source import EnvSource
from qvkeras.runs.config import RunConfig

_WITHOUT_EFFECT: Any = {
    "seed": True,
    "versions": True,
    "agent": {"description", "settings"},  # the agent's settings are in the resolved ones
    "env": {"folder"},
    "settings": {"checkpoint_seconds"},
}


def deciding_fields(config: RunConfig) -> dict[str, Any]:
    """All that decides the results, bar the seed."""
    return config.model_dump(mode="json", exclude=_WITHOUT_EFFECT)


def cell_name(config: RunConfig) -> str:
    """The folder that holds every seed of a config."""
    # Defaults are left out, so that a setting added by a later release orphans no runs.
    fields = config.model_dump(mode="json", exclude=_WITHOUT_EFFECT, exclude_defaults=True)
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    if module := module_file(config.env):
        digest.update(module.read_bytes())
    return f"{config.label[:50]}-{digest.hexdigest()[:12]}"


def module_file(env: EnvSource) -> Path | None:
    """The file of a `module:Id`, once planning has imported it, if it is the user's own."""
    name = env.id.rpartition(":")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is None or env.folder is None:
        return None
    path = Path(file).absolute()
    is_own = path.is_relative_to(Path(env.folder, *name.split(".")[:-1])) and (
        "site-packages" not in path.parts
    )
    return path if is_own else None
