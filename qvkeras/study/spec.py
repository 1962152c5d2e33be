"""The study file: which agents meet which environments, under which settings and seeds."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from qvkeras.envs.user_code import MAX_WRAPPERS, Wrapper
from qvkeras.errors import InputError
from qvkeras.reports.manifest import Figures, MetricName, Seed, SeedCount
from qvkeras.runs.config import DEVICES, ENGINES
from qvkeras.spec.documents import Document, check_depth, read_document
from qvkeras.spec.model import NUMERIC, Model, Name, Number, Problem, choice, fold, validate
from qvkeras.spec.registry import Reference, Registry
from qvkeras.spec.schedule import Unit

MAX_ROWS = 500
MAX_INCLUDES = 16

Seeds = Annotated[
    Annotated[SeedCount, Tag("[count]")]
    | Annotated[tuple[Seed, ...], Field(min_length=1), Tag("[list]")],
    Discriminator(lambda value: "[list]" if isinstance(value, list | tuple | range) else "[count]"),
]
NameOrObject = Annotated[
    Annotated[str, Tag("[name]")] | Annotated[dict[str, Any], Tag("[object]")],
    Discriminator(lambda value: "[object]" if isinstance(value, Mapping) else "[name]"),
]


WrapperOrName = Annotated[
    Wrapper, BeforeValidator(lambda value: value, json_schema_input_type=str | Wrapper)
]


class Env(Model):
    id: str = Field(description="A Gymnasium id, my_module:MyEnv-v0, or my_module:MyClass.")
    args: dict[str, Any] = Field({}, description="Arguments for the environment.")
    wrappers: tuple[WrapperOrName, ...] = Field(
        (), max_length=MAX_WRAPPERS, description="Each as module:Name[=JSON], innermost first."
    )
    eval_env: str | None = Field(None, description="Where the best model is chosen.")
    eval_env_args: dict[str, Any] = Field({}, description="The arguments that differ there.")
    test_env: str | None = Field(None, description="Where the final score is taken.")
    test_env_args: dict[str, Any] = Field({}, description="The arguments that differ there.")
    name: Name | None = Field(None, description="What reports call it, in place of id and args.")
    score_range: tuple[Number, Number] | None = Field(
        None, description="The final scores that count as 0 and 1 beside other environments'."
    )

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.score_range and self.score_range[0] >= self.score_range[1]:
            raise Problem(("score_range",), "must be a low score, and then a higher one.")
        return self


EnvOrId = Annotated[
    Env,
    BeforeValidator(
        lambda value: {"id": value} if isinstance(value, str) else value,
        json_schema_input_type=str | Env,
    ),
]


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
    init_from: str | None = Field(None, description="A run or an export that every run fine-tunes.")
    log_info: tuple[str, ...] = Field((), description="Numbers of info to log for each episode.")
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

    @field_validator("stop_at")
    @classmethod
    def _check_stop_at(cls, value: float | str | None) -> float | str | None:
        if not isinstance(value, str) or fold(value) == "solved":
            return value
        with suppress(ValueError):
            if math.isfinite(number := float(value)):
                return number
        raise ValueError(f"must be a return, such as 475, or the word solved, not {value[:60]!r}.")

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
