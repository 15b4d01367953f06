"""One run of the workflow: the plan that its jobs share, and the state of its final outputs."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from lengthlab import __version__
from lengthlab.artifacts.artifact import fingerprint_of
from lengthlab.pipeline.plan import Plan
from lengthlab.storage import read_json, write_json, write_text

# Holds the path of the run's folder, and so carries the frozen plan to every job.
RUN_VARIABLE = "LENGTHLAB_RUN"
# Raised when the final rules change what they write, so that older tables are made again.
_FINAL_VERSION = 2
# The outputs with no fingerprint in their names, by rule.
FINAL_OUTPUTS = {
    "tabulate": ("scores.csv", "claims.csv", "tables"),
    "plot": ("figures",),
    "report": ("report.html", "provenance.json"),
}


@dataclass(frozen=True)
class Run:
    plan: Plan
    folder: Path
    gpus: int | None  # the value of --resources gpu=N

    @classmethod
    def new(cls, config: dict[str, Any], gpus: int | None) -> "Run":
        plan = Plan(config)
        folder = plan.state / "runs" / uuid4().hex
        os.environ[RUN_VARIABLE] = str(folder)
        return cls(plan, folder, gpus)

    @classmethod
    def current(cls) -> "Run":
        """The run as it began, whatever has happened to the config or the user's files since."""
        folder = Path(os.environ[RUN_VARIABLE])
        frozen = read_json(folder / "plan.json")
        return cls(Plan(frozen["config"], frozen["digests"]), folder, frozen["gpus"])

    def begin(self) -> None:
        """Freeze the plan. Outdated tables move aside, so a failed run leaves none in sight."""
        frozen = {"config": self.plan.raw, "digests": self.plan.digests, "gpus": self.gpus}
        write_json(self.folder / "plan.json", frozen)
        for rule in self.outdated_rules():
            for name in FINAL_OUTPUTS[rule]:
                if (path := self.plan.root / name).exists():
                    aside = self.plan.root / "outdated" / name
                    shutil.rmtree(aside, ignore_errors=True)
                    aside.parent.mkdir(exist_ok=True)
                    path.replace(aside)

    def end(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if not self.outdated_rules():
            shutil.rmtree(self.plan.root / "outdated", ignore_errors=True)

    def failures(self) -> list[str]:
        return [path.read_text(encoding="utf-8") for path in sorted(self.folder.glob("*.failure"))]

    def outdated_rules(self) -> list[str]:
        """The final rules whose outputs were not made from this plan."""
        records = {rule: self.record(rule) for rule in FINAL_OUTPUTS}
        return [
            rule
            for rule, record in records.items()
            if not record.exists() or record.read_text() != self.final_fingerprint(rule)
        ]

    def rerun_trigger(self, rule: str) -> list[str]:
        """A brand-new input file, if the rule's outputs exist and may belong to another plan."""
        if not self._may_be_stale(rule):
            return []
        trigger = self.plan.state / f"{rule}.outdated"
        # Snakemake ignores a newer file whose content it has seen before.
        write_text(trigger, self.folder.name)
        return [str(trigger)]

    def _may_be_stale(self, rule: str) -> bool:
        if rule == "publish":
            # The folder travels through version control, so nothing here can vouch for it.
            return self.plan.published.exists()
        exist = any((self.plan.root / name).exists() for name in FINAL_OUTPUTS[rule])
        return exist and rule in self.outdated_rules()

    def record(self, rule: str) -> Path:
        return self.plan.state / f"{rule}.fingerprint"

    def final_fingerprint(self, rule: str) -> str:
        plan = self.plan
        studies = {design.name: design.study.departures() for design in plan.designs}
        plots = None if rule == "tabulate" else plan.config.plots.departures()
        results = sorted(artifact.name for artifact in plan.results)
        return fingerprint_of([__version__, _FINAL_VERSION, studies, results, plots])
