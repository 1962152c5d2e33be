"""A setting that is a number, or that moves over a run."""

from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, model_validator

from qvkeras.spec.model import NUMERIC, Model, Number, Positive, Problem, choice

Unit = Annotated[str, choice("steps", "episodes")]


class Schedule(Model):
    """A number that moves from `start` to `end`, then stays there."""

    start: Number
    end: Number
    over: Positive | None = Field(None, description="Move in a straight line over this many units.")
    share: Annotated[float, Field(gt=0, le=1), NUMERIC] | None = Field(
        None, description="Or over this share of the run's first budget, if that is shorter."
    )
    decay: Annotated[float, Field(gt=0, lt=1), NUMERIC] | None = Field(
        None, description="Multiply by this factor each unit."
    )
    unit: Unit = "steps"

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if bool(self.over or self.share) == bool(self.decay):
            raise ValueError(
                "a schedule needs either 'over' or 'share' (linear), or 'decay' (exponential)."
            )
        if self.decay is not None and self.end > self.start:
            raise Problem(("end",), "cannot be above start in a decay. Use 'over' to rise.")
        return self


Scheduled = Annotated[
    Annotated[Number, Tag("[number]")] | Annotated[Schedule, Tag("[schedule]")],
    Discriminator(lambda value: "[schedule]" if isinstance(value, dict | Schedule) else "[number]"),
]


def extremes(value: float | Schedule) -> tuple[float, float]:
    """The lowest and the highest value that a setting takes."""
    if isinstance(value, Schedule):
        return min(value.start, value.end), max(value.start, value.end)
    return value, value


def check_fraction(value: float | Schedule, name: str) -> None:
    low, high = extremes(value)
    if low < 0 or high > 1:
        raise Problem((name,), f"must stay between 0 and 1, not {low if low < 0 else high}.")
