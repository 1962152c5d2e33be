"""A digest of how this qvkeras learns: its source, less comments and docstrings."""

import hashlib
import re
from functools import cache
from pathlib import Path

_PACKAGES = ("agent", "envs", "experience", "networks", "rules", "spec", "training", "xla")
# A tenth of the cost of `ast`, and the same under every Python. Group 1 is a string to keep.
_PROSE = re.compile(
    r'''^[ ]*"""(?:[^"]|"(?!""))*"""$'''
    r"""|("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    r"|[ ]*#.*",
    re.MULTILINE,
)


@cache  # a process goes on learning with the code that it has loaded
def learning_digest(root: Path = Path(__file__).parents[2]) -> str:
    digest = hashlib.sha256()
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("[!.]*.py"), key=Path.as_posix):
            code = _PROSE.sub(r"\1", path.read_text("utf-8"))
            lines = filter(None, code.splitlines())
            digest.update("\n".join([path.name, *lines, ""]).encode())
    return digest.hexdigest()
