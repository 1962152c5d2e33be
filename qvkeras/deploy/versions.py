"""A model's folder of numbered versions, as TF Serving expects it."""

import errno
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path


def versions_in(folder: Path) -> dict[int, Path]:
    entries = folder.iterdir() if folder.is_dir() else ()
    return {int(e.name): e for e in entries if e.name.isascii() and e.name.isdigit()}


def publish(folder: Path, write: Callable[[Path], None]) -> Path:
    """Let `write` fill a hidden folder, then give it the next free number, all at once."""
    staging = folder / f".partial-{uuid.uuid4().hex}"
    staging.mkdir(parents=True)
    try:
        write(staging)
        while True:
            try:
                return staging.rename(folder / str(max(versions_in(folder), default=0) + 1))
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # another export was first
                    raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
