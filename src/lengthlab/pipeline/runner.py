"""What surrounds every job: its log, whole outputs, and a readable failure."""

import logging
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from lengthlab.artifacts.artifact import Artifact
from lengthlab.artifacts.digests import content_digest
from lengthlab.artifacts.preparation import DIGEST_CACHE
from lengthlab.artifacts.summaries import Summary
from lengthlab.errors import LengthlabError, printable
from lengthlab.pipeline.job_state import DISK_IS_FULL, JobState, ProgressHandler, is_full_disk
from lengthlab.pipeline.run import Run
from lengthlab.pipeline.spares import drop_spares, keep_spares, restore_spares
from lengthlab.pipeline.versions import versions_in_use
from lengthlab.plugins.files import place_in_plugin
from lengthlab.storage import checksum, fresh_folder, verify, write_json, write_record, write_text

logger = logging.getLogger("lengthlab")

# It may return facts for the record of its folder.
Body = Callable[..., dict[str, Any] | None]
# A larger file is checked again only when its size or its times change.
_REREAD_UNDER_BYTES = 2**30

# Each rule's body is the function of its name. Only the module needed is imported: torch is slow.
_MODULES = {
    **{rule: rule for rule in ("fetch", "train", "decode", "score", "story", "publish")},
    **dict.fromkeys(("make_tables", "draw_figures", "write_report"), "summarise"),
    **dict.fromkeys(("reuse_model", "reuse_decode"), "reuse"),
    "decode_shard": "decode",
    **dict.fromkeys(("retire", "tabulate", "plot", "report"), "fixed_names"),
}


@dataclass(frozen=True)
class Job:
    """What a rule's body is given."""

    run: Run
    # Where to write. For an artifact, it is a scratch folder that takes its place on success.
    output: Path
    threads: int


def run_job(rule: str, output: str, log: str, threads: int) -> None:
    """Run the rule's body for the job whose first output is `output`. It exits on a failure."""
    try:
        run = Run.current()
    except LengthlabError as error:  # A plug-in may load on the submitting host, and not here.
        sys.exit(f"lengthlab: {rule} failed: {error}")
    summaries = {each.folder: each for each in run.plan.summaries.values()}
    artifact = summaries.get(Path(output)) or run.plan.artifacts.get(Path(output).parent)
    title = f"{rule} {artifact.label}" if artifact else rule
    state = JobState.of(run.plan.state, artifact.folder if artifact else output)
    console = _open_log(Path(log), title, state)
    failure = run.folder / f"{state.key}.failure"
    try:
        killed = f"{title} was killed, perhaps for its memory or time (log: {log})"
        write_text(failure, killed)
        body = getattr(
            import_module(f"lengthlab.pipeline.jobs.{_MODULES.get(rule, 'prepare')}"), rule
        )
        # A job that outlived a killed Snakemake may still be writing here.
        with state.lock:
            state.begin(killed, title)
            run.announce()
            if artifact:
                _make_artifact(body, run, artifact, threads)
            else:
                body(Job(run, Path(output), threads))
            state.succeed()
    except Exception as error:
        line = printable(f"{title} failed: {_cause(error)} (log: {log})")
        print(f"lengthlab: {line}", file=console, flush=True)
        logger.info(line, exc_info=not isinstance(error, LengthlabError))
        state.fail(line)
        with suppress(OSError):
            failure.write_text(line, encoding="utf-8")
        sys.exit(1)
    failure.unlink(missing_ok=True)


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _open_log(log: Path, title: str, state: JobState) -> TextIO:
    """Send all output to the log, and return what is left of the console."""
    console = os.fdopen(os.dup(2), "w", encoding="utf-8")
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    to_log, to_console = logging.StreamHandler(), logging.StreamHandler(console)
    to_log.setFormatter(_Printable("%(asctime)s %(message)s"))
    to_console.setFormatter(_Printable(f"lengthlab: {title}: %(message)s"))
    to_console.addFilter(lambda record: record.levelno > logging.INFO or hasattr(record, "console"))
    logger.handlers, logger.propagate = [to_log, to_console, ProgressHandler(state)], False
    logger.setLevel(logging.INFO)
    return console


def _cause(error: Exception) -> str:
    if is_full_disk(error):
        return DISK_IS_FULL
    kind = "" if isinstance(error, LengthlabError | OSError) else f"{type(error).__name__}: "
    return place_in_plugin(error) + kind + " ".join(str(error).split())


def _make_artifact(body: Body, run: Run, artifact: Artifact, threads: int) -> None:
    if artifact.has_spares:
        message = "an earlier job finished this, so it is kept; to make it afresh, delete %s"
        logger.info(message, artifact.folder, extra={"console": True})
        restore_spares(artifact.folder)
    else:
        scratch = fresh_folder(artifact.folder.with_suffix(artifact.folder.suffix + ".partial"))
        try:
            _fill(body, artifact, Job(run, scratch, threads))
            shutil.rmtree(artifact.folder, ignore_errors=True)
            scratch.rename(artifact.folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(artifact.resume_folder, ignore_errors=True)


def _fill(body: Body, artifact: Artifact, job: Job) -> None:
    """Write all the files of an artifact's folder. A copy keeps the record of its original."""
    if str(artifact.folder) in job.run.reusable:
        body(artifact, job)
    else:
        _verify_needs(artifact)
        for need in artifact.needs():
            drop_spares(need)
        facts = body(artifact, job) or {}
        write_record(job.output, {"versions": versions_in_use(), **facts})
    write_json(job.output / "settings.json", {"version": artifact.version, **artifact.settings()})
    if artifact.is_costly:
        keep_spares(job.output)


def _verify_needs(artifact: Artifact) -> None:
    def checksum_of(path: Path) -> str:
        # The summaries need every folder of a run, and read few of the large files in them.
        is_large = path.stat().st_size >= _REREAD_UNDER_BYTES or isinstance(artifact, Summary)
        return content_digest(path, DIGEST_CACHE) if is_large else checksum(path)

    for need in artifact.needs():
        verify(need.folder, checksum_of)
