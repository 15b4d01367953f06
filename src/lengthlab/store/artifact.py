"""An *artifact* is the folder that one job makes, named after all that its content depends on.

Snakemake deletes the outputs of a job that it did not see end, and runs the job again. That happens
after Ctrl-C, and whenever a job on a cluster outlives it. So a costly artifact keeps *spares*: hard
links to its files, which a second run of its job only puts back.
"""

import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from lengthlab.config.run import RunSettings
from lengthlab.errors import LengthlabError
from lengthlab.storage import (
    checksum,
    fresh_folder,
    read_json,
    read_record,
    verify,
    write_json,
    write_record,
)
from lengthlab.store.digests import RESULTS, content_digest, fingerprint_of
from lengthlab.store.versions import versions_in_use

logger = logging.getLogger(__name__)

SPARES = ".spares"
# A larger file is checked again only when its size or its times change.
_REREAD_UNDER_BYTES = 2**30


@dataclass(frozen=True)
class Job:
    """Where one job writes, and what it is told of its run. None of this is in a fingerprint."""

    output: Path  # For an artifact, a scratch folder that takes the real one's place on success.
    threads: int = 1
    settings: RunSettings = field(default_factory=RunSettings)
    shared_folder: Path = Path()  # where the jobs of one call of Snakemake leave each other notes
    gpus: int | None = None  # the N of --resources gpu=N
    # The commit that each hub model must have, by its folder's name.
    revisions: Mapping[str, str] = field(default_factory=dict)
    # Given a view's sizes, it refuses one that is too small for a study that trains on it.
    check_view: Callable[[Mapping[str, Any]], None] = lambda summary: None


class Artifact(ABC):
    """A stage is a subclass that gives `settings`, `needs` and `write`."""

    stage: ClassVar[str]
    # A folder appears whole or not at all, so this one file stands for it in the DAG.
    main_file: ClassVar[str]
    # Raise it when a change to the code changes what the stage writes.
    version: ClassVar[int] = 1
    # False for what is cheap and must follow its inputs, if they are ever made again.
    outlives_its_inputs: ClassVar[bool] = True
    # True if it comes out the same each time, so that remaking it outdates nothing.
    is_repeatable: ClassVar[bool] = False
    # True for what takes hours, and so keeps spares.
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
        """All that its content depends on, the fingerprints of its inputs included."""

    @abstractmethod
    def needs(self) -> list["Artifact"]:
        """The artifacts that its job reads."""

    @abstractmethod
    def write(self, job: Job) -> None:
        """Write its files into `job.output`."""

    def facts(self) -> dict[str, Any]:
        """What its record.json says beside checksums and versions."""
        return {}

    def leftovers(self) -> list[Path]:
        """Folders that are of no use once Snakemake knows that this is finished."""
        return []

    # Its name and place.

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([self.stage, self.version, self.settings()])

    @cached_property
    def name(self) -> str:
        return f"{self.label}_{self.fingerprint}"

    @cached_property
    def folder(self) -> Path:
        return self.root.joinpath(self.stage, self.name)

    @cached_property
    def path(self) -> str:
        """The file that Snakemake knows it by."""
        return str(self._main)

    # Planning asks often whether these two exist, and making a Path takes longer than asking.
    @cached_property
    def _main(self) -> Path:
        return self.folder / self.main_file

    @cached_property
    def _spare(self) -> Path:
        return self.folder.joinpath(SPARES, self.main_file)

    @property
    def resume_folder(self) -> Path:
        """Where its job saves its progress. No rule declares it, so Snakemake leaves it alone."""
        return self.root / "resume" / self.name

    # Its state.

    @property
    def is_finished(self) -> bool:
        return self._main.exists()

    @property
    def has_spares(self) -> bool:
        """Whether its job would only have to put its files back."""
        return self._spare.exists()

    @property
    def is_done(self) -> bool:
        """Whether its work is done, even if Snakemake has yet to learn of it."""
        return self.is_finished or self.has_spares

    def inputs(self) -> list["Artifact"]:
        """The needs that Snakemake is told of.

        Snakemake deletes and remakes all that lies below a lost or newer input. So a finished
        artifact declares only the inputs that are still as it found them.
        """
        if self.is_costly and self.has_spares:
            return []
        if not (self.outlives_its_inputs and self.is_finished):
            return self.needs()
        made = self._main.stat().st_mtime
        finished = (need for need in self.needs() if need.is_finished)
        return [need for need in finished if need._main.stat().st_mtime <= made]

    # Making it.

    def make(self, job: Job, copy_of: Path | None = None) -> None:
        """Make the folder, whole or not at all: from its spares, as a copy, or by `write`."""
        if self.has_spares:
            message = "an earlier job finished this, so it is kept; to make it afresh, delete %s"
            logger.info(message, self.folder, extra={"console": True})
            _restore_spares(self.folder)
        else:
            scratch = fresh_folder(job.output)
            try:
                self._fill(job, copy_of)
                shutil.rmtree(self.folder, ignore_errors=True)
                scratch.rename(self.folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(self.resume_folder, ignore_errors=True)

    @property
    def scratch_folder(self) -> Path:
        """Where its job writes."""
        return self.folder.with_name(f"{self.folder.name}.partial")

    def _fill(self, job: Job, copy_of: Path | None) -> None:
        if copy_of:
            self.copy(copy_of, job.output)  # The copy keeps the record of its original.
        else:
            for need in self.needs():
                verify(need.folder, self.checksum_of_input)
            for need in self.needs():
                need.drop_spares()
            self.write(job)
            write_record(job.output, {"versions": versions_in_use(), **self.facts()})
        write_json(job.output / "settings.json", {"version": self.version, **self.settings()})
        if self.is_costly:
            _keep_spares(job.output)

    def checksum_of_input(self, path: Path) -> str:
        """The checksum of a file that it needs. A huge file's is remembered between jobs."""
        if path.stat().st_size >= _REREAD_UNDER_BYTES:
            return content_digest(path)
        return checksum(path)

    def drop_spares(self) -> None:
        """Call it from a job that reads this artifact: that job's start proves Snakemake knows."""
        if self.is_finished:
            for folder in (self.folder / SPARES, *self.leftovers()):
                shutil.rmtree(folder, ignore_errors=True)

    def copy(self, source: Path, output: Path) -> None:
        """Take the files of an equal artifact that is finished under another name."""
        # With hard links, Snakemake's touching of the copy would outdate the other run's scores.
        verify(source)
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(source, output, symlinks=True, ignore=hidden, dirs_exist_ok=True)
        logger.info("Copied from %s", source)


def _keep_spares(folder: Path) -> None:
    files = list(folder.iterdir())
    (folder / SPARES).mkdir()
    with suppress(OSError):  # Not every file system has hard links.
        for file in files:
            os.link(file, folder / SPARES / file.name, follow_symlinks=False)


def _restore_spares(folder: Path) -> None:
    for spare in (folder / SPARES).iterdir():
        with suppress(FileExistsError):
            os.link(spare, folder / spare.name, follow_symlinks=False)


AnyArtifact = TypeVar("AnyArtifact", bound=Artifact)


def distinct(artifacts: Iterable[AnyArtifact]) -> list[AnyArtifact]:
    """One artifact for each folder, in their order."""
    return list({artifact.folder: artifact for artifact in artifacts}.values())


def finished_folders(pattern: str) -> dict[str, list[Path]]:
    """The folders of any run that hold a file such as `models/*/weights`, by their fingerprints."""
    folders = defaultdict(list)
    for file in sorted(RESULTS.glob(f"*/{pattern}")):
        folder = file.parent
        if folder.suffix != ".partial" and _is_readable(folder):
            folders[folder.name.rpartition("_")[2]].append(folder)
    return folders


def _is_readable(folder: Path) -> bool:
    """Another run's damaged folder is no reason to stop this one."""
    try:
        read_json(folder / "settings.json")
        read_record(folder)
    except (LengthlabError, OSError, UnicodeError):
        return False
    return True
