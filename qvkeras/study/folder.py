"""A study's folder: its manifest, and one run folder for each config and seed."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from qvkeras.errors import InputError
from qvkeras.files import atomic_write, write_json
from qvkeras.runs.folder import RunFolder, check_format_version
from qvkeras.spec.documents import read_document
from qvkeras.spec.model import Model, validate
from qvkeras.spec.registry import PathLike
from qvkeras.spec.settings import Unit
from qvkeras.study.spec import Figures, MetricName, Seed

FORMAT_VERSION = 1
DEFAULT_PARENT = Path("studies")
MAX_MANIFEST_BYTES = 16 * 1024 * 1024
# A run that ended for a reason outside its config, and is therefore tried again.
CRASHED = "crashed"


class Row(Model):
    """One agent, on one environment, at one point of the grid."""

    label: str
    cell: Annotated[str, Field(pattern=r"^[^./\\:]+$")]  # its folder under runs/
    actor: str  # the head whose loss is reported
    seeds: tuple[Seed, ...]
    published: Figures | None = None


class Group(Model):
    """Rows that share a table and figures, and are tested against each other."""

    title: str
    metrics: tuple[MetricName, ...] = Field(min_length=1)
    x_axis: Unit
    solved_at: float | None
    rows: tuple[Row, ...]


class Manifest(Model):
    format_version: Literal[1] = 1
    name: str
    description: str
    groups: tuple[Group, ...]


class StudyFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / "manifest.json"
        self.runs = self.path / "runs"
        self.report = self.path / "report"

    def check_usable(self) -> None:
        """Refuse a folder that holds something else than a study."""
        if self.manifest_file.exists():
            self.read_manifest()
        elif self.path.is_dir() and any(self.path.glob("[!.]*")):
            raise InputError(
                f"{self.path} is not empty, and holds no study. Choose another folder."
            )

    def read_manifest(self) -> Manifest:
        document = read_document(self.manifest_file, max_bytes=MAX_MANIFEST_BYTES)
        check_format_version(document, self.manifest_file, FORMAT_VERSION)
        return validate(Manifest, document, str(self.manifest_file))

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest_file, manifest.model_dump(mode="json"))

    def run(self, cell: str, seed: int) -> RunFolder:
        run = RunFolder(self.runs / cell / f"seed{seed}")
        if run.checkpoint_file.exists():  # a study writes none
            raise InputError(
                f"{run.path} was resumed with another budget, so it no longer belongs to its "
                "study. Move it elsewhere, and run the study again."
            )
        return run


def read_summary(run: RunFolder) -> dict[str, Any] | None:
    try:
        return run.read_summary()
    except ValueError as error:
        raise InputError(
            f"{run.summary_file} is damaged: {error}. Delete its folder to train that run again."
        ) from error


def needs_training(run: RunFolder) -> bool:
    summary = read_summary(run)
    return summary is None or summary["status"] == CRASHED


def publish(run: RunFolder, files: Mapping[str, bytes]) -> dict[str, Any]:
    """Make a run's folder appear whole, and return its summary. One writer at a time."""
    staging = RunFolder(run.path.with_name(f".{run.path.name}.partial"))
    shutil.rmtree(staging.path, ignore_errors=True)
    staging.path.mkdir(parents=True)
    for name, content in files.items():
        with atomic_write(staging.path / Path(name).name) as file:
            file.write(content)
    summary = json.loads(files[run.summary_file.name]) | {"run_dir": str(run.path.absolute())}
    write_json(staging.summary_file, summary)
    shutil.rmtree(run.path, ignore_errors=True)  # the note of an earlier crash
    staging.path.rename(run.path)
    return summary
