"""manifest.json: where a run's outputs and models lie, and choosing among its systems."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from lengthlab.config.base import unknown
from lengthlab.errors import LengthlabError
from lengthlab.migration.stored import upgrade_manifest
from lengthlab.models.opening import ModelFiles
from lengthlab.storage import read_json, write_json


@dataclass(frozen=True)
class StoredDecode:
    """A decode that gives a system all of its outputs, or those for some sentences."""

    outputs: str
    model: str  # a key of the manifest's `models`
    sentences: list[int] | None = None


@dataclass(frozen=True)
class System:
    """One model and decoder on one test set. A routed system draws on several models."""

    columns: dict[str, Any]  # its values in scores.csv
    decodes: list[StoredDecode]


@dataclass(frozen=True)
class StoredTest:
    """A test set as one study sees it, and that study's systems on it."""

    text: str
    slices: dict[str, list[int]]  # the sentences in each
    systems: list[System]
    join: int = 1


@dataclass(frozen=True)
class Manifest:
    """All that `lengthlab.load` needs beside the files that it names."""

    tests: list[StoredTest]
    models: dict[str, ModelFiles]

    def save(self, path: Path) -> None:
        write_json(path, asdict(self), indent=None)

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        content = read_json(path)
        upgrade_manifest(content)
        return TypeAdapter(cls).validate_python(content)


# A truncation study's name for the corpus as it is.
_SAME_VIEW = {"prefix-100": "full"}


def as_list(value: Any) -> list[Any]:
    """A filter is one value, or several of which any may match."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def matching(manifest: Manifest, filters: Mapping[str, Any]) -> list[tuple[StoredTest, System]]:
    """The systems that pass every filter. A value that matches none is an error."""
    everything = [(test, system) for test in manifest.tests for system in test.systems]
    columns = list(dict.fromkeys(name for _, system in everything for name in system.columns))
    chosen = everything
    for column, wanted in filters.items():
        if column not in columns:
            raise LengthlabError(unknown("filter", column, columns))
        present = {_comparable(column, system.columns[column]) for _, system in everything}
        for value in as_list(wanted):
            if _comparable(column, value) not in present:
                raise LengthlabError(unknown(column, str(value), _values(everything, column)))
        values = {_comparable(column, value) for value in as_list(wanted)}
        passing = [
            (test, system)
            for test, system in chosen
            if _comparable(column, system.columns[column]) in values
        ]
        if not passing:
            raise LengthlabError(
                f"no system has {column}={wanted!r} together with the filters before it; "
                f"those have: {', '.join(_values(chosen, column))}"
            )
        chosen = passing
    return chosen


def differences(systems: list[tuple[StoredTest, System]], columns: Iterable[str]) -> Iterator[str]:
    """Each of the columns in which the systems differ, with its values."""
    for column in columns:
        if len(values := _values(systems, column)) > 1:
            yield f"{column} ({', '.join(values)})"


def _values(systems: list[tuple[StoredTest, System]], column: str) -> list[str]:
    return list(dict.fromkeys(str(system.columns[column]) for _, system in systems))


def _comparable(column: str, value: Any) -> Any:
    """One spelling for values that mean the same, such as 1, 1.0 and "1"."""
    if column in ("seed", "label_smoothing"):
        return float(value) if re.fullmatch(r"\d+(\.\d*)?", str(value)) else value
    return _SAME_VIEW.get(value, value) if column == "view" else str(value)
