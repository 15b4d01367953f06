"""One call of Snakemake: the frozen plan that its jobs share, and their notes to each other."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from lengthlab.artifacts.mirror import Mirrored
from lengthlab.artifacts.summaries import FINDINGS_FILE
from lengthlab.config.files import check_config_files
from lengthlab.pipeline.config import load_config, read_plugins
from lengthlab.pipeline.console import Outcome
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable
from lengthlab.plugins.files import Plugins
from lengthlab.storage import read_json, write_json

# Holds the path of the run's folder, and so carries the frozen plan to every job.
RUN_VARIABLE = "LENGTHLAB_RUN"
# Outside results/, which a dry run leaves alone.
_RUNS = Path(".snakemake/lengthlab")


@dataclass(frozen=True)
class Run:
    """A plan, as it was when Snakemake started."""

    plan: Plan
    folder: Path  # It lasts as long as that call of Snakemake.
    gpus: int | None  # the value of --resources gpu=N
    # For the folder of a model or decode, an equal one that is finished under another name.
    reusable: dict[str, str] = field(default_factory=dict)

    @classmethod
    def new(cls, config: dict[str, Any], gpus: int | None, files: Sequence[str] = ()) -> "Run":
        """Plan from the user's files as they are now, and freeze that plan for the jobs."""
        plugins = read_plugins(config)
        try:
            load_config(config, plugins)
        finally:
            # By now every kind of setting is known. A fault with a line is the better one to show.
            check_config_files(files)
        plan = Plan(config, plugins=plugins)
        _ = plan.summaries  # A config that cannot be planned whole leaves nothing behind.
        run = cls(plan, _RUNS / uuid4().hex, gpus, find_reusable(plan))
        frozen = {
            "config": plan.raw,
            "digests": plan.digests,
            "plugins": plan.plugins.sources,
            "mirrored": [asdict(each) for each in plan.mirrored.values()],
            "gpus": gpus,
            "reusable": run.reusable,
        }
        write_json(run.plan_file, frozen)
        os.environ[RUN_VARIABLE] = str(run.folder)
        return run

    @classmethod
    def current(cls) -> "Run":
        """The run as it began, whatever has happened to the config or the user's files since."""
        folder = Path(os.environ[RUN_VARIABLE])
        frozen = read_json(folder / "plan.json")
        mirrored = {each["url"]: Mirrored(**each) for each in frozen["mirrored"]}
        plan = Plan(frozen["config"], frozen["digests"], Plugins(frozen["plugins"]), mirrored)
        return cls(plan, folder, frozen["gpus"], frozen["reusable"])

    @property
    def plan_file(self) -> Path:
        """The frozen plan."""
        return self.folder / "plan.json"

    def reused(self, stage: str) -> str:
        """A regular expression for the names, within their stage, of what is only copied."""
        stem = f"{self.plan.root / stage}/"
        names = (each.removeprefix(stem) for each in self.reusable if each.startswith(stem))
        return "|".join(map(re.escape, names)) or "(?!)"

    def end(self, workdir: Path, outcome: Outcome) -> None:
        """Tidy up. The last words on the console are the findings, or each failed job's cause."""
        folder, report = workdir / self.folder, self.plan.summaries["report"]
        page, findings = (
            workdir / report.root / "report.html",
            workdir / report.folder / FINDINGS_FILE,
        )
        # Without its marker, the page is that of other settings.
        if outcome.is_success and all(map(Path.exists, (workdir / report.marker, page, findings))):
            print(f"\n{findings.read_text(encoding='utf-8')}Report: {page}", file=sys.stderr)
        for failure in sorted(folder.glob("*.failure")):
            print(f"lengthlab: {failure.read_text(encoding='utf-8')}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
