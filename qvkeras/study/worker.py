"""Training one run in a worker process. A config goes in, and the run's files come out."""

import json
import tempfile
from functools import cache
from typing import TYPE_CHECKING

from qvkeras.errors import InputError, RunFailed
from qvkeras.exports.starting import starting_weights
from qvkeras.runs.code import Survey
from qvkeras.runs.config import FORMAT_VERSION, RunConfig, library_versions
from qvkeras.runs.folder import RunFolder
from qvkeras.study.folder import CRASHED
from qvkeras.study.shipping import FileWatch, adopt
from qvkeras.xla.process import start_tensorflow

if TYPE_CHECKING:
    from qvkeras.training.engines import EngineCache

Files = dict[str, bytes]

_versions = cache(library_versions)


def train_run(config_json: str, survey: Survey) -> Files:
    """Raises `InputError` if the config cannot be built. Any other fault is in the summary."""
    config = RunConfig.model_validate_json(config_json).model_copy(update={"versions": _versions()})
    _engines()  # TensorFlow starts on our terms, even if the environment imports it
    adopt(survey, config.sources)
    watch = FileWatch(survey, config.env)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            first = starting_weights(config)
            engine = _engines().engine_for(config)
        except InputError as error:
            raise InputError(f"{config.agent.name} on {config.env.id}: {error}") from error
        from qvkeras.training.recorder import Recorder

        folder, failure = RunFolder(scratch), None
        folder.write_config(config)
        try:
            Recorder(engine, folder, start=first).run()
        except BaseException as error:  # the environment is the user's code, and may call exit
            failure = error
        watch.check()
        files = {path.name: path.read_bytes() for path in folder.path.iterdir() if path.is_file()}
        return files if failure is None else _failed(files, config, failure)


def _failed(files: Files, config: RunConfig, error: BaseException) -> Files:
    """Whatever the run left is kept, its best weights above all."""
    if "summary.json" not in files:
        return files | crash_files(config, error)
    summary = json.loads(files["summary.json"])
    # A divergence would only repeat itself. An environment's fault may have passed by next time.
    summary["retry"] = not isinstance(error, RunFailed) or error.__cause__ is not None
    if not summary.get("error"):
        summary |= {"status": "failed", "error": _described(error)}
    return files | {"summary.json": json.dumps(summary).encode()}


def _described(cause: BaseException | str) -> str:
    return str(cause) if isinstance(cause, str | RunFailed) else f"{type(cause).__name__}: {cause}"


def crash_files(config: RunConfig, cause: BaseException | str) -> Files:
    """The folder of a run that ended without results."""
    summary = {
        "format_version": FORMAT_VERSION,
        "status": CRASHED,
        "error": _described(cause),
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
