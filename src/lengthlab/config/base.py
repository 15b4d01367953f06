"""What every section of the config shares."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

Item = TypeVar("Item")


class Settings(BaseModel):
    """A section of the config. It is frozen, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", str(key), list(cls.model_fields)))
        return data

    def departures(self) -> dict[str, Any]:
        """The settings off their defaults, so that a new setting keeps old fingerprints."""
        return self.model_dump(mode="json", exclude_defaults=True)


def unknown(what: str, value: str, allowed: list[str]) -> str:
    """The message for a name that is not allowed, with the nearest one that is."""
    guess = "".join(f" (did you mean {near!r}?)" for near in get_close_matches(value, allowed, 1))
    return f"unknown {what} {value!r}{guess}; allowed: {', '.join(allowed) or 'none is defined'}"


def kind_of(data: Any, allowed: list[str]) -> str:
    """The `kind` key of a section. Choosing the class by it keeps errors to that class alone."""
    if not isinstance(data, Mapping) or "kind" not in data:
        raise ValueError(f"needs the key 'kind'; allowed: {', '.join(allowed)}")
    if str(data["kind"]) not in allowed:
        raise ValueError(unknown("kind", str(data["kind"]), allowed))
    return str(data["kind"])


def describe_faults(error: ValidationError, prefix: str = "") -> str:
    """pydantic's findings in one line, each after the path of its key."""
    faults: dict[str, str] = {}
    for fault in error.errors():
        key = ".".join(str(step) for step in (prefix, *fault["loc"]) if step not in ("", "[key]"))
        # A list whose only item is at fault is also reported as too short.
        if fault["type"] == "too_short" and any(other.startswith(key) for other in faults):
            continue
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {fault['input']!r:.60}"
        faults[key] = message
    return "; ".join(f"{key}: {message}" if key else message for key, message in faults.items())


def require_known(key: str, what: str, names: Iterable[str], allowed: list[str]) -> None:
    """Refuse the first of the names under `key` that is not allowed."""
    for name in names:
        if name not in allowed:
            raise ValueError(f"{key}: {unknown(what, name, allowed)}")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Item, ...]) -> tuple[Item, ...]:
    for position, value in enumerate(values):
        if value in values[:position]:
            raise ValueError(f"{value!r} is listed twice; each value is allowed once")
    return values


def _safe_name(name: str) -> str:
    plain = name.isascii() and all(letter.isalnum() or letter in "._-" for letter in name)
    if not (plain and name[:1].isalnum() and len(name) <= 40):
        raise ValueError(
            f"{name!r} cannot name a folder; allowed: up to 40 ASCII letters, digits, "
            "'.', '_' and '-', starting with a letter or digit"
        )
    return name


Name = Annotated[str, AfterValidator(_safe_name)]
Span = tuple[int, int]  # the least and the greatest length
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
AnyOf = Annotated[tuple[Item, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
SomeOf = Annotated[AnyOf[Item], Field(min_length=1)]
