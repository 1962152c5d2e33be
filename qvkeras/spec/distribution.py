"""What a head's `distribution` says."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from qvkeras.spec.model import NUMERIC, Model, Number, Problem, choice

_OWNERS = {
    "low": ("categorical", "hl_gauss"),
    "high": ("categorical", "hl_gauss"),
    "kappa": ("quantile",),
    "sigma": ("hl_gauss",),
}


class DistributionSpec(Model):
    type: Annotated[str, choice("categorical", "quantile", "hl_gauss")]
    atoms: Annotated[int, Field(ge=2, le=1024), NUMERIC] = Field(
        51, description="How many atoms, quantiles or bins."
    )
    low: Number | None = Field(None, description="The lowest atom, in the rewards' own units.")
    high: Number | None = Field(None, description="The highest. Default: the atoms fit any units.")
    kappa: Annotated[float, Field(ge=0), NUMERIC] | None = Field(
        None, description="Quantile: where the loss turns from squared to straight. Default: 0.1."
    )
    sigma: Annotated[float, Field(gt=0, le=100), NUMERIC] | None = Field(
        None, description="HL-Gauss: the target's spread, in bins. Default: 0.75."
    )

    @property
    def is_of_returns(self) -> bool:
        """HL-Gauss learns only the mean."""
        return self.type != "hl_gauss"

    @property
    def has_support(self) -> bool:
        return self.type != "quantile"

    @property
    def range(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)

    @model_validator(mode="after")
    def _check_fields_fit(self) -> Self:
        for field, owners in _OWNERS.items():
            if getattr(self, field) is not None and self.type not in owners:
                raise Problem((field,), f"belongs to {' and '.join(owners)} only. Remove it.")
        if (self.low is None) != (self.high is None):
            raise Problem(("low",), "give both low and high, or neither.")
        if self.range and self.range[0] >= self.range[1]:
            raise Problem(("high",), "must be above low.")
        if self.has_support and not self.range and self.atoms < 21:
            raise Problem(("atoms",), "must be at least 21, unless low and high are given.")
        return self
