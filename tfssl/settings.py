"""The base class of all user-configurable settings, and operations on nested settings."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import pydantic

from tfssl.errors import UserError

Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]

_VARIANT_KEYS = ("name", "policy")  # They select an optimizer or an augmentation, each with defaults of its own.
_ATOMIC_KEYS = ("drops",)  # Mappings that are one value, and are replaced rather than merged.


class Settings(pydantic.BaseModel):
    """Typed, immutable settings. An unknown key raises an error that lists the valid keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"Unknown key {key!r}. Valid keys: {', '.join(cls.model_fields)}.")
        return values


@contextlib.contextmanager
def translate_validation_errors(*prefix: str) -> Iterator[None]:
    """Converts a pydantic error into a `UserError` with one line for each invalid key, below the keys `prefix`."""
    try:
        yield
    except pydantic.ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join(map(str, (*prefix, *problem["loc"])))
            if problem["type"] == "value_error":
                message = str(problem["ctx"]["error"])
            else:
                message = f"{problem['msg']}, got {problem['input']!r}."
            lines.append(f"{key}: {message}" if key else message)
        raise UserError("\n".join(lines)) from None


def merge_settings(base: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    """Merges nested settings. A different optimizer `name` or augmentation `policy` discards its siblings in `base`."""
    if any(key in base and key in override and base[key] != override[key] for key in _VARIANT_KEYS):
        return dict(override)
    merged = dict(base)
    for key, value in override.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping) and key not in _ATOMIC_KEYS:
            merged[key] = merge_settings(merged[key], value)
        else:
            merged[key] = value
    return merged


def expand_dotted_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Converts `{"a.b": 1}` to `{"a": {"b": 1}}`."""
    nested: dict[str, Any] = {}
    for dotted_key, value in settings.items():
        first_key, *inner_keys = str(dotted_key).split(".")
        for key in reversed(inner_keys):
            value = {key: value}
        nested = merge_settings(nested, {first_key: value})
    return nested


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Converts `{"a": {"b": 1}}` to `{"a.b": 1}`."""
    flattened: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and value and key not in _ATOMIC_KEYS:
            flattened |= {f"{key}.{inner_key}": leaf for inner_key, leaf in flatten_settings(value).items()}
        else:
            flattened[key] = value
    return flattened
