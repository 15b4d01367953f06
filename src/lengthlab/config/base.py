"""What every section of the config shares."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self, TypeVar, cast, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from lengthlab.migration.implied import implied_values

Item = TypeVar("Item")
MAX_LIST = 1_000


class Settings(BaseModel):
    """A section of the config. It is frozen, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys_and_misread_numbers(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for key, value in data.items():
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", str(key), list(cls.model_fields)))
                # config/files.py finds these by their line. `--config` and Python have no lines.
                if isinstance(value, bool | str):
                    wanted = number_type(cls.model_fields[key].annotation)
                    if wanted and (cause := misread_number(value, wanted)):
                        raise ValueError(f"{key}: {cause}")
        return data

    def departures(self) -> dict[str, Any]:
        """The settings off their defaults, for labels and messages. Never for a fingerprint."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def resolved(self, *keys: str) -> dict[str, Any]:
        """These settings, or else all, as fingerprints hold them; see migration/implied.py."""
        values = self.model_dump(mode="json", include=set(keys) or None)
        implied = implied_values(type(self))
        return {
            key: value
            for key, value in values.items()
            if key not in implied or value != implied[key]
        }

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> Self:
        """Settings that were read back from disk. Today's defaults play no part in them."""
        return cls.model_validate({**implied_values(cls), **settings})


def number_type(annotation: Any) -> type | None:
    """int or float, if a setting holds only such numbers: alone, in a list or in a mapping."""
    if annotation in (int, float):
        return cast(type, annotation)
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        parts = parts[:1]
    elif get_origin(annotation) is dict:
        parts = parts[1:]
    kinds = {number_type(part) for part in parts if part not in (type(None), Ellipsis)}
    return kinds.pop() if len(kinds) == 1 else None


def misread_number(value: bool | str, wanted: type) -> str | None:
    """Why pydantic would take this for another number than was meant, if it would."""
    if isinstance(value, bool):
        return f"{str(value).lower()} is no number; write one in digits"
    if wanted is int and re.fullmatch(r"[1-9]\d{0,2}([.,' ]\d{3})+", value):
        digits = "".join(filter(str.isdigit, value))
        return f"{value} is not a plain count; write digits alone, as in {digits}"
    return None


def unknown(what: str, value: str, allowed: list[str]) -> str:
    """The message for a name that is not allowed, with the nearest one that is."""
    nearest = get_close_matches(value, allowed, 1)
    guess = f" (did you mean {nearest[0]!r}?)" if nearest else ""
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
        if fault["type"] == "too_short" and any(earlier.startswith(key) for earlier in faults):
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
    if not isinstance(value, list | tuple):
        return [value]
    if len(value) > MAX_LIST:
        raise ValueError(f"it lists {len(value):,} values, over the limit of {MAX_LIST:,}")
    return value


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
# Lists of distinct values, for which one value may stand. SomeOf may not be empty.
AnyOf = Annotated[tuple[Item, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
SomeOf = Annotated[AnyOf[Item], Field(min_length=1)]
