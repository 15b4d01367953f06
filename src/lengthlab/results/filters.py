"""Choosing systems by the columns of scores.csv."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lengthlab.config.base import unknown
from lengthlab.errors import LengthlabError
from lengthlab.results.manifest import Manifest, StoredTest, System

# A truncation study's name for the corpus as it is.
_SAME_VIEW = {"prefix-100": "full"}


def as_list(value: Any) -> list[Any]:
    """A filter is one value, or several of which any may match."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def matching(manifest: Manifest, filters: Mapping[str, Any]) -> list[tuple[StoredTest, System]]:
    """The systems that pass every filter. A value that matches none is an error."""
    everything = [(test, system) for test in manifest.tests for system in test.systems]
    found = everything
    for column, wanted in filters.items():
        columns = list(dict.fromkeys(name for _, each in everything for name in each.columns))
        if column not in columns:
            raise LengthlabError(unknown("filter", column, columns))
        values = {_compared(column, value): value for value in as_list(wanted)}
        present = {_compared(column, each.columns[column]) for _, each in everything}
        for value in values.keys() - present:
            raise LengthlabError(unknown(column, str(values[value]), _values(everything, column)))
        passing = [pair for pair in found if _compared(column, pair[1].columns[column]) in values]
        if not passing:
            raise LengthlabError(
                f"no system has {column}={wanted!r} together with the filters before it; "
                f"those have: {', '.join(_values(found, column))}"
            )
        found = passing
    return found


def differences(systems: list[tuple[StoredTest, System]], columns: Iterable[str]) -> Iterator[str]:
    """Each of the columns in which the systems differ, with its values."""
    for column in columns:
        if len(values := _values(systems, column)) > 1:
            yield f"{column} ({', '.join(values)})"


def _values(systems: list[tuple[StoredTest, System]], column: str) -> list[str]:
    return list(dict.fromkeys(str(system.columns[column]) for _, system in systems))


def _compared(column: str, value: Any) -> Any:
    if column in ("seed", "label_smoothing"):
        return float(value) if re.fullmatch(r"\d+(\.\d*)?", str(value)) else value
    return _SAME_VIEW.get(value, value) if column == "view" else str(value)
