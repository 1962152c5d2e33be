"""What a report is about: groups of rows, as a study's `manifest.json` stores them."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from qvkeras.errors import InputError, suggest
from qvkeras.reports.metrics import METRICS, default_metrics, is_users_own, metric_named
from qvkeras.runs.config import RunConfig
from qvkeras.runs.identity import cell_name
from qvkeras.runs.seeds import MAX_SEED
from qvkeras.spec.info_keys import SUCCESS, InfoKey
from qvkeras.spec.model import NUMERIC, Model, Number, Problem
from qvkeras.spec.schedule import Unit

MAX_RUNS = 10_000

MetricName = Annotated[
    str, AfterValidator(metric_named), Field(examples=[*METRICS, "is_success", "info_profit"])
]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED), NUMERIC]
SeedCount = Annotated[int, Field(ge=1, le=MAX_RUNS), NUMERIC]


class Figures(Model):
    """What a paper gave for one row."""

    seeds: SeedCount = Field(1, description="How many runs the figures come from.")
    mean: dict[MetricName, Number] = Field(min_length=1)
    sd: dict[MetricName, Annotated[float, Field(ge=0), NUMERIC]] = Field(
        {}, description="The population standard deviation over those runs."
    )

    @model_validator(mode="after")
    def _check_spread(self) -> Self:
        if self.sd and self.seeds < 2:
            raise Problem(("seeds",), "must be at least 2 where sd is given.")
        for metric in self.sd.keys() - self.mean.keys():
            raise Problem(("sd", metric), "has no mean. Add one.")
        return self


class Row(Model):
    """One agent, on one environment, at one point of the grid."""

    label: str
    cell: Annotated[str, Field(pattern=r"^[^./\\:]+$")]  # its folder under runs/
    actor: str  # the head whose loss is reported
    seeds: tuple[Seed, ...]
    published: Figures | None = None


class Group(Model):
    """Rows that share a table and figures, and are tested against each other."""

    title: str
    metrics: tuple[MetricName, ...] = Field(min_length=1)
    x_axis: Unit
    solved_at: float | None
    rows: tuple[Row, ...]
    score_range: tuple[float, float] | None = None  # the final scores that count as 0 and 1


class Manifest(Model):
    format_version: Literal[1, 2] = 2  # the titles of format 1 hold private arguments
    name: str
    description: str
    groups: tuple[Group, ...]


def row_of(
    config: RunConfig, label: str, seeds: Iterable[int], published: Figures | None = None
) -> Row:
    return Row(
        label=label,
        cell=cell_name(config),
        actor=config.agent.actor,
        seeds=tuple(seeds),
        published=published,
    )


def check_logged(metrics: Sequence[str], configs: Sequence[RunConfig]) -> None:
    logged = {column for config in configs for column in config.settings.info_columns}
    for metric in metrics:
        if is_users_own(metric) and metric not in logged:
            hint = suggest(metric, [*METRICS, *logged])
            raise InputError(f"The metric {metric} is not logged: add it to log_info. {hint}")


def group_of(
    title: str,
    rows: Sequence[tuple[Row, RunConfig]],
    metrics: Sequence[str] = (),
    x_axis: str | None = None,
) -> Group:
    unit = "steps" if any(config.settings.steps for _, config in rows) else "episodes"
    stops_early = any(config.stop_at is not None for _, config in rows)
    evaluations = {(c.settings.evaluation.unit, c.settings.evaluation.every) for _, c in rows}
    alike = len(evaluations) == 1 and all(of == unit and every for of, every in evaluations)
    configs = [config for _, config in rows]
    check_logged(metrics, configs)
    score, *others = default_metrics(unit, stops_early, alike)
    validated = ["validation_score"] if any(len(c.envs) > 1 for c in configs) else []
    asked = [InfoKey.of(x).column for x in configs[0].settings.log_info if x != f"{SUCCESS}?"]
    return Group(
        title=title,
        metrics=tuple(dict.fromkeys(metrics or [score, *validated, *others, *asked])),
        x_axis=x_axis or unit,
        solved_at=rows[0][1].solved_at,
        rows=tuple(row for row, _ in rows),
    )
