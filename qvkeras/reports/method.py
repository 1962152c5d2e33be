"""How a report's runs were made: every setting, the versions, and the files that repeat them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from qvkeras.privacy import private_keys
from qvkeras.reports.labels import env_title
from qvkeras.reports.redaction import HIDDEN, without_paths
from qvkeras.reports.results import GroupResult
from qvkeras.reports.tables import Table
from qvkeras.runs.config import RunConfig
from qvkeras.spec.layering import flat_values

Facts = dict[str, str]


def settings_tables(groups: Sequence[GroupResult]) -> list[Table]:
    """What all runs share, and then for each group what they do not."""
    facts = [
        {row.row.label: _facts(row.config, row.row.seeds) for row in group.rows if row.config}
        for group in groups
    ]
    shared = _common([each for rows in facts for each in rows.values()])
    rows, header = [[*pair] for pair in shared.items()], ["Setting", "Value"]
    tables = [Table("settings", "Settings of all runs", "", header, rows, 2)]
    for group, own in zip(groups, facts, strict=True):
        rows = []
        for key in dict.fromkeys(key for each in own.values() for key in each if key not in shared):
            having: dict[str, list[str]] = {}
            for label, each in own.items():
                if key in each:
                    having.setdefault(each[key], []).append(label)
            for value, labels in having.items():
                rows.append([key, value, "all" if len(labels) == len(own) else "; ".join(labels)])
        title = f"{group.group.title}: further settings"
        tables.append(Table("settings", title, "", [*header, "Rows"], rows, 3))
    return [table for table in tables if table.rows]


def repeating_study(group: GroupResult, name: str) -> bytes | None:
    """A study file that states every setting, so that no later preset can change its runs."""
    rows = [(row.row, row.config) for row in group.rows if row.config]
    if not rows:
        return None
    config = rows[0][1]
    agents = [
        {
            "name": row.label[:100],
            **own.agent.model_dump(
                mode="json", exclude_defaults=True, include={"heads", "update_order", "act_with"}
            ),
            "settings": own.settings.model_dump(mode="json"),
        }
        for row, own in rows
    ]
    env: dict[str, Any] = {"id": config.env.id, "args": _shareable(config.env.args)}
    env["wrappers"] = [{"name": x.name, "args": _shareable(x.args)} for x in config.env.wrappers]
    for key, source in list(config.envs.items())[1:]:
        env |= {key: source.id, f"{key}_args": _shareable(source.args)}
    study = {
        "name": name,
        "agents": agents,
        "envs": [env],
        "preset": {"extends": None},
        "seeds": sorted({seed for row, _ in rows for seed in row.seeds}),
        **config.model_dump(mode="json", include={"stop_at", "engine", "device"}),
        **({"init_from": HIDDEN} if config.init_from else {}),
        **group.group.model_dump(mode="json", include={"metrics", "x_axis"}),
    }
    return json.dumps(_without_paths(study), indent=2).encode()


def what_repeating_needs(groups: Sequence[GroupResult]) -> list[str]:
    """What the study files cannot hold."""
    configs = [row.config for group in groups for row in group.rows if row.config]
    sources = [source for config in configs for source in config.sources]
    needs = {
        f"Fill in each value that says {HIDDEN}.": any(config.init_from for config in configs)
        or any(private_keys(source.all_args) for source in sources),
        "Run it where the environment's own modules can be imported.": any(
            source.modules for source in sources
        ),
        "An environment came from a Python function: give its id as module:name.": any(
            source.from_function for source in sources
        ),
        "Some runs had a trunk of their own, which only `qvkeras.train` can repeat.": any(
            config.own_trunk for config in configs
        ),
        "Name the plug-in that has the agents' own targets with --plugin.": any(
            head.has_own_target for config in configs for head in config.agent.heads.values()
        ),
    }
    return [advice for advice, applies in needs.items() if applies]


def _facts(config: RunConfig, seeds: Sequence[int]) -> Facts:
    agent = config.agent.model_dump(exclude_defaults=True, exclude={"description", "settings"})
    values = {
        **{key: env_title(source) for key, source in config.envs.items()},
        "agent": agent,
        "seeds": f"{seeds[0]} to {seeds[-1]}" if _is_range(seeds) else seeds,
        **config.model_dump(include={"stop_at", "engine", "device"}),
        **({"init_from": config.init_from.digest[:12]} if config.init_from else {}),
        **({"trunk": "the user's own"} if config.own_trunk else {}),
        **config.settings.model_dump(),
        "version": config.versions,
    }
    return {
        key: without_paths(value if isinstance(value, str) else json.dumps(value))
        for key, value in flat_values(values).items()
    }


def _is_range(seeds: Sequence[int]) -> bool:
    return len(seeds) > 2 and list(seeds) == list(range(seeds[0], seeds[0] + len(seeds)))


def _common(facts: Sequence[Facts]) -> Facts:
    first = next(iter(facts), {})
    return {key: value for key, value in first.items() if all(x.get(key) == value for x in facts)}


def _shareable(args: Mapping[str, Any]) -> dict[str, Any]:
    return {**args, **dict.fromkeys(private_keys(args), HIDDEN)}


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_paths, value))
    return without_paths(value) if isinstance(value, str) else value
