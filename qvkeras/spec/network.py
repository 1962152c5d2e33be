"""The settings that shape an agent's networks."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from qvkeras.spec.model import AUTO, NUMERIC, Model, Problem, as_list, choice

MAX_LAYERS = 16
MAX_UNITS = 4096
MAX_PARAMETERS = 50_000_000

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_UNITS), NUMERIC], ...],
    Field(max_length=MAX_LAYERS),
    BeforeValidator(as_list),
]
_Filters = Annotated[int, Field(ge=1, le=512), NUMERIC]
_Pixels = Annotated[int, Field(ge=1, le=32), NUMERIC]
Convolutions = Annotated[
    tuple[tuple[_Filters, _Pixels, _Pixels], ...], Field(min_length=1, max_length=MAX_LAYERS)
]


class Network(Model):
    type: Annotated[str, choice(AUTO, "mlp", "cnn", "table")] = AUTO
    conv: Convolutions | None = Field(
        None,
        description="[filters, kernel, stride] for each layer on an image. Default: a published "
        "CNN that suits its size, with a Dense layer of its own.",
    )
    conv_norm: bool = Field(False, description="Layer normalization inside the CNN.")
    hidden: Widths = Field(description="Dense layers of the trunk, after any CNN.")
    head_hidden: Widths = Field((), description="Dense layers of each head or dueling stream.")
    shared_trunk: bool = Field(False, description="All heads train one trunk.")
    activation: Annotated[str, choice("relu", "leaky_relu", "elu", "gelu", "silu", "tanh")] = "relu"
    layer_norm: bool = False
    noisy: bool = Field(False, description="Explore by learned noise on the Dense layers' weights.")
    initializer: Annotated[str, choice("glorot", "fan_in")] = "glorot"
    standardize: bool = Field(False, description="Scale inputs by their running mean and spread.")
    precision: Annotated[str, choice("float32", "bfloat16", AUTO)] = Field(
        "float32", description="Of the trunk's arithmetic in training. Weights stay float32."
    )
    channels: Annotated[str, choice(AUTO, "first", "last")] = AUTO

    @property
    def hidden_weights(self) -> int:
        return sum(a * b for a, b in pairwise(self.hidden + self.head_hidden))

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.hidden_weights > MAX_PARAMETERS:
            raise Problem(
                ("hidden",),
                f"makes {self.hidden_weights:,} weights: over {MAX_PARAMETERS:,}, the limit.",
            )
        if self.noisy and self.type == "table":
            raise Problem(("noisy",), "is for networks. A table explores by epsilon alone.")
        return self
