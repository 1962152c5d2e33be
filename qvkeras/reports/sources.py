"""Finding what to report on: studies as their manifests give them, and loose runs by config."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from qvkeras.envs.source import EnvSource
from qvkeras.errors import InputError
from qvkeras.reports.labels import describe_values, env_titles, numbered
from qvkeras.reports.manifest import MAX_RUNS, Group, Manifest, group_of, row_of
from qvkeras.reports.redaction import shared_path, without_paths
from qvkeras.reports.study_folder import StudyFolder
from qvkeras.runs.code import digest_parts
from qvkeras.runs.config import RunConfig
from qvkeras.runs.folder import RunFolder
from qvkeras.runs.identity import cell_name, deciding_fields
from qvkeras.spec.layering import flat_values

SEARCH_DEPTH = 3


class Source(NamedTuple):
    """A group, and for each of its rows the folder of each seed."""

    group: Group
    runs: list[dict[int, RunFolder]]

    @classmethod
    def within(cls, study: StudyFolder, group: Group) -> "Source":
        return cls(group, [{n: study.run(row.cell, n) for n in row.seeds} for row in group.rows])

    def titled(self, title: str) -> "Source":
        return self._replace(group=self.group.model_copy(update={"title": title}))


class Sources(NamedTuple):
    name: str
    description: str
    groups: list[Source]


class _Cell(NamedTuple):
    config: RunConfig
    origin: dict[str, str]  # what trained it, where its config does not say
    seeds: dict[int, RunFolder]


def find_sources(paths: Sequence[Path]) -> Sources:
    found: dict[Path, Path] = {}
    for path in paths:
        inside = list(_walk(path, SEARCH_DEPTH))
        if not inside:
            raise InputError(f"{path} holds no study and no run. Give a folder that does.")
        for folder in inside:
            found.setdefault(folder.resolve(), folder)
    studies = [s for s in map(StudyFolder, found.values()) if s.manifest_file.is_file()]
    loose = [run for run in map(RunFolder, found.values()) if run.config_file.is_file()]
    manifests = [study.read_manifest() for study in studies]
    rows = (row for manifest in manifests for group in manifest.groups for row in group.rows)
    if (count := len(loose) + sum(len(row.seeds) for row in rows)) > MAX_RUNS:
        raise InputError(f"These are {count:,} runs: over {MAX_RUNS:,}, the limit. Give fewer.")
    groups = []
    for study, manifest in zip(studies, manifests, strict=True):
        prefix = f"{place_of(study.path, paths)}: " if len(found) > 1 else ""
        groups += [one.titled(prefix + one.group.title) for one in _groups_of(study, manifest)]
    groups += _loose_groups(loose)
    groups = list(map(Source.titled, groups, numbered(one.group.title for one in groups)))
    names = [manifest.name for manifest in manifests]
    if loose:
        names.append("Runs")
    description = manifests[0].description if len(found) == len(studies) == 1 else ""
    return Sources(without_paths(", ".join(names)), without_paths(description), groups)


def place_of(path: Path, given: Sequence[Path]) -> str:
    """How a report's files name a folder that was found in one of those `given`."""
    inside = (x for x in given if path.is_relative_to(x) and x.is_absolute() == path.is_absolute())
    return shared_path(path, max(inside, key=lambda folder: folder != Path(), default=path))


def config_of(run: RunFolder) -> RunConfig | None:
    with suppress(InputError, OSError):
        return run.read_config()
    return None


def _walk(path: Path, depth: int) -> Iterator[Path]:
    if StudyFolder(path).manifest_file.is_file() or RunFolder(path).config_file.is_file():
        yield path
    elif depth and path.is_dir():
        for child in sorted(path.glob("[!.]*/")):
            yield from _walk(child, depth - 1)


def _groups_of(study: StudyFolder, manifest: Manifest) -> list[Source]:
    sources = [Source.within(study, group) for group in manifest.groups]
    if manifest.format_version > 1:
        return sources
    # These titles end in every argument. The runs' configs say which of those may be shown.
    envs = list(map(_env_of, sources))
    titles = iter(env_titles([env for env in envs if env]))
    retitled = []
    for source, env in zip(sources, envs, strict=True):
        title = re.split(r" \([^=()]*=", source.group.title)[0]
        retitled.append(
            source.titled(title.removesuffix(env.label) + next(titles) if env else title)
        )
    return retitled


def _env_of(source: Source) -> EnvSource | None:
    configs = (config_of(run) for runs in source.runs for run in runs.values())
    return next((config.env for config in configs if config), None)


def _loose_groups(runs: Sequence[RunFolder]) -> Iterator[Source]:
    """One group for each environment, and one row for each config in it."""
    by_env: dict[str, dict[str, _Cell]] = {}
    for run in runs:
        config = run.read_config()
        origin = _origin(run, config)
        task = {
            name: [env.label, env.all_args, [wrapper.name for wrapper in env.wrappers]]
            for name, env in config.envs.items()
        }
        cells = by_env.setdefault(json.dumps(task, sort_keys=True), {})
        seeds = cells.setdefault(f"{cell_name(config)}{origin}", _Cell(config, origin, {})).seeds
        # One config and seed is one sample, however often it was run.
        if config.seed not in seeds or not seeds[config.seed].summary_file.exists():
            seeds[config.seed] = run
    groups = [list(cells.values()) for cells in by_env.values()]
    for title, group in zip(env_titles([g[0].config.env for g in groups]), groups, strict=True):
        rows = [
            (row_of(cell.config, label, sorted(cell.seeds)), cell.config)
            for label, cell in zip(_labels(group), group, strict=True)
        ]
        yield Source(group_of(title, rows), [cell.seeds for cell in group])


def _origin(run: RunFolder, config: RunConfig) -> dict[str, str]:
    """The code that trained a run, part by part. A change in mid-run shows as a>b."""
    if config.code:
        history = list(map(digest_parts, config.code))
        return {
            part: ">".join(dict.fromkeys(_short(digests[part]) for digests in history))
            for part in history[0]
        }
    # Format 1 recorded no digest. Its libraries and its folders are all there is to go by.
    cell = run.path.absolute().parent.name
    clues = [config.env.folder, cell if re.fullmatch(r".+-[0-9a-f]{12}", cell) else None]
    return {"code": "unrecorded", "clues": json.dumps([*clues, config.versions], sort_keys=True)}


def _short(word: str) -> str:
    return word[:8] if re.fullmatch("[0-9a-f]+", word) else word


def _labels(cells: Sequence[_Cell]) -> list[str]:
    """Each agent's name, with whatever tells its rows apart."""
    fields = [flat_values(deciding_fields(cell.config)) for cell in cells]
    varied: dict[str, set[str]] = {}
    first: dict[str, dict[str, Any]] = {}
    for cell, own in zip(cells, fields, strict=True):
        other = first.setdefault(cell.config.agent.name, own)
        differing = {key for key in own | other if own.get(key) != other.get(key)} - {"code"}
        varied.setdefault(cell.config.agent.name, set()).update(differing)
    # Other code is worth showing between agents too: they did not meet the same task.
    changed = [
        part
        for part in digest_parts("")
        if len({cell.origin[part] for cell in cells if part in cell.origin}) > 1
    ]
    labels = []
    for cell, own in zip(cells, fields, strict=True):
        keys = sorted(varied[cell.config.agent.name] & own.keys())
        values = {part: cell.origin[part] for part in changed if part in cell.origin}
        values |= {key.removeprefix("settings."): own[key] for key in keys if "env.args" not in key}
        label = ", ".join(filter(None, [cell.config.agent.name, describe_values(values)]))
        label = without_paths(label)
        labels.append(label if len(label) <= 120 else label[:119] + "…")
    return numbered(labels)
