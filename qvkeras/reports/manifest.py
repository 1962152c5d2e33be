"""What a report is about: groups of rows, as a study's `manifest.json` stores them."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from qvkeras.reports.metrics import METRICS, default_metrics
from qvkeras.runs.config import RunConfig
from qvkeras.runs.identity import cell_name
from qvkeras.runs.seeds import MAX_SEED
from qvkeras.spec.model import NUMERIC, Model, Number, Problem, choice
from qvkeras.spec.settings import Unit

MAX_RUNS = 10_000

MetricName = Annotated[str, choice(*METRICS)]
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
    return Group(
        title=title,
        metrics=tuple(dict.fromkeys(metrics)) or default_metrics(unit, stops_early, alike),
        x_axis=x_axis or unit,
        solved_at=rows[0][1].solved_at,
        rows=tuple(row for row, _ in rows),
    )
