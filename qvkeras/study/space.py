"""A search space: the settings that tuning varies, and over which values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from qvkeras.runs.config import RunConfig
from qvkeras.spec.documents import check_depth, read_document
from qvkeras.spec.model import Model, Number, Problem, validate
from qvkeras.spec.registry import Reference
from qvkeras.spec.schedule import Schedule

MAX_DIMENSIONS = 32
MAX_CHOICES = 64


class Range(Model):
    low: Number
    high: Number
    log: bool = False
    integer: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.high <= self.low:
            raise Problem(("high",), "must be above low.")
        if self.log and self.low <= 0:
            raise Problem(("low",), "must be above 0 on a log scale.")
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise Problem(("integer",), "needs whole numbers for low and high.")
        return self


Dimension = Annotated[
    Annotated[Range, Tag("[range]")]
    | Annotated[list[Any], Field(min_length=1, max_length=MAX_CHOICES), Tag("[choices]")],
    Discriminator(lambda value: "[choices]" if isinstance(value, list) else "[range]"),
]


class Space(Model):
    format_version: Literal[1] = 1
    settings: dict[str, Dimension] = Field(min_length=1, max_length=MAX_DIMENSIONS)

    def draw(self, trial: Any) -> dict[str, Any]:
        """Ask an Optuna trial for a value of each setting."""
        return {key: _draw(trial, key, self.settings[key]) for key in sorted(self.settings)}

    def extremes(self) -> list[dict[str, Any]]:
        """Each choice and each end of a range, alone: enough to catch a wrong key or value."""
        return [
            {key: value}
            for key, dimension in self.settings.items()
            for value in (dimension if isinstance(dimension, list) else _ends(dimension))
        ]


def load_space(reference: Reference) -> Space:
    if isinstance(reference, Mapping):
        source, document = "the space", dict(reference)
    else:
        source, document = str(reference), read_document(Path(reference))
    check_depth(document, source)
    return validate(Space, document, source)


def default_dimensions(config: RunConfig) -> dict[str, Range | list[Any]]:
    """The settings that matter most, around their present values, where the agent uses them."""
    settings, epsilon = config.settings, config.settings.exploration.epsilon
    dimensions: dict[str, Range | list[Any]] = {"gamma": [0.95, 0.98, 0.99, 0.995]}
    if isinstance(rate := settings.optimizer.learning_rate, float):
        dimensions["optimizer.learning_rate"] = _around(rate, 10)
    elif rate.start > 10 * rate.end:
        dimensions["optimizer.learning_rate.start"] = _around(rate.start, 10)
    if settings.replay.type != "none":
        dimensions["batch_size"] = [16, 32, 64, 128]
    if config.agent.lagging and settings.target_network and settings.target_network.tau:
        dimensions["target_network.tau"] = _around(settings.target_network.tau, 5)
    if any(head.is_mixed for head in config.agent.heads.values()):
        dimensions["q_weight"] = Range(low=0, high=0.4)
    for name, head in config.agent.heads.items():
        if "temperature" in (parameters := head.rule.parameters | head.parameters):
            dimensions[f"heads.{name}.parameters.temperature"] = _around(
                parameters["temperature"], 10
            )
    greedy = settings.exploration.type == "epsilon_greedy"
    if greedy and isinstance(epsilon, Schedule) and epsilon.over:
        over = Range(low=-(-epsilon.over // 5), high=2 * epsilon.over, log=True, integer=True)
        dimensions["exploration.epsilon.over"] = over
    return dimensions


def _around(value: float, factor: float) -> Range:
    return Range(low=value / factor, high=max(value, min(value * factor, 1)), log=True)


def _ends(span: Range) -> list[Any]:
    return [int(end) if span.integer else end for end in (span.low, span.high)]


def _draw(trial: Any, key: str, dimension: Range | list[Any]) -> Any:
    if isinstance(dimension, list):  # by index, because Optuna's choices cannot be schedules
        return dimension[trial.suggest_categorical(key, list(range(len(dimension))))]
    low, high = _ends(dimension)
    if dimension.integer:
        return trial.suggest_int(key, low, high, log=dimension.log)
    value = trial.suggest_float(key, low, high, log=dimension.log)
    return min(max(float(f"{value:.3g}"), low), high)  # digits beyond these are noise
