"""The tables, the figures and the report: fingerprinted folders that are copied to fixed names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact

# Each kind of summary, in the order in which they are made, and the files that it holds.
SUMMARY_FILES = {
    "tables": ("scores.csv", "claims.csv", "tables", "manifest.json"),
    "figures": ("figures",),
    "report": ("report.html", "provenance.json"),
}
# In the report's own folder: what a run prints at its end.
FINDINGS_FILE = "findings.txt"


@dataclass(frozen=True, eq=False)
class Summary(Artifact):
    """One kind of final output, for one set of results and settings."""

    stage = "summaries"
    main_file = ""  # Snakemake knows the whole folder.
    version = 10
    outlives_its_inputs = False
    run_folder: Path
    kind: str
    sources: list[Artifact]
    own_settings: dict[str, Any]

    @property
    def root(self) -> Path:
        return self.run_folder

    @property
    def label(self) -> str:
        return self.kind

    def settings(self) -> dict[str, Any]:
        return {"inputs": sorted(each.name for each in self.sources), **self.own_settings}

    def needs(self) -> list[Artifact]:
        return self.sources

    @property
    def marker(self) -> Path:
        """While this file exists, whatever has one of this kind's fixed names is a copy of it."""
        return self.root / ".state" / "current" / self.name

    @property
    def copies(self) -> list[Path]:
        """Its fixed names."""
        return [self.root / name for name in SUMMARY_FILES[self.kind]]

    @property
    def is_in_place(self) -> bool:
        """Whether it is made, and copied to its fixed names."""
        return self.is_finished and all(map(Path.exists, (self.marker, *self.copies)))
