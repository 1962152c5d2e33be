"""A model's folder of numbered versions, as TF Serving expects it."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from qvkeras.files import make_folder


def version_number(name: str) -> int | None:
    """TF Serving counts versions in 64 bits."""
    return int(name) if name.isascii() and name.isdigit() and len(name) <= 18 else None


def versions_in(folder: Path) -> dict[int, Path]:
    entries = folder.iterdir() if folder.is_dir() else ()
    return {n: entry for entry in entries if (n := version_number(entry.name)) is not None}


def publish(folder: Path, write: Callable[[Path], None]) -> Path:
    """Let `write` fill a hidden folder, then give it the next free number, all at once."""
    staging = folder / f".partial-{uuid.uuid4().hex}"
    make_folder(folder)
    make_folder(staging)
    try:
        write(staging)
        for path in filter(Path.is_file, staging.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        number = 0
        while True:
            number = max([number, *versions_in(folder)]) + 1
            try:
                return staging.rename(folder / str(number))
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # another export was first
                    raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
