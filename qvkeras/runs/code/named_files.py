"""The files that an environment's arguments or code name, and their fingerprints."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# Beyond these, a file is known by its size and time: an edit still shows, but so does a copy.
MAX_BYTES_READ, MAX_FILES_READ = 256 * 2**20, 10_000
# What qvkeras writes into a folder is no input, even where the argument is `.`.
_OUR_FOLDERS = (
    {"manifest.json", ".lock"},
    {"manifest.json", "runs"},
    {"config.json", "episodes.csv"},
    {"files.json", "report.html"},
    {"assets.extra"},
)


class NamedFile(NamedTuple):
    name: str  # the same wherever the files lie
    path: Path  # absolute, or from one of the places
    by_content: bool
    fingerprint: str


def named_files(texts: Iterable[str], places: Sequence[Path]) -> list[NamedFile]:
    """A relative path is looked for in each of `places`."""
    found: dict[Path, NamedFile] = {}
    size = 0
    for text in dict.fromkeys(texts):
        for place, root in _paths_meant(text, places):
            for path in _files_in(place / root):
                if path.absolute() in found:
                    continue
                length = path.stat().st_size
                by_content = size + length <= MAX_BYTES_READ and len(found) < MAX_FILES_READ
                if by_content:
                    size += length
                inner = path.relative_to(place / root)
                name, mark = Path(root.name, inner).as_posix(), fingerprint(path, by_content)
                found[path.absolute()] = NamedFile(name, root / inner, by_content, mark)
    return list(found.values())


def files_among(texts: Sequence[str], places: Sequence[Path]) -> list[str]:
    """Those that are a file's path, alone or after another, as in `"maps" / "hard.json"`."""
    is_file, is_folder = os.path.isfile, os.path.isdir  # pathlib's raise for a long name
    words = [text for text in dict.fromkeys(texts) if re.search(r"\w", text)]
    folders = [""]
    for word in words:
        if any(is_folder(place / word) and not _is_ours(place / word) for place in places):
            folders.append(word)
    paths = (str(Path(folder, word)) for folder in folders for word in words)
    return [path for path in paths if any(is_file(place / path) for place in places)]


def fingerprint(path: Path, by_content: bool) -> str:
    try:
        if not by_content:
            return f"{path.stat().st_size} {modified_at(path)}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def modified_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


def _paths_meant(text: str, places: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    if len(text) > 4096 or not re.search(r"[\w.]", text) or not text.isprintable():
        return  # such as a separator, "/"
    text = re.sub(r"^(file://|sqlite:///)", "", text)
    text = os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises for an unknown user)
    for place in places:
        if os.path.exists(place / text):  # noqa: PTH110 (pathlib's raises for a long name)
            yield place, Path(text)
        elif re.search(r"[*?]", text) and re.search(r"\w", text):
            matches = glob.glob(text, root_dir=place, recursive=True)  # noqa: PTH207
            yield from ((place, Path(match)) for match in sorted(matches))


def _is_ours(folder: Path) -> bool:
    return any(all(os.path.lexists(folder / name) for name in marks) for marks in _OUR_FOLDERS)


def _files_in(root: Path) -> Iterator[Path]:
    if root.is_file():  # and so neither a device nor a pipe
        yield root
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or (Path(folder) != root and _is_ours(real)) or "pyvenv.cfg" in files:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(files)))
