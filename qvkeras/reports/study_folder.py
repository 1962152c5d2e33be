"""A study's folder: its manifest, and one run folder for each config and seed."""

import os
from pathlib import Path
from typing import Any

from qvkeras.errors import InputError
from qvkeras.files import atomic_write
from qvkeras.reports.manifest import Manifest
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.documents import read_document
from qvkeras.spec.model import validate
from qvkeras.spec.registry import PathLike

MAX_MANIFEST_BYTES = 16 * 1024 * 1024


class StudyFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest_file = self.path / "manifest.json"
        self.runs = self.path / "runs"
        self.report = self.path / "report"

    def check_usable(self) -> None:
        """Refuse a folder that holds something else than a study, or that cannot be written."""
        nearest = next(filter(os.path.lexists, (self.path, *self.path.absolute().parents)))
        if not nearest.is_dir():
            raise InputError(f"Cannot make the folder {self.path}: {nearest} is a file.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write in {nearest}. Choose another folder.")
        if self.manifest_file.exists():
            self.read_manifest()
        elif self.path.is_dir() and any(self.path.glob("[!.]*")):
            raise InputError(
                f"{self.path} is not empty, and holds no study. Choose another folder."
            )

    def read_manifest(self) -> Manifest:
        document = read_document(self.manifest_file, max_bytes=MAX_MANIFEST_BYTES)
        if (version := document.get("format_version")) not in (1, 2):
            raise InputError(
                f"{self.manifest_file} has format_version {version}, and this qvkeras reads 1 "
                "and 2. If a newer release wrote it, upgrade."
            )
        return validate(Manifest, document, str(self.manifest_file))

    def write_manifest(self, manifest: Manifest) -> None:
        write_file(self.manifest_file, manifest.model_dump_json(indent=2).encode())

    def run(self, cell: str, seed: int) -> RunFolder:
        run = RunFolder(self.runs / cell / f"seed{seed}")
        if run.checkpoint_file.exists():  # a study writes none
            raise InputError(
                f"{run.path} was resumed with another budget, so it no longer belongs to its "
                "study. Move it elsewhere, and run the study again."
            )
        return run


def write_file(path: Path, content: bytes) -> None:
    """Unlike the system's error for a full disk, this one names the file."""
    try:
        with atomic_write(path) as file:
            file.write(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def read_summary(run: RunFolder) -> dict[str, Any] | None:
    try:
        return run.read_summary()
    except ValueError as error:
        raise InputError(
            f"{run.summary_file} is damaged: {error}. Delete its folder to train that run again."
        ) from error
