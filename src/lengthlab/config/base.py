"""What every section of the config shares."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

Item = TypeVar("Item")


class Settings(BaseModel):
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
    guess = "".join(f" (did you mean {near!r}?)" for near in get_close_matches(value, allowed, 1))
    return f"unknown {what} {value!r}{guess}; allowed: {', '.join(allowed) or 'none is defined'}"


def by_kind(kinds: Mapping[str, type[Settings]]) -> Callable[[Any], Any]:
    """A validator that picks the class by the `kind` key, so errors speak of that class alone."""

    def validate(data: Any) -> Any:
        if isinstance(data, Settings):
            return data
        if not isinstance(data, Mapping) or "kind" not in data:
            raise ValueError(f"needs the key 'kind'; allowed: {', '.join(kinds)}")
        if str(data["kind"]) not in kinds:
            raise ValueError(unknown("kind", str(data["kind"]), list(kinds)))
        return kinds[data["kind"]].model_validate(data)

    return validate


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
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
AnyOf = Annotated[tuple[Item, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
SomeOf = Annotated[AnyOf[Item], Field(min_length=1)]
