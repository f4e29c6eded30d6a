"""Frozen dataclasses seen as flat, dotted settings: what `--set` and `overrides=` change."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from crosslab.errors import UserError, unknown_name

type Finite = Annotated[float, Field(allow_inf_nan=False)]
type Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
type NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
type Fraction = Annotated[float, Field(ge=0, le=1)]
type Count = Annotated[int, Field(gt=0)]
type Interval = Annotated[tuple[NonNegative, NonNegative], AfterValidator(_in_order)]
type PositiveInterval = Annotated[tuple[Positive, Positive], AfterValidator(_in_order)]

DEFAULT_FORCE_PENALTY = 1.0
"""The weight of `--force-penalty` and of a plan's `penalty`. At 10, PhysX learns no insertion."""


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound comes first")
    return bounds


def is_under(key: str, sections: Iterable[str]) -> bool:
    """Return whether a dotted key is one of `sections`, or lies inside one."""
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def flatten(config: Any) -> dict[str, Any]:
    """Return every setting by dotted key, with the values that JSON would give back."""
    flat: dict[str, Any] = {}
    for field in fields(config):
        value = getattr(config, field.name)
        if is_dataclass(value):
            flat |= {f"{field.name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            flat[field.name] = json.loads(json.dumps(value))
    return flat


def as_typed(value: object) -> str:
    """Return a value as `--set` takes it."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def typed_names(words: Iterable[str]) -> list[str]:
    """Return the names in a list as people type it, with commas or spaces between."""
    return re.findall(r"[^,\s]+", " ".join(words))


def override[Config](config: Config, changes: Mapping[str, object]) -> Config:
    """Return a copy with the changes, given as values or as the text that a user typed."""
    known = flatten(config)
    for key, value in changes.items():
        if key not in known:
            raise unknown_name("setting", key, known)
        try:
            config = _replaced(config, key.split("."), value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input", "it", 1)
            reason = reason.removeprefix("Value error, ").replace(
                "Field required", "too few values"
            )
            raise UserError(f"{key} cannot be {value!r}: {reason}") from None
    return config


def _replaced(config: Any, path: list[str], value: object) -> Any:
    name, *rest = path
    current = getattr(config, name)
    if rest:
        return replace(config, **{name: _replaced(current, rest, value)})
    if isinstance(value, str) and isinstance(current, tuple):
        value = [part.strip() for part in value.strip("[]() ").split(",") if part.strip()]
    elif isinstance(value, str) and value.lower() == "none":
        value = None
    hint = get_type_hints(type(config), include_extras=True)[name]
    return replace(config, **{name: TypeAdapter(hint).validate_python(value)})
