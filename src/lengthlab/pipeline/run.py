"""One call of Snakemake: the frozen plan that its jobs share, and their notes to each other."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from lengthlab.artifacts.mirror import Mirrored
from lengthlab.artifacts.summaries import FINDINGS_FILE
from lengthlab.config.files import check_config_files
from lengthlab.errors import LengthlabError, printable
from lengthlab.pipeline.config import load_config, read_plugins
from lengthlab.pipeline.console import Outcome
from lengthlab.pipeline.job_state import DISK_IS_FULL, is_locked
from lengthlab.pipeline.last_run import record_last_run
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.plugin_inputs import DataWatcher
from lengthlab.pipeline.reuse import find_reusable
from lengthlab.pipeline.unmixed import precision_in_use, revision_in_use, settle_precision
from lengthlab.pipeline.upgrade import pin_sliced_plugins
from lengthlab.plugins.files import Plugins
from lengthlab.storage import read_json, write_json, write_text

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
    def new(
        cls,
        config: dict[str, Any],
        gpus: int | None,
        files: Sequence[str] = (),
        is_dry: bool = False,
    ) -> "Run":
        """Plan from the user's files as they are now, and freeze that plan for the jobs."""
        plugins = read_plugins(config)
        watcher = DataWatcher(plugins)
        if not is_dry:
            watcher.start()
        try:
            load_config(config, plugins)
        finally:
            # By now every kind of setting is known. A fault with a line is the better one to show.
            check_config_files(files)
        plan = Plan(config, plugins=plugins)
        _ = plan.summaries  # A config that cannot be planned whole leaves nothing behind.
        for view in plan.views:
            if view.is_finished:
                plan.require_enough_pairs(view, read_json(Path(view.path)))
        for fetched in plan.fetched.values():
            revision_in_use(plan, fetched)  # It refuses a mixture.
        run = cls(plan, _RUNS / uuid4().hex, gpus, find_reusable(plan))
        if not is_dry and run._can_write():
            watcher.note_named_files(plan.components())
            pin_sliced_plugins(plugins)
            record_last_run(plan, files)
        run._freeze()
        return run

    def _can_write(self) -> bool:
        """A finished run may be read-only. Any other is refused here, before Snakemake trips."""
        root = self.plan.root
        nearest = next(folder for folder in (root, *root.parents) if folder.exists())
        folders = [nearest, *(path for path in root.glob("*") if path.is_dir())]
        closed = [folder for folder in folders if not os.access(folder, os.W_OK)]
        if nearest in closed or root / "logs" in closed or self.plan.state in closed:
            if not all(summary.is_in_place for summary in self.plan.summaries.values()):
                raise LengthlabError(f"{closed[0]} is read-only, and the run must write there")
            return False
        return True

    def _freeze(self) -> None:
        plan, plugins = self.plan, self.plan.plugins
        frozen = {
            "config": plan.raw,
            "digests": plan.digests,
            "plugins": [plugins.sources, plugins.inputs, plugins.sliced],
            "mirrored": [asdict(each) for each in plan.mirrored.values()],
            "gpus": self.gpus,
            "reusable": self.reusable,
        }
        write_json(self.plan_file, frozen)
        if precision := precision_in_use(plan, self.reusable):
            settle_precision(self.folder, precision)
        self._life.acquire()
        os.environ[RUN_VARIABLE] = str(self.folder)

    @classmethod
    def current(cls) -> "Run":
        """The run as it began, whatever has happened to the config or the user's files since."""
        folder = Path(os.environ[RUN_VARIABLE])
        frozen = read_json(folder / "plan.json")
        mirrored = {each["url"]: Mirrored(**each) for each in frozen["mirrored"]}
        plugins = Plugins(*frozen["plugins"])
        DataWatcher(plugins).start()
        plan = Plan(frozen["config"], frozen["digests"], plugins, mirrored)
        return cls(plan, folder, frozen["gpus"], frozen["reusable"])

    @cached_property
    def _life(self) -> FileLock:
        """Snakemake holds it for as long as it runs."""
        return FileLock(self.folder / "alive")

    @property
    def _announcement(self) -> Path:
        return self.plan.state / "runs" / self.folder.name

    def announce(self) -> None:
        """Let other workflows of this name see that this one has started a job."""
        if not self._announcement.exists():
            write_text(self._announcement, str(Path(self._life.lock_file).absolute()))

    def require_no_other(self) -> None:
        """Two workflows of one name cannot both have their tables under the fixed names."""
        for other in set(self._announcement.parent.glob("[!.]*")) - {self._announcement}:
            with suppress(FileNotFoundError):  # It has just ended.
                if not is_locked(Path(other.read_text(encoding="utf-8"))):
                    other.unlink()  # It was killed.
                    continue
                self._announcement.unlink(missing_ok=True)
                raise LengthlabError(
                    f"another workflow is running in {self.plan.root} with other settings; "
                    "wait for it to end, or give this one another `name`"
                )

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
            text = f"\n{findings.read_text(encoding='utf-8')}Report: {page}"
            print(printable(text), file=sys.stderr)
        for failure in sorted(folder.glob("*.failure")):
            # It is empty if the cause could not be written.
            cause = failure.read_text(encoding="utf-8") or f"a job failed: {DISK_IS_FULL}"
            print(f"lengthlab: {cause}", file=sys.stderr)
        with suppress(OSError):
            (workdir / self._announcement).unlink()
        shutil.rmtree(folder, ignore_errors=True)
