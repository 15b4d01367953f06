"""What the tables, the figures and the report share: each is an artifact, copied to fixed names.

An empty *marker* file, named after a summary, tells Snakemake whose copies those are.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from lengthlab.storage import fresh_folder, remove
from lengthlab.store.artifact import Artifact
from lengthlab.store.digests import content_digest
from lengthlab.studies.experiments import Experiments


@dataclass(frozen=True, eq=False)
class Summary(Artifact):
    """One kind of final output, for one set of results and settings."""

    stage = "summaries"
    main_file = ""  # Snakemake knows the whole folder.
    version = 11
    outlives_its_inputs = False
    fixed_names: ClassVar[tuple[str, ...]]  # what is copied to the top of the run's folder
    experiments: Experiments

    @property
    def root(self) -> Path:
        return self.experiments.root

    def settings(self) -> dict[str, Any]:
        return {"inputs": sorted(need.name for need in self.needs())}

    def checksum_of_input(self, path: Path) -> str:
        """A cached checksum, as a summary needs every folder of a run but reads few large files."""
        return content_digest(path)

    @property
    def marker(self) -> Path:
        """While this file exists, whatever has one of its fixed names is a copy from it."""
        return self.root / ".state" / "current" / self.name

    @property
    def copies(self) -> list[Path]:
        return [self.root / name for name in self.fixed_names]

    @property
    def is_in_place(self) -> bool:
        """Whether it is made, and copied to its fixed names."""
        return self.is_finished and all(map(Path.exists, (self.marker, *self.copies)))

    def copy_to_fixed_names(self) -> None:
        """Copy through a scratch folder, so that a kill leaves each copy whole or absent."""
        scratch = fresh_folder(self.root / ".state" / f"{self.label}.partial")
        shutil.copytree(self.folder, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
        for name in self.fixed_names:
            remove(self.root / name)
            (scratch / name).replace(self.root / name)
            remove(self.root / "outdated" / name)
        remove(scratch)
        with suppress(OSError):  # It stays while it holds what a later job is to replace.
            (self.root / "outdated").rmdir()


def retire(summaries: list[Summary], missing_marker: Path) -> None:
    """Move aside the copies from other settings, so that a failed run leaves none in sight."""
    first = [summary.marker for summary in summaries].index(missing_marker)
    # Each summary is made from the one before it, so the later ones are outdated too.
    for summary in summaries[first:]:
        for marker in summary.marker.parent.glob(f"{summary.label}_*"):
            marker.unlink()
        for copy in filter(Path.exists, summary.copies):
            aside = summary.root / "outdated" / copy.name
            remove(aside)
            aside.parent.mkdir(exist_ok=True)
            copy.replace(aside)
    missing_marker.touch()
