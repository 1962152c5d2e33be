"""The base of every validated document, and validation errors as one plain message."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from qvkeras.errors import InputError, suggest

Location = tuple[str | int, ...]
AUTO = "auto"


class Problem(ValueError):
    """A fault that a validator found at a place below the model it checks."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location

    def as_error(self, source: str) -> InputError:
        return InputError(": ".join(filter(None, [source, _dotted(self.location), str(self)])))


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise Problem((str(key),), f"unknown key. {cls._hint(str(key), known)}")
        return data

    @classmethod
    def _hint(cls, key: str, known: list[str]) -> str:
        for name, field in cls.model_fields.items():
            for kind in (field.annotation, *get_args(field.annotation)):
                if key in getattr(kind, "model_fields", ()):
                    return f"Did you mean '{name}.{key}'?"
        return suggest(key, known)


def fold(name: str) -> str:
    """A name without the differences that people do not mean: letter case, and - for _."""
    return name.strip().casefold().replace("-", "_")


def as_list(value: Any) -> Any:
    """Take `64` and `64,64` as people type them."""
    if isinstance(value, str):
        return value.strip("()").split(",")
    return [value] if isinstance(value, int) else value


def choice(*options: str) -> BeforeValidator:
    """Accept one of these words, however it is capitalised."""

    def pick(value: Any) -> str:
        if (word := fold(str(value))) in options:
            return word
        raise ValueError(f"{_shown(value)} is not known here. {suggest(str(value), options)}")

    schema = Annotated[str, Field(json_schema_extra={"enum": list(options)})]
    return BeforeValidator(pick, json_schema_input_type=schema)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false.")
    return value


def _printable(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("must be one line of visible text.")
    return text


NUMERIC = BeforeValidator(_not_boolean)
MAX_COUNT = 10**12
Number = Annotated[float, Field(), NUMERIC]
Fraction = Annotated[float, Field(ge=0, le=1), NUMERIC]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT), NUMERIC]
Positive = Annotated[int, Field(ge=1, le=MAX_COUNT), NUMERIC]
Name = Annotated[str, Field(max_length=100), AfterValidator(_printable)]

M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], data: Any, source: str | Callable[[Location], str]) -> M:
    """Check `data`. `source` names where it came from, or where a given part of it did."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        cause = first.get("ctx", {}).get("error")
        # Pydantic adds the branch of a union to the path, in brackets.
        location = tuple(part for part in first["loc"] if not str(part).startswith("["))
        location += getattr(cause, "location", ())
        if cause is not None:
            message = str(cause)
        elif first["type"] == "missing":
            message = "is missing. Add it."
        elif first["type"] in ("model_type", "dict_type"):
            message = f"must be an object with keys, not {_shown(first['input'])}."
        else:
            message = f"{first['msg']}, not {_shown(first['input'])}."
        where = source if isinstance(source, str) else source(location)
        raise Problem(location, message).as_error(where) from None


def _dotted(location: Sequence[str | int]) -> str:
    return ".".join(str(part)[:60] for part in location)


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
