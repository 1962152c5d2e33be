"""The models that a server offers, kept in step with the folders that they come from."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from qvkeras.errors import InputError
from qvkeras.exports.agreement import probes
from qvkeras.exports.card import CARD_FILE, Card
from qvkeras.exports.policy import Policy, Stored
from qvkeras.exports.versions import version_number, versions_in
from qvkeras.runs.folder import RunFolder

log = logging.getLogger(__name__)

Stamp = tuple[tuple[str, int, int], ...]  # each file's name, size and time of change


class Model(NamedTuple):
    """What requests see of one model. It is replaced whole, so they need no lock."""

    policies: Mapping[int, Policy]  # by version, the highest first
    broken: tuple[int, ...]


class _Attempt(NamedTuple):
    stamp: Stamp
    policy: Policy | None


class Catalog:
    """`folder` is one export, one model's folder of versions, or a folder of such models."""

    def __init__(
        self,
        folder: Path,
        name: str | None,
        keep: int,
        before_loading: Callable[[Card], None] = lambda _: None,
    ) -> None:
        self._folder, self._keep, self._before_loading = folder, keep, before_loading
        self._is_one_export = (folder / CARD_FILE).exists()
        self._name = self._name_of_single_model(name)
        self._attempts: dict[str, dict[int, _Attempt]] = {}
        self.models: Mapping[str, Model] = {}

    def refresh(self) -> None:
        """Load what is new or changed. A version serves only once it has answered a request."""
        for name, versions in self._on_disk().items():
            known = self._attempts.get(name, {})
            attempts: dict[int, _Attempt] = {}
            policies: dict[int, Policy] = {}
            for number in sorted(versions, reverse=True):
                if len(policies) == self._keep:
                    break
                attempts[number] = self._attempt(name, number, versions[number], known.get(number))
                if policy := attempts[number].policy:
                    policies[number] = policy
            broken = tuple(number for number in attempts if number not in policies)
            self._attempts[name] = attempts
            if not policies and name in self.models:  # nothing on disk works, so keep what does
                policies = dict(self.models[name].policies)
            if policies:
                self.models = {**self.models, name: Model(policies, broken)}

    def _attempt(self, name: str, number: int, path: Path, last: _Attempt | None) -> _Attempt:
        stamp = _stamp(path)
        if last and last.stamp == stamp:
            return last
        try:
            stored = Stored.export_at(path)
            self._before_loading(stored.card)
            policy = stored.load()
            for count in (1, 2):  # each has its own graph, which no request should wait for
                policy.answer(probes(stored.card.spaces, {}, count))
        except Exception as error:  # whatever is wrong with one version, the others go on
            log.warning("Not loading %s version %d: %s", name, number, error)
            return _Attempt(stamp, last.policy if last else None)
        log.info("Loaded %s version %d", name, number)
        return _Attempt(stamp, policy)

    def _on_disk(self) -> dict[str, dict[int, Path]]:
        if self._name is None:
            return {child.name: _versions(child) for child in _model_folders(self._folder)}
        if self._is_one_export:
            number = version_number(self._folder.resolve().name)
            return {self._name: {1 if number is None else number: self._folder}}
        return {self._name: _versions(self._folder)}

    def _name_of_single_model(self, name: str | None) -> str | None:
        folder, resolved = self._folder, self._folder.resolve()
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name one that holds exported models.")
        if RunFolder(folder).config_file.exists():
            raise InputError(f"{folder} is a run folder. First run: qvkeras export {folder}")
        holds_exports = any((path / CARD_FILE).exists() for path in _versions(folder).values())
        if not (self._is_one_export or holds_exports):
            if not _model_folders(folder) and not _versions(folder):
                raise InputError(f"{folder} holds no exported model. Make one with `qvkeras run`.")
            if _model_folders(folder):
                if name is not None:
                    raise InputError(f"A name is for one model, and {folder} is a folder of them.")
                return None
        if name is None:
            is_version = self._is_one_export and version_number(resolved.name) is not None
            name = resolved.parent.name if is_version else resolved.name
        if not _fits_a_url(name):
            raise InputError(f"{name!r} cannot name a model in a URL. Choose another with --name.")
        return name


def _fits_a_url(name: str) -> bool:
    return bool(name.strip(". ")) and name.isprintable() and not {"/", ":"} & set(name)


def _model_folders(parent: Path) -> list[Path]:
    visible = (child for child in sorted(parent.glob("*")) if not child.name.startswith("."))
    return [child for child in visible if _fits_a_url(child.name) and _versions(child)]


def _versions(folder: Path) -> dict[int, Path]:
    try:
        return versions_in(folder)
    except OSError:  # unreadable, or removed just now
        return {}


def _stamp(folder: Path) -> Stamp:
    try:
        files = {str(path): path.stat() for path in folder.rglob("*")}
    except OSError:  # it is being changed, so the next look will differ
        return ()
    return tuple(sorted((name, file.st_size, file.st_ctime_ns) for name, file in files.items()))
