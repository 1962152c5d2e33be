"""Layering settings: a preset, then the agent's own, then the user's. Later wins."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from qvkeras.errors import InputError
from qvkeras.spec.documents import MAX_DEPTH, Document, check_depth
from qvkeras.spec.model import Location, fold, validate
from qvkeras.spec.settings import Settings
from qvkeras.spec.settling import fitted_to_budget, with_whole_trace

# Setting one key of a group withdraws the others from earlier layers.
_ALTERNATIVES = [
    {"steps", "episodes"},
    {"tau", "period"},
    {"over", "share", "decay"},
    {"n_step", "trace_lambda"},
]
# What a later layer gives exactly is no longer subject to these limits, named with their group.
_LIMITS = {
    ("evaluation", "share"): {"every", "episodes", "confirm_episodes"},
    ("evaluation", "final_share"): {"final_episodes"},
    ("replay", "gigabytes"): {"capacity"},
    ("", "stable_q_weight"): {"q_weight"},
    ("", "n_step_limit"): {"n_step", "trace_lambda"},
    ("", "least_updates"): {"train_every"},
}


class Layer(NamedTuple):
    source: str
    values: Mapping[str, Any]


def layer_settings(layers: Sequence[Layer]) -> Settings:
    """Merge and validate. An error names the layer that the faulty value came from."""

    def blame(location: Location) -> str:
        def reach(layer: Layer) -> int:
            return _reach(nest(layer.values, layer.source), location)

        return max(reversed(layers), key=reach).source

    settings = validate(Settings, merge_layers(layers), blame)
    return fitted_to_budget(with_whole_trace(settings))


def merge_layers(layers: Sequence[Layer]) -> Document:
    merged: Document = {}
    for source, values in layers:
        merged = _merge(merged, nest(values, source))
    return merged


def nest(values: Mapping[str, Any], source: str) -> Document:
    """Expand dotted keys: `{"a.b": 1}` becomes `{"a": {"b": 1}}`."""
    check_depth(dict(values), source)
    nested: Document = {}
    for dotted, value in _leaves(values):
        *parents, last = dotted.split(".")
        if len(parents) >= MAX_DEPTH:
            raise InputError(f"{source}: a key has more than the limit of {MAX_DEPTH} parts.")
        group: Any = nested
        for parent in parents:
            group = group.setdefault(parent, {}) if isinstance(group, dict) else None
        if not isinstance(group, dict) or last in group:
            raise InputError(f"{source}: {dotted}: is set twice, or inside a value. Keep one.")
        group[last] = value
    return nested


def flat_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings under dotted keys."""
    return dict(_leaves(values))


def has_key(settings: Any, dotted: str) -> bool:
    """Whether nested settings give this key, or something inside it."""
    first, _, rest = dotted.partition(".")
    if not isinstance(settings, Mapping) or first not in settings:
        return False
    return not rest or has_key(settings[first], rest)


def _leaves(values: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    leaves = []
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            leaves += _leaves(value, f"{prefix}{key}.")
        else:
            leaves.append((f"{prefix}{key}", {} if isinstance(value, Mapping) else value))
    return leaves


def _merge(base: Any, update: Any, group: str = "") -> Any:
    if not (isinstance(base, dict) and isinstance(update, dict)):
        return update
    given = {key for key, value in update.items() if value is not None}
    withdrawn = {key for keys in _ALTERNATIVES if keys & given for key in keys - given}
    withdrawn |= {
        key for (owner, key), exact in _LIMITS.items() if owner == group and exact & given
    }
    if group == "optimizer" and "name" in update and _differ(update["name"], base.get("name")):
        withdrawn = set(base) - {"learning_rate"}  # one optimizer's arguments do not fit another
    kept = {key: value for key, value in base.items() if key not in withdrawn}
    return kept | {key: _merge(kept.get(key), value, key) for key, value in update.items()}


def _differ(one: Any, other: Any) -> bool:
    return fold(str(one)) != fold(str(other))


def _reach(values: Any, location: Location) -> int:
    """How many leading parts of a path a layer has."""
    if location and isinstance(values, dict) and location[0] in values:
        return 1 + _reach(values[location[0]], location[1:])
    return 0
