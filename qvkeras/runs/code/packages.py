"""Which release of an installed package a top-level module belongs to."""

import hashlib
from importlib import metadata
from pathlib import Path

from qvkeras.runs.code.modules import Module, locate

_SITES = ("site-packages", "dist-packages")


def release_of(name: str) -> str | None:
    """None for the user's own code, to which an editable install belongs."""
    module = locate(name)
    if module is None:
        return None
    owners = _owners(module)
    return " ".join(sorted(_release(owner, name) for owner in owners)) or None


def _owners(module: Module) -> list[metadata.Distribution]:
    site = (module.folders[0] if module.folders else module.file or Path()).parent
    records = list(site.glob("*.dist-info"))
    if site.name in _SITES:  # elsewhere, an egg-info is what building left in a source tree
        records += site.glob("*.egg-info")
    named = [path for path in records if path.name.lower().startswith(f"{module.name.lower()}-")]
    if named:
        return [metadata.Distribution.at(path) for path in named]
    return [one for one in map(metadata.Distribution.at, records) if _holds(one, module.name)]


def _holds(distribution: metadata.Distribution, name: str) -> bool:
    record = "\n" + (distribution.read_text("RECORD") or "")
    listed = (distribution.read_text("top_level.txt") or "").split()
    return name in listed or f"\n{name}/" in record or f"\n{name}." in record


def _release(distribution: metadata.Distribution, name: str) -> str:
    if not distribution.read_text("direct_url.json"):
        return distribution.version
    # Installed from a folder or a repository, where code changes under one version.
    lines = (distribution.read_text("RECORD") or "").splitlines()
    own = [x for x in lines if x.startswith((f"{name}/", f"{name}.")) and "__pycache__" not in x]
    return f"{distribution.version}+{hashlib.sha256(str(sorted(own)).encode()).hexdigest()[:8]}"
