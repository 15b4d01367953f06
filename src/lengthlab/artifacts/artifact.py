"""A folder that one job makes, named after everything that its content depends on."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar


def fingerprint_of(settings: Any) -> str:
    """A short hash of plain data, whatever the order of its keys."""
    return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


class Artifact(ABC):
    """The output of one job."""

    stage: ClassVar[str]
    # A folder appears whole or not at all, so this one file stands for it in the DAG.
    main_file: ClassVar[str]
    # Raise it when a change to the code changes what the stage writes.
    version: ClassVar[int] = 1

    @property
    @abstractmethod
    def root(self) -> Path:
        """The folder that holds its stage."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The readable part of its name."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that the content depends on, upstream fingerprints included."""

    @abstractmethod
    def needs(self) -> list["Artifact"]:
        """What its job reads."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([self.stage, self.version, self.settings()])

    @cached_property
    def name(self) -> str:
        return f"{self.label}_{self.fingerprint}"

    @cached_property
    def folder(self) -> Path:
        return self.root / self.stage / self.name

    @cached_property
    def path(self) -> str:
        """What Snakemake knows it by."""
        return str(self.folder / self.main_file)
