"""A run's folder: what is in it, and reading it back. Never imports TensorFlow."""

import csv
import itertools
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from qvkeras.errors import InputError
from qvkeras.files import atomic_write, make_folder, write_json
from qvkeras.networks.weights import Weights, flatten_weights, unflatten_weights
from qvkeras.runs.config import FORMAT_VERSION, RunConfig
from qvkeras.spec.documents import read_document
from qvkeras.spec.model import validate
from qvkeras.spec.registry import PathLike

DEFAULT_PARENT = Path("runs")
MAX_CONFIG_BYTES = 16 * 1024 * 1024


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.config_file = self.path / "config.json"
        self.summary_file = self.path / "summary.json"
        self.episodes_file = self.path / "episodes.csv"
        self.evaluations_file = self.path / "evaluations.csv"
        self.logs = (self.episodes_file, self.evaluations_file)
        self.checkpoint_file = self.path / "checkpoint.npz"
        self.curve_file = self.path / "curve.png"
        self._origin_file = self.path / ".origin.json"
        self._lock_file = self.path / ".lock"

    @classmethod
    def new(cls, config: RunConfig, path: PathLike | None = None) -> "RunFolder":
        """Make the folder `path`, or the next free one under `runs/`."""
        if path is not None:
            make_folder(Path(path))
            return cls(path)
        suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        paths = (DEFAULT_PARENT / f"{config.label}-seed{config.seed}{end}" for end in suffixes)
        return cls(next(filter(make_folder, paths)))

    def check_unused(self) -> None:
        # What a run that was killed before its config was written may leave behind.
        debris = (".lock", ".origin.json", "..origin.json.partial", ".config.json.partial")
        if self.path.is_dir() and any(entry.name not in debris for entry in self.path.iterdir()):
            mend = (
                f", or go on with: qvkeras resume {self.path}" if self.config_file.exists() else ""
            )
            raise InputError(f"{self.path} is not empty. Choose another folder{mend}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system drops the lock when a process dies."""
        lock = filelock.FileLock(self._lock_file, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another process is writing {self.path}. Wait, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    def read_config(self) -> RunConfig:
        if not self.config_file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no config.json.")
        document = read_document(self.config_file, max_bytes=MAX_CONFIG_BYTES)
        check_format_version(document, self.config_file, FORMAT_VERSION)
        return validate(RunConfig, document, str(self.config_file))

    def write_config(self, config: RunConfig) -> None:
        write_json(self.config_file, config.model_dump(mode="json"))

    def read_summary(self) -> dict[str, Any] | None:
        """None until the run has ended."""
        return json.loads(self.summary_file.read_bytes()) if self.summary_file.exists() else None

    def remember_export(self, model_folder: Path) -> None:
        origin = {"run": str(self.path.resolve()), "export": str(model_folder.absolute())}
        write_json(self._origin_file, origin)

    def remembered_export(self) -> Path | None:
        """Where the run was to export to, unless it has since been moved or copied."""
        origin = read_document(self._origin_file) if self._origin_file.exists() else {}
        return Path(origin["export"]) if origin.get("run") == str(self.path.resolve()) else None

    def weights_file(self, which: str) -> Path:
        """`which` is best or last."""
        return self.path / f"{which}.weights.npz"

    def write_weights(self, which: str, weights: Weights) -> None:
        with atomic_write(self.weights_file(which)) as file:
            np.savez(file, allow_pickle=False, **flatten_weights(weights))

    def read_weights(self, which: str) -> Weights:
        path = self.weights_file(which)
        if not path.exists() and self.summary_file.exists():
            raise InputError(f"{self.path} has ended, and kept no {which} weights.")
        if not path.exists():
            raise InputError(
                f"{self.path} has no {which} weights yet. Run: qvkeras resume {self.path}"
            )
        with open_archive(path) as archive:
            return unflatten_weights(dict(archive))


def check_format_version(document: dict[str, Any], source: Path, known: int) -> None:
    if (version := document.get("format_version")) != known:
        raise InputError(
            f"{source} has format_version {version}, and this qvkeras reads {known}. "
            "If a newer release wrote it, upgrade."
        )


@contextmanager
def open_archive(path: Path) -> Iterator[Any]:
    """An `.npz` file, whose damage is reported as such."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except (zipfile.BadZipFile, EOFError, KeyError) as error:
        raise InputError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def read_columns(path: Path) -> dict[str, np.ndarray]:
    """A log's columns as floats, NaN where a cell is empty."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    whole = [[cell or "nan" for cell in row] for row in rows if len(row) == len(header)]
    return dict(zip(header, np.array(whole, float).reshape(-1, len(header)).T, strict=True))
