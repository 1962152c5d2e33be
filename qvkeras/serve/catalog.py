"""The models that a server offers, kept in step with the folders that they come from."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from qvkeras.envs.spaces import Spaces
from qvkeras.errors import InputError
from qvkeras.exports.agreement import probes
from qvkeras.exports.card import CARD_FILE, Card
from qvkeras.exports.policy import Policy, Stored
from qvkeras.exports.versions import version_number, versions_in
from qvkeras.runs.folder import RunFolder

log = logging.getLogger(__name__)

Stamp = tuple[tuple[str, int, int, int], ...]  # each file's name, size and times of change


class Model(NamedTuple):
    """What requests see of one model. It is replaced whole, so they need no lock."""

    policies: Mapping[int, Policy]  # by version, the highest first
    broken: tuple[int, ...]
    default: int  # the version that answers a request that names none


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
            if model := self._refreshed(name, versions):
                self.models = {**self.models, name: model}

    def _refreshed(self, name: str, versions: dict[int, Path]) -> Model | None:
        """The default is the highest version that the present default's clients can use."""
        old, known = self.models.get(name), self._attempts.get(name, {})
        in_use = old.policies[old.default].card.spaces if old else None
        attempts: dict[int, _Attempt] = {}
        policies: dict[int, Policy] = {}
        default = None
        for number in sorted(versions, reverse=True):
            if len(policies) >= self._keep:
                if default is not None:
                    break
                if not _could_be_default(versions[number], in_use):
                    continue
            attempt = self._attempt(name, number, versions[number], known.get(number))
            attempts[number] = attempt
            if attempt.policy is None:
                continue
            policies[number] = attempt.policy
            if default is not None:
                continue
            if not (change := _change(in_use, attempt.policy.card.spaces)):
                default = number
            elif attempt is not known.get(number):
                message = "%s version %d does not become the default until a restart: %s."
                log.warning(message, name, number, change)
        self._attempts[name] = attempts
        broken = tuple(number for number in attempts if number not in policies)
        if default is not None:
            return Model(policies, broken, default)
        if old is None:
            return None
        # Nothing on disk can take the default's place, so it goes on from memory.
        kept = {**(policies or old.policies), old.default: old.policies[old.default]}
        return Model(dict(sorted(kept.items(), reverse=True)), broken, old.default)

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


def _change(old: Spaces | None, new: Spaces) -> str | None:
    """What a client of `old` would find changed, if anything."""
    if old is not None:
        for what, described in (("inputs", _inputs), ("actions", _actions)):
            if described(new) != described(old):
                return f"it has other {what}, {described(new)} in place of {described(old)}"
    return None


def _inputs(spaces: Spaces) -> str:
    described = []
    for leaf in sorted(spaces.leaves, key=lambda leaf: leaf.name):
        text = f"{leaf.name}: {leaf.dtype} {list(leaf.shape)}"
        if leaf.kind == "discrete":
            text += f" of {list(leaf.counts)} values from {list(leaf.starts)}"
        described.append(text)
    return f"({', '.join(described)})"


def _actions(spaces: Spaces) -> str:
    counts, starts = list(spaces.action_counts), list(spaces.action_starts)
    return f"({list(spaces.action_shape)} of {counts} values from {starts})"


def _could_be_default(version: Path, in_use: Spaces | None) -> bool:
    try:
        return not _change(in_use, Card.read(version).spaces)
    except InputError:
        return False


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
    # A copy may keep a file's mtime, and on Windows ctime is when the file was created.
    return tuple(sorted((n, f.st_size, f.st_mtime_ns, f.st_ctime_ns) for n, f in files.items()))
