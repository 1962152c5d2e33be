"""Finding agents, presets and studies by name or path, and following `extends`."""

import os
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from qvkeras.errors import InputError, suggest
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.documents import Document, check_depth, read_document
from qvkeras.spec.layering import Layer, layer_settings, merge_layers, nest
from qvkeras.spec.model import Problem, fold, validate
from qvkeras.spec.plugins import load_plugins
from qvkeras.spec.schedule import extremes
from qvkeras.spec.settings import Settings
from qvkeras.spec.settling import with_stable_q_weight

MAX_EXTENDS = 8
WITHOUT_REPLAY = "without_replay"  # a preset's section for agents that learn online
BUILT_IN = Path(str(resources.files("qvkeras.registry")))

PathLike = str | os.PathLike[str]
Reference = PathLike | Mapping[str, Any]

_SINGULAR = {"agents": "agent", "presets": "preset", "studies": "study"}
# Changing the key on the left withdraws the inherited fields that served its old value.
_HEAD_DEPENDENTS = {
    "target": ("base", "from", "mix_with", "form", "parameters"),
    "base": ("from", "parameters"),
    "type": ("aggregation", "penalty"),
}


class Registry:
    """The built-in files, and the user's folders from `--registry` or `QVKERAS_REGISTRY`."""

    def __init__(self, folders: Sequence[PathLike] = ()) -> None:
        listed = os.environ.get("QVKERAS_REGISTRY", "").split(os.pathsep)
        self.folders = [Path(folder).expanduser() for folder in folders or filter(None, listed)]
        for folder in self.folders:
            if not folder.is_dir():
                raise InputError(f"The registry {folder} is not a folder.")

    def files(self, kind: str) -> dict[str, list[Path]]:
        """The files that answer to each name. `kind` is agents, presets or studies."""
        folders = [BUILT_IN / kind, *(folder / kind for folder in self.folders)]
        if kind == "agents":
            folders += self.folders
        found: dict[str, list[Path]] = {}
        for folder in dict.fromkeys(folder.resolve() for folder in folders):
            for path in sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]")):
                found.setdefault(fold(path.stem), []).append(path)
        return found

    def knows(self, kind: str, name: str) -> bool:
        return fold(name) in self.files(kind)

    def locate(self, kind: str, reference: PathLike, beside: Path = Path()) -> Path:
        """The file that a name or path means. A relative path starts at `beside`."""
        text, files = os.fspath(reference), self.files(kind)
        if matches := files.get(fold(text)):
            if len(matches) > 1:
                raise InputError(
                    f"Two files answer to {text!r}: {matches[0]} and {matches[1]}. "
                    "Rename one, or give its path."
                )
            return matches[0]
        for path in (beside / Path(text + suffix).expanduser() for suffix in ("", ".json")):
            if os.path.isfile(path):  # noqa: PTH113 - pathlib raises on an overlong name
                return path
        if text.lower().endswith(".json") or os.sep in text:
            raise InputError(f"There is no {_SINGULAR[kind]} file at {beside / text}.")
        raise InputError(f"There is no {_SINGULAR[kind]} named {text!r}. {suggest(text, files)}")

    def agent(self, reference: Reference, beside: Path = Path()) -> AgentSpec:
        """A validated spec, with everything it extends merged in."""
        chain = self._chain("agents", reference, beside, default_parent=None)
        merged: Document = {}
        for source, document in chain:
            if not isinstance(document.get("settings", {}), dict):
                raise InputError(f"{source}: settings: must be an object with keys.")
            merged = _extend_agent(merged, document)
        layers = [Layer(source, document.get("settings", {})) for source, document in chain]
        spec = _trainable(merged | {"settings": merge_layers(layers)}, chain[-1].source)
        _check_q_weight(spec, layer_settings([*self.preset("default"), *layers]))
        return spec

    def preset(self, reference: Reference, without_replay: bool = False) -> list[Layer]:
        """A preset's layers, base first. It extends `default` unless it says otherwise."""
        layers = []
        for source, values in self._chain("presets", reference, Path(), default_parent="default"):
            section = values.get(WITHOUT_REPLAY, {})
            if not isinstance(section, Mapping):
                raise InputError(f"{source}: {WITHOUT_REPLAY}: must be an object with keys.")
            layers.append(Layer(source, _without(values, "description", WITHOUT_REPLAY)))
            if without_replay:
                layers.append(Layer(f"{source}: {WITHOUT_REPLAY}", section))
        return layers

    def settings(
        self, spec: AgentSpec, preset: Reference, overrides: Sequence[Layer] = ()
    ) -> Settings:
        later = [Layer(f"agent {spec.name}", spec.settings), *overrides]
        settings = layer_settings([*self.preset(preset), *later])
        if settings.replay.type == "none":
            settings = layer_settings([*self.preset(preset, without_replay=True), *later])
        if any(head.is_mixed for head in spec.heads.values()):
            settings = with_stable_q_weight(settings)
        _check_q_weight(spec, settings)
        if settings.n_step > 1 and all(len(spec.chain(name, 2)) == 1 for name in spec.heads):
            if merge_layers(later).keys() & {"n_step", "trace_lambda"}:
                raise _takes_no_longer_returns(spec)
            one_step = {"n_step": 1, "n_step_limit": None, "trace_lambda": None}
            settings = settings.model_copy(update=one_step)
        if spec.needs_scaled_values:  # its atoms lie in scaled values
            return settings.model_copy(update={"scale_values": True})
        return settings

    def _chain(
        self, kind: str, reference: Any, beside: Path, default_parent: str | None
    ) -> list[Layer]:
        chain: list[Layer] = []
        while reference is not None:
            if len(chain) > MAX_EXTENDS:
                raise InputError(
                    f"{chain[-1].source}: extends: goes in a circle, or through more than the "
                    f"limit of {MAX_EXTENDS} files."
                )
            if isinstance(reference, Mapping):
                source, name, document = f"the {_SINGULAR[kind]}", "custom", dict(reference)
            else:
                try:
                    path = self.locate(kind, reference, beside)
                except InputError as error:
                    context = f"{chain[0].source}: extends: " if chain else ""
                    raise InputError(f"{context}{error}") from None
                built_in = path.is_relative_to(BUILT_IN.resolve())
                source = f"{_SINGULAR[kind]} {path.stem}" if built_in else str(path)
                name, beside, document = path.stem, path.parent, read_document(path)
            check_depth(document, source)
            reference = document.get("extends", default_parent)
            if not isinstance(reference, str | os.PathLike | None):
                raise InputError(f"{source}: extends: must be a name or a path.")
            own = {"name": name, "description": ""} if kind == "agents" else {}
            chain.insert(0, Layer(source, own | _without(document, "extends", "$schema")))
        return chain


def with_head_settings(spec: AgentSpec, settings: Mapping[str, Any]) -> tuple[AgentSpec, Document]:
    """The spec as changed by any keys under `heads`, and the settings without those."""
    rest = nest(settings, "settings")
    if (heads := rest.pop("heads", None)) is None:
        return spec, rest
    document = spec.model_dump(exclude_defaults=True)
    for name in heads if isinstance(heads, dict) else ():
        if name not in spec.heads:
            hint = suggest(name, spec.heads)
            raise InputError(f"settings: heads.{name}: {spec.name} has no such head. {hint}")
    return _trainable(_extend_agent(document, {"heads": heads}), "settings"), rest


def _trainable(document: Document, source: str) -> AgentSpec:
    spec = validate(AgentSpec, document, source)
    check_trainable(spec, source)
    return spec


def check_trainable(spec: AgentSpec, source: str) -> None:
    load_plugins()
    try:
        spec.check_rules()
    except Problem as problem:
        raise problem.as_error(source) from None


def _without(document: Mapping[str, Any], *keys: str) -> Document:
    return {key: value for key, value in document.items() if key not in keys}


def _extend_agent(parent: Document, child: Mapping[str, Any]) -> Document:
    inherited, changes = parent.get("heads"), child.get("heads")
    if not (isinstance(inherited, dict) and isinstance(changes, dict)):
        return {**parent, **child}
    heads = dict(inherited)
    for name, change in changes.items():
        old = heads.get(name)
        if change is None and old is not None:
            del heads[name]
        elif isinstance(old, dict) and isinstance(change, dict):
            changed = [
                key for key in _HEAD_DEPENDENTS if change.get(key, old.get(key)) != old.get(key)
            ]
            stale = [field for key in changed for field in _HEAD_DEPENDENTS[key]]
            heads[name] = _extend_head(_without(old, *stale), change)
        else:
            heads[name] = change
    return {**parent, **child, "heads": heads}


def _extend_head(old: Document, change: Document) -> Document:
    """`parameters` and `distribution` merge too, but for a distribution of another type."""
    head = old | change
    for key in ("parameters", "distribution"):
        before, after = old.get(key), change.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            is_same_type = after.get("type", before.get("type")) == before.get("type")
            head[key] = before | after if is_same_type else after
    return head


def _takes_no_longer_returns(spec: AgentSpec) -> InputError:
    return InputError(
        f"{spec.name} takes one-step returns only, so leave n_step and trace_lambda out. The "
        "next return is no sample of its target, whose errors can be carried back only for a "
        "mean that reads itself: try hl_gauss, or a target with `sampled_by`."
    )


def _check_q_weight(spec: AgentSpec, settings: Settings) -> None:
    for name, head in spec.heads.items():
        frozen = head.is_mixed and head.form != "classical"
        if frozen and extremes(settings.q_weight)[1] == 1:
            raise InputError(
                f"q_weight: at 1, the head {name!r} of {spec.name} has no gradient. "
                'Keep it below 1, or give that head "form": "classical".'
            )
