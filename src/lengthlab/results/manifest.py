"""manifest.json: where a run's outputs and models lie, in paths from the run's own folder."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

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
