"""Filing a study's runs: where they go, which are missing, and adding one."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qvkeras.files import slug, write_json
from qvkeras.reports.study_folder import StudyFolder, read_summary, write_file
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.registry import PathLike

DEFAULT_PARENT = Path("studies")
# A run that left no summary of its own. Like one marked `retry`, it ended for a reason outside
# its config, and is therefore tried again.
CRASHED = "crashed"


def folder_for(name: str, out: PathLike | None) -> StudyFolder:
    folder = StudyFolder(out or DEFAULT_PARENT / slug(name))
    folder.check_usable()
    return folder


def needs_training(run: RunFolder) -> bool:
    summary = read_summary(run)
    return summary is None or summary["status"] == CRASHED or summary.get("retry", False)


def publish(run: RunFolder, files: Mapping[str, bytes]) -> dict[str, Any]:
    """Make a run's folder appear whole, and return its summary. One writer at a time."""
    summary = json.loads(files[run.summary_file.name]) | {"run_dir": str(run.path.absolute())}
    weights = run.weights_file("best")
    if weights.exists() and weights.name not in files:
        return summary  # an earlier attempt came further, and its model stays
    staging = RunFolder(run.path.with_name(f".{run.path.name}.partial"))
    shutil.rmtree(staging.path, ignore_errors=True)
    staging.path.mkdir(parents=True)
    for name, content in files.items():
        write_file(staging.path / Path(name).name, content)
    write_json(staging.summary_file, summary)
    shutil.rmtree(run.path, ignore_errors=True)  # an earlier attempt
    staging.path.rename(run.path)
    return summary
