"""One call of Snakemake: the frozen plan that its jobs share, and their notes to each other."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from lengthlab.errors import LengthlabError, printable
from lengthlab.pipeline.config import load_config, read_plugins
from lengthlab.pipeline.job_state import DISK_IS_FULL, is_locked
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable, precision_in_use, revision_in_use
from lengthlab.plugins.files import Plugins
from lengthlab.stages.download import Mirrored
from lengthlab.stages.train import settle_precision
from lengthlab.stages.view import ViewArrays
from lengthlab.storage import checksum, read_json, write_json, write_text
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import RESULTS
from lengthlab.store.migrate import LAST_RUN, pin_sliced_plugins
from lengthlab.store.plugin_inputs import DataWatcher
from lengthlab.summaries.report import FINDINGS_FILE

# Holds the path of the run's folder, and so carries the frozen plan to every job.
RUN_VARIABLE = "LENGTHLAB_RUN"
# Outside results/, which a dry run leaves alone.
_RUNS = Path(".snakemake/lengthlab")
_NEEDS = "needs.json"


@dataclass(frozen=True)
class Run:
    """A plan, as it was when Snakemake started."""

    plan: Plan
    folder: Path  # It lasts as long as that call of Snakemake.
    gpus: int | None  # the value of --resources gpu=N
    # For the folder of a model or decode, an equal one that is finished under another name.
    reusable: dict[str, str] = field(default_factory=dict)
    revisions: dict[str, str] = field(default_factory=dict)  # see Job

    @classmethod
    def new(
        cls,
        config: dict[str, Any],
        gpus: int | None,
        files: Sequence[str] = (),
        is_dry: bool = False,
    ) -> "Run":
        """Plan from the user's files as they are now, and freeze that plan for the jobs."""
        from lengthlab.config.files import check_config_files  # Jobs need no YAML.

        plugins = read_plugins(config)
        watcher = DataWatcher(plugins, RESULTS / str(config.get("name")))
        if not is_dry and _is_writable(watcher.run_folder):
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
        revisions = {
            fetched.name: commit
            for fetched in plan.fetched.values()
            if (commit := revision_in_use(plan, fetched))
        }
        run = cls(plan, _RUNS / uuid4().hex, gpus, find_reusable(plan), revisions)
        if not is_dry and run._can_write():
            watcher.note_known_files(plan.components())
            pin_sliced_plugins(plugins)
        write_json(run.folder / _NEEDS, needs_of(plan, files), indent=None)
        run._freeze()
        return run

    def _can_write(self) -> bool:
        """Whether the run's folders can be written. Only a finished run may be read-only."""
        plan = self.plan
        stages = {result.root / result.stage for result in plan.results if not result.is_finished}
        for folder in (plan.root, plan.state, plan.root / "logs", *sorted(stages)):
            if not _is_writable(folder):
                if all(summary.is_in_place for summary in plan.summaries.values()):
                    return False
                raise LengthlabError(f"{folder} is read-only, and the run must write there")
        return True

    def _freeze(self) -> None:
        plan, plugins = self.plan, self.plan.plugins
        frozen = {
            "config": plan.raw,
            "digests": plan.digests,
            "plugins": [plugins.sources, plugins.inputs, plugins.sliced],
            "mirrored": [asdict(file) for file in plan.mirrored.values()],
            "gpus": self.gpus,
            "reusable": self.reusable,
            "revisions": self.revisions,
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
        mirrored = {file["url"]: Mirrored(**file) for file in frozen["mirrored"]}
        plugins = Plugins(*frozen["plugins"])
        DataWatcher(plugins, RESULTS / str(frozen["config"]["name"])).start()
        plan = Plan(frozen["config"], frozen["digests"], plugins, mirrored)
        return cls(plan, folder, frozen["gpus"], frozen["reusable"], frozen["revisions"])

    def job_for(self, artifact: Artifact, threads: int) -> Job:
        """What the job that makes this artifact is told."""
        job = Job(
            artifact.scratch_folder,
            threads,
            self.plan.config,
            self.folder,
            self.gpus,
            self.revisions,
        )
        if isinstance(artifact, ViewArrays):
            return replace(job, check_view=partial(self.plan.require_enough_pairs, artifact))
        return job

    @cached_property
    def _life(self) -> FileLock:
        """The lock that Snakemake holds for as long as it runs."""
        return FileLock(self.folder / "alive")

    @property
    def _announcement(self) -> Path:
        return self.plan.state / "runs" / self.folder.name

    def announce(self) -> None:
        """The first job claims the run's folder, unless a workflow with other settings has it.

        Two such workflows could not both have their tables under the fixed names.
        """
        if self._announcement.exists():
            return
        settings = self.plan.summaries["report"].fingerprint
        with FileLock(self.plan.state / "locks" / "runs"):
            for file in self._announcement.parent.glob("[!.]*"):
                other = read_json(file)
                if not is_locked(Path(other["lock"])):  # It has ended.
                    file.unlink()
                elif other["settings"] != settings:
                    raise LengthlabError(
                        f"another workflow is running in {self.plan.root} with other settings; "
                        "wait for it to end, or give this one another `name`"
                    )
            write_text(self.plan.root / LAST_RUN, (self.folder / _NEEDS).read_text("utf-8"))
            lock = Path(self._life.lock_file).absolute()
            write_json(self._announcement, {"lock": str(lock), "settings": settings})

    @property
    def plan_file(self) -> Path:
        """The frozen plan."""
        return self.folder / "plan.json"

    def reused(self, stage: str) -> str:
        """A regular expression for the names, within their stage, of what is only copied."""
        stem = f"{self.plan.root / stage}/"
        names = (folder.removeprefix(stem) for folder in self.reusable if folder.startswith(stem))
        return "|".join(map(re.escape, names)) or "(?!)"

    def end(self, workdir: Path, is_success: bool) -> None:
        """Tidy up. The last words on the console are the answers, or each failed job's cause."""
        folder, report = workdir / self.folder, self.plan.summaries["report"]
        page, findings = (
            workdir / report.root / "report.html",
            workdir / report.folder / FINDINGS_FILE,
        )
        # Without its marker, the page is that of other settings.
        if is_success and all(map(Path.exists, (workdir / report.marker, page, findings))):
            text = f"\n{findings.read_text(encoding='utf-8')}Report: {page}"
            print(printable(text), file=sys.stderr)
        for failure in sorted(folder.glob("*.failure")):
            # It is empty if the cause could not be written.
            cause = failure.read_text(encoding="utf-8") or f"a job failed: {DISK_IS_FULL}"
            print(f"lengthlab: {cause}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)


def nearest_existing(folder: Path) -> Path:
    """The folder, or else the one in which it would be made."""
    return next(path for path in (folder, *folder.parents) if path.exists())


def _is_writable(folder: Path) -> bool:
    return os.access(nearest_existing(folder), os.W_OK)


def own_folders(plan: Plan) -> list[Path]:
    """What the plan makes, and the saved progress of what is unfinished."""
    artifacts = [*plan.artifacts.values(), *plan.summaries.values()]
    unfinished = (artifact.resume_folder for artifact in artifacts if not artifact.is_finished)
    return [*(artifact.folder for artifact in artifacts), *unfinished]


def named_paths(plan: Plan) -> list[Path]:
    """The files and models that its config names, which may lie in any run's results."""
    # The hashes' keys hold those paths.
    return [Path(part).expanduser() for key in plan.digests for part in key.split("\t") if part]


def needs_of(plan: Plan, config_files: Iterable[str]) -> dict[str, Any]:
    """The record of a run's needs. Its config files do not show --config, or a Snakefile's keys."""
    return {
        "files": _checksums(map(Path, config_files)),
        "folders": list(map(str, own_folders(plan))),
        "named": list(map(str, named_paths(plan))),
    }


def needed_by_last_runs(root: Path, config_files: Sequence[Path]) -> list[Path]:
    """What other runs name; and all of this run's last plan, if its config files are unchanged."""
    needed = []
    for path in RESULTS.glob(f"*/{LAST_RUN}"):
        record = read_json(path)
        if path != root / LAST_RUN:
            needed += record["named"]
            continue
        now = _checksums([*map(Path, record["files"]), *config_files])
        if now == record["files"]:
            needed += record["folders"] + record["named"]
    return list(map(Path, needed))


def _checksums(files: Iterable[Path]) -> dict[str, str]:
    """Each file's checksum, by its path from the project's folder, so that this can be moved."""
    return {os.path.relpath(file.resolve()): checksum(file) for file in files if file.is_file()}
