"""The study file: which agents meet which environments, under which settings and seeds."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from qvkeras.errors import InputError
from qvkeras.reports.metrics import METRICS
from qvkeras.runs.config import DEVICES, ENGINES
from qvkeras.spec.documents import Document, check_depth, read_document
from qvkeras.spec.model import NUMERIC, Model, Name, Number, Problem, choice, validate
from qvkeras.spec.registry import Reference, Registry
from qvkeras.spec.settings import Unit
from qvkeras.training.seeds import MAX_SEED

MAX_RUNS = 10_000
MAX_ROWS = 500
MAX_INCLUDES = 16

MetricName = Annotated[str, choice(*METRICS)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED), NUMERIC]
SeedCount = Annotated[int, Field(ge=1, le=MAX_RUNS), NUMERIC]
Seeds = Annotated[
    Annotated[SeedCount, Tag("[count]")]
    | Annotated[tuple[Seed, ...], Field(min_length=1), Tag("[list]")],
    Discriminator(lambda value: "[list]" if isinstance(value, list | tuple | range) else "[count]"),
]
NameOrObject = Annotated[
    Annotated[str, Tag("[name]")] | Annotated[dict[str, Any], Tag("[object]")],
    Discriminator(lambda value: "[object]" if isinstance(value, Mapping) else "[name]"),
]


class Env(Model):
    id: str = Field(description="A Gymnasium id, or my_module:MyEnv-v0.")
    args: dict[str, Any] = Field({}, description="Arguments for gymnasium.make.")


EnvOrId = Annotated[
    Env,
    BeforeValidator(
        lambda value: {"id": value} if isinstance(value, str) else value,
        json_schema_input_type=str | Env,
    ),
]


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


class Published(Figures):
    agent: str
    env: str
    grid: dict[str, Any] = Field({}, description="The row's value of each grid setting.")


class StudySpec(Model):
    """A comparison: every agent on every environment, at every point of the grid."""

    format_version: Literal[1] = 1
    name: Name = Field(description="Default: the file's name.")
    description: str = Field("", max_length=2000)
    include: tuple[str, ...] = Field(
        (), max_length=MAX_INCLUDES, description="Other studies, run and reported as one."
    )
    agents: tuple[NameOrObject, ...] = Field((), description="Names, paths or whole specs.")
    envs: tuple[EnvOrId, ...] = ()
    preset: NameOrObject | None = None
    settings: dict[str, Any] = Field({}, description="Settings for every run.")
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="For each setting, the values to try. Every combination is a row."
    )
    seeds: Seeds = Field(10, description="A count, from seed 0 up, or a list.")
    stop_at: Annotated[float | str, NUMERIC] | None = Field(
        None, description="End each run at this score, or solved."
    )
    engine: Annotated[str, choice(*ENGINES)] = "auto"
    device: Annotated[str, choice(*DEVICES)] = "auto"
    per_agent: bool = Field(False, description="Give each agent its own table and figures.")
    metrics: tuple[MetricName, ...] = Field((), description="What the tables show and test.")
    x_axis: Unit | None = Field(None, description="Of the curves. Default: the budget's unit.")
    published: tuple[Published, ...] = ()

    @property
    def seed_list(self) -> Sequence[int]:
        return range(self.seeds) if isinstance(self.seeds, int) else self.seeds

    @property
    def row_count(self) -> int:
        return len(self.agents) * len(self.envs) * math.prod(map(len, self.grid.values()))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.include:
            for key in self.model_fields_set - {"format_version", "name", "description", "include"}:
                raise Problem((key,), "cannot stand beside include. Put it in an included study.")
            return self
        for key in ("agents", "envs"):
            if not getattr(self, key):
                raise Problem((key,), "is missing or empty. List at least one.")
        if len(set(self.seed_list)) < len(self.seed_list):
            raise Problem(("seeds",), "lists a seed twice. Keep one.")
        return self


class Part(NamedTuple):
    """A study file, and where it came from."""

    spec: StudySpec
    source: str
    folder: Path  # its relative paths start here


def load_part(reference: Reference, registry: Registry, beside: Path = Path()) -> Part:
    if isinstance(reference, Mapping):
        source, name, document = "the study", "study", dict(reference)
    else:
        path = registry.locate("studies", reference, beside)
        source, name, beside, document = str(path), path.stem, path.parent, read_document(path)
    check_depth(document, source)
    document.pop("$schema", None)
    return Part(validate(StudySpec, {"name": name} | document, source), source, beside)


def included_parts(whole: Part, registry: Registry) -> list[Part]:
    """The parts that hold a study's rows: those it includes, or else itself."""
    parts = [load_part(name, registry, whole.folder) for name in whole.spec.include]
    for part in parts:
        if part.spec.include:
            raise InputError(
                f"{whole.source}: include: {part.spec.name} includes others. List those instead."
            )
    if len({part.spec.name for part in parts}) < len(parts):
        raise InputError(f"{whole.source}: include: two studies have one name. Rename one.")
    return parts or [whole]


def study_schema() -> Document:
    """The JSON Schema of a study file, for editors."""
    schema = StudySpec.model_json_schema()
    schema["properties"]["$schema"] = {"type": "string"}
    del schema["required"]
    either = [{"required": ["agents", "envs"]}, {"required": ["include"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "oneOf": either}
