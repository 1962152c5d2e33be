"""The folder in which XLA keeps compiled programs, so that a repeated command compiles nothing."""

import hashlib
import os
import platform
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import platformdirs

from qvkeras.cpu import instruction_sets

VARIABLE = "QVKERAS_CACHE"  # another folder, or empty for none
MOST_BYTES = 300_000_000
TRIAL_BYTES = 4_000_000  # several programs' worth


def cache_folder() -> Path | None:
    """None where it cannot be written, since XLA would then refuse to compile at all."""
    root = os.environ.get(VARIABLE, platformdirs.user_cache_dir("qvkeras"))
    if not root or set(root) & set('"\\'.replace(os.sep, "")):  # a flag cannot hold those
        return None
    try:
        programs = Path(root).expanduser().absolute() / "programs"
        folder = programs / _machine_key()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _prune(programs)
        with tempfile.TemporaryFile(dir=folder) as trial:  # free space says nothing of a quota
            trial.write(bytes(TRIAL_BYTES))
            trial.flush()
        return folder if shutil.disk_usage(folder).free > MOST_BYTES else None
    except OSError:
        return None


def _machine_key() -> str:
    """Machine code suits one kind of CPU, and a home folder may be shared by many."""
    versions = [found.version for found in metadata.distributions(name="tensorflow")]
    facts = [sorted(instruction_sets()) or platform.node(), versions, os.environ.get("XLA_FLAGS")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _prune(programs: Path) -> None:
    """Keep the newest. An empty file is what a power cut leaves."""
    files = {path: path.stat() for path in programs.glob("*/*.pb")}
    total = 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        total += files[path].st_size
        if total > MOST_BYTES or not files[path].st_size:
            path.unlink(missing_ok=True)
