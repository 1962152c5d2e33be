"""Expanding a study to its rows and runs. It writes nothing, and never imports TensorFlow."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qvkeras.envs.probe import Verdict
from qvkeras.errors import InputError
from qvkeras.exports.starting import find_start
from qvkeras.reports.labels import describe_values, env_titles
from qvkeras.reports.manifest import MAX_RUNS, Figures, Group, Manifest, Row, group_of, row_of
from qvkeras.runs.code import surveying_once
from qvkeras.runs.config import RunConfig
from qvkeras.runs.planning import budget_layer, plan_run
from qvkeras.spec.layering import Layer, has_key, merge_layers
from qvkeras.spec.model import fold, validate
from qvkeras.spec.registry import PathLike, Reference, Registry
from qvkeras.study.spec import (
    MAX_ROWS,
    Env,
    Part,
    StudySpec,
    included_parts,
    load_part,
)


class Job(NamedTuple):
    """One run to train."""

    cell: str
    config: RunConfig
    name: str


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    jobs: list[Job]  # each config and seed once, however many rows share it


class _Cell(NamedTuple):
    config: RunConfig
    point: dict[str, Any]
    env: Env


@surveying_once()
def plan_study(
    study: Reference,
    *,
    seeds: int | Sequence[int] | None = None,
    preset: str | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    init_from: PathLike | None = None,
    log_info: Sequence[str] = (),
    registry: Registry | None = None,
) -> Plan:
    """Resolve and check a study. The keywords override its file."""
    registry = registry or Registry()
    whole = load_part(study, registry)
    overrides = merge_layers([Layer("settings", settings or {}), budget_layer(steps, episodes)])
    if isinstance(preset, str):
        preset = str(registry.locate("presets", preset).absolute())
    start = str(Path(init_from).absolute()) if init_from else None
    changes = {"seeds": seeds, "preset": preset, "init_from": start, "log_info": log_info or None}
    parts = [_overridden(p, changes, overrides) for p in included_parts(whole, registry)]
    _check_size(whole.source, [part.spec for part in parts])
    groups = []
    jobs: dict[tuple[str, int], Job] = {}
    for part in parts:
        try:
            for group, configs in _groups(part, registry, named=len(parts) > 1):
                groups.append(group)
                for row, config in zip(group.rows, configs, strict=True):
                    for job in jobs_of(row, config, group.title):
                        jobs.setdefault((job.cell, job.config.seed), job)
        except InputError as error:
            raise InputError(f"{part.source}: {error}") from error
    spec = whole.spec
    manifest = Manifest(name=spec.name, description=spec.description, groups=tuple(groups))
    return Plan(manifest, list(jobs.values()))


def jobs_of(row: Row, config: RunConfig, title: str) -> list[Job]:
    return [
        Job(row.cell, config.model_copy(update={"seed": n}), f"{title}, {row.label}, seed {n}")
        for n in row.seeds
    ]


def _overridden(part: Part, changes: Mapping[str, Any], settings: Mapping[str, Any]) -> Part:
    spec = part.spec
    fields = spec.model_dump(exclude_unset=True)
    fields |= {key: value for key, value in changes.items() if value is not None}
    fields["settings"] = merge_layers(
        [Layer(part.source, spec.settings), Layer("settings", settings)]
    )
    for key in spec.grid:
        if has_key(settings, key):
            raise InputError(f"{key} is set, but the study's grid varies it. Leave one out.")
    if changes["preset"] is not None or changes["init_from"] or settings:
        fields["published"] = ()  # they describe the protocol as it was
    return part._replace(spec=validate(StudySpec, fields, part.source))


def _check_size(source: str, specs: Sequence[StudySpec]) -> None:
    rows = sum(spec.row_count for spec in specs)
    runs = sum(spec.row_count * len(spec.seed_list) for spec in specs)
    for count, limit, unit in ((rows, MAX_ROWS, "rows"), (runs, MAX_RUNS, "runs")):
        if count > limit:
            shown = f"{count:,}" if count < 10**12 else "over a trillion"
            raise InputError(
                f"{source}: makes {shown} {unit}: over {limit:,}, the limit. "
                "Use a smaller grid or fewer seeds, or split the study."
            )


def _groups(part: Part, registry: Registry, named: bool) -> Iterator[tuple[Group, list[RunConfig]]]:
    spec = part.spec
    cells = list(_cells(part, registry))
    unnamed = iter(env_titles([cell.config.env for cell in cells if not cell.env.name]))
    titles = [cell.env.name or next(unnamed) for cell in cells]
    if len(set(titles)) < len(spec.envs):
        raise InputError("envs: an environment appears twice. Keep one, or give each a name.")
    figures = _match_published(spec, cells, titles)
    by_title: dict[str, dict[str, tuple[Row, RunConfig]]] = {}
    ranges = {}
    for number, ((config, point, given), env) in enumerate(zip(cells, titles, strict=True)):
        agent, values = config.agent.name, describe_values(point)
        title = f"{agent} on {env}" if spec.per_agent else env
        label = values if values and spec.per_agent else ", ".join(filter(None, [agent, values]))
        heading = f"{spec.name}: {title}" if named else title
        rows, ranges[heading] = by_title.setdefault(heading, {}), given.score_range
        if label in rows:
            raise InputError(
                f"{label} appears twice for {title}. List each agent, environment and grid "
                "value once, and give different agents different names."
            )
        rows[label] = row_of(config, label, spec.seed_list, figures.get(number)), config
    for title, rows in by_title.items():
        group = group_of(title, list(rows.values()), spec.metrics, spec.x_axis)
        group = group.model_copy(update={"score_range": ranges[title]})
        yield group, [config for _, config in rows.values()]


def _cells(part: Part, registry: Registry) -> Iterator[_Cell]:
    spec = part.spec
    agents = [registry.agent(agent, part.folder) for agent in spec.agents]
    verdicts: dict[str, Verdict] = {}
    preset: Reference | None = spec.preset
    if isinstance(preset, str):
        preset = registry.locate("presets", preset, part.folder)
    start = find_start(part.folder / spec.init_from if spec.init_from else None)
    for env, agent, *values in itertools.product(spec.envs, agents, *spec.grid.values()):
        point = dict(zip(spec.grid, values, strict=True))
        config = plan_run(
            agent,
            env.id,
            preset=preset,
            settings=merge_layers([Layer("settings", spec.settings), Layer("grid", point)]),
            env_args=env.args,
            wrappers=env.wrappers,
            eval_env=env.eval_env,
            eval_env_args=env.eval_env_args,
            test_env=env.test_env,
            test_env_args=env.test_env_args,
            init_from=start,
            log_info=spec.log_info,
            stop_at=spec.stop_at,
            engine=spec.engine,
            device=spec.device,
            registry=registry,
            verdicts=verdicts,
        )
        yield _Cell(config, point, env)


def _match_published(
    spec: StudySpec, cells: Sequence[_Cell], titles: Sequence[str]
) -> dict[int, Figures]:
    """Each published entry, by the number of its cell."""
    matched: dict[int, Figures] = {}
    for index, entry in enumerate(spec.published):
        numbers = [
            number
            for number, (config, point, _) in enumerate(cells)
            if fold(config.agent.name) == fold(entry.agent)
            and fold(entry.env) in (fold(config.env.id), fold(titles[number]))
            and point == entry.grid
        ]
        if len(numbers) != 1 or numbers[0] in matched:
            raise InputError(
                f"published.{index}: must match one row, which no other entry matches. "
                "Give the agent's name, the environment's name or full id, and every grid value."
            )
        matched[numbers[0]] = Figures(seeds=entry.seeds, mean=entry.mean, sd=entry.sd)
    return matched
