"""Writing files so that a crash never leaves half of one, under names that stay in their folder."""

import errno
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from qvkeras.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` only once it is complete. One writer at a time."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data, indent=2, allow_nan=False).encode() + b"\n")


def make_folder(path: Path) -> bool:
    """Returns whether the folder is new. Of two processes that make it at once, one is told so."""
    try:
        path.mkdir(parents=True)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.is_dir():
            return False
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of the request
            raise
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from error
    return True


def slug(text: str) -> str:
    """Any text as one harmless path component."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:60] or "unnamed"
