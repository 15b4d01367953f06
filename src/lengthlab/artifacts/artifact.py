"""A folder that one job makes, named after everything that its content depends on."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar

SPARES = ".spares"  # See pipeline/spares.py.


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
    # False for what is cheap and must follow its inputs, if they are ever made again.
    outlives_its_inputs: ClassVar[bool] = True
    # True for what takes hours, and is guarded against Snakemake's cleaning up.
    is_costly: ClassVar[bool] = False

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

    @property
    def resume_folder(self) -> Path:
        """Where its job saves its progress. No rule declares it, so Snakemake leaves it alone."""
        return self.root / "resume" / self.name

    @property
    def is_finished(self) -> bool:
        return Path(self.path).exists()

    @property
    def has_spares(self) -> bool:
        """Whether its job would only have to put its files back."""
        return (self.folder / SPARES / self.main_file).exists()

    @property
    def is_done(self) -> bool:
        """Whether its work is done, even if Snakemake has yet to learn of it."""
        return self.is_finished or self.has_spares

    def leftovers(self) -> list[Path]:
        """Folders that are of no use once Snakemake knows that this is finished."""
        return []

    def inputs(self) -> list["Artifact"]:
        """The needs that Snakemake is told of.

        It deletes and remakes all that lies below a lost or newer input. So once this is
        finished, it has only those inputs that are as it found them.
        """
        if self.is_costly and self.has_spares:
            return []
        if not (self.outlives_its_inputs and self.is_finished):
            return self.needs()
        made = Path(self.path).stat().st_mtime
        finished = (each for each in self.needs() if each.is_finished)
        return [each for each in finished if Path(each.path).stat().st_mtime <= made]
