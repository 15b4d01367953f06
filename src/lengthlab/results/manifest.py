"""manifest.json: where a run's outputs and models lie, in paths from the run's own folder."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lengthlab.config.base import unknown
from lengthlab.errors import LengthlabError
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
        def system(stored: dict[str, Any]) -> System:
            columns = {**stored["columns"], "join": stored["columns"].get("join", 1)}
            return System(columns, [StoredDecode(**each) for each in stored["decodes"]])

        content = read_json(path)
        tests = [
            StoredTest(**{**each, "systems": list(map(system, each["systems"]))})
            for each in content["tests"]
        ]
        return cls(tests, {name: ModelFiles(**each) for name, each in content["models"].items()})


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
