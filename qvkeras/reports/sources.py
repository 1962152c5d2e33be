"""Finding what to report on: studies as their manifests give them, and loose runs by config."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qvkeras.errors import InputError
from qvkeras.reports.labels import describe_values, env_title
from qvkeras.runs.config import RunConfig
from qvkeras.runs.folder import RunFolder
from qvkeras.runs.identity import cell_name, deciding_fields
from qvkeras.spec.layering import flat_values
from qvkeras.study.folder import Group, StudyFolder
from qvkeras.study.plan import group_of, row_of
from qvkeras.study.spec import MAX_RUNS

SEARCH_DEPTH = 3


class Source(NamedTuple):
    """A group, and for each of its rows the folder of each seed."""

    group: Group
    runs: list[dict[int, RunFolder]]

    @classmethod
    def within(cls, study: StudyFolder, group: Group) -> "Source":
        return cls(group, [{n: study.run(row.cell, n) for n in row.seeds} for row in group.rows])


class Sources(NamedTuple):
    name: str
    description: str
    groups: list[Source]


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
        for group in manifest.groups:
            title = f"{study.path}: " * (len(found) > 1) + group.title
            groups.append(Source.within(study, group.model_copy(update={"title": title})))
    groups += _loose_groups(loose)
    name = ", ".join([manifest.name for manifest in manifests] + ["Runs"] * bool(loose))
    return Sources(
        name, manifests[0].description if len(found) == len(studies) == 1 else "", groups
    )


def _walk(path: Path, depth: int) -> Iterator[Path]:
    if StudyFolder(path).manifest_file.is_file() or RunFolder(path).config_file.is_file():
        yield path
    elif depth and path.is_dir():
        for child in sorted(path.glob("[!.]*/")):
            yield from _walk(child, depth - 1)


def _loose_groups(runs: Sequence[RunFolder]) -> Iterator[Source]:
    """One group for each environment, and one row for each config in it."""
    by_title: dict[str, dict[str, tuple[RunConfig, dict[int, RunFolder]]]] = {}
    for run in runs:
        config = run.read_config()
        cells = by_title.setdefault(env_title(config), {})
        _, seeds = cells.setdefault(cell_name(config), (config, {}))
        # One config and seed is one sample, however often it was run.
        if config.seed not in seeds or not seeds[config.seed].summary_file.exists():
            seeds[config.seed] = run
    for title, cells in by_title.items():
        labels = _labels([config for config, _ in cells.values()])
        rows = [
            (row_of(config, label, sorted(seeds)), config)
            for label, (config, seeds) in zip(labels, cells.values(), strict=True)
        ]
        yield Source(group_of(title, rows), [seeds for _, seeds in cells.values()])


def _labels(configs: Sequence[RunConfig]) -> list[str]:
    """Each agent's name, with whatever tells its rows apart."""
    fields = [flat_values(deciding_fields(config)) for config in configs]
    varied: dict[str, set[str]] = {}
    first: dict[str, dict[str, Any]] = {}
    for config, own in zip(configs, fields, strict=True):
        other = first.setdefault(config.agent.name, own)
        differing = {key for key in own | other if own.get(key) != other.get(key)}
        varied.setdefault(config.agent.name, set()).update(differing)
    labels, seen = [], Counter[str]()
    for config, own in zip(configs, fields, strict=True):
        keys = sorted(varied[config.agent.name] & own.keys())
        values = describe_values({key.removeprefix("settings."): own[key] for key in keys})
        label = ", ".join(filter(None, [config.agent.name, values]))
        label = label if len(label) <= 120 else label[:119] + "…"
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return labels
