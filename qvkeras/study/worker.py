"""Training one run in a worker process. A config goes in, and the run's files come out."""

import json
import tempfile
from functools import cache
from typing import TYPE_CHECKING

from qvkeras.errors import InputError, RunFailed
from qvkeras.runs.config import FORMAT_VERSION, RunConfig, library_versions
from qvkeras.runs.folder import RunFolder
from qvkeras.study.folder import CRASHED
from qvkeras.xla.process import start_tensorflow

if TYPE_CHECKING:
    from qvkeras.training.engines import EngineCache

Files = dict[str, bytes]

_versions = cache(library_versions)


def train_run(config_json: str) -> Files:
    """Raises `InputError` if the config cannot be built. Any other fault is in the summary."""
    config = RunConfig.model_validate_json(config_json).model_copy(update={"versions": _versions()})
    with tempfile.TemporaryDirectory() as scratch:
        try:
            engine = _engines().engine_for(config)
        except InputError as error:
            raise InputError(f"{config.agent.name} on {config.env.id}: {error}") from error
        from qvkeras.training.recorder import Recorder

        folder = RunFolder(scratch)
        folder.write_config(config)
        try:
            Recorder(engine, folder).run()
        except Exception as error:  # the environment is the user's code
            # A divergence would only repeat itself, and the summary already tells of it.
            if not isinstance(error, RunFailed) or error.__cause__ is not None:
                return crash_files(config, error)
        return {path.name: path.read_bytes() for path in folder.path.iterdir()}


def crash_files(config: RunConfig, cause: BaseException | str) -> Files:
    """The folder of a run that ended without results."""
    if not isinstance(cause, str | RunFailed):
        cause = f"{type(cause).__name__}: {cause}"
    summary = {
        "format_version": FORMAT_VERSION,
        "status": CRASHED,
        "error": str(cause),
        "agent": config.agent.name,
        "env": config.env.id,
        "seed": config.seed,
        "best": None,
    }
    return {
        "config.json": config.model_dump_json(indent=2).encode(),
        "summary.json": json.dumps(summary).encode(),
    }


@cache
def _engines() -> "EngineCache":
    start_tensorflow(one_thread=True)
    from qvkeras.training.engines import EngineCache

    return EngineCache()
