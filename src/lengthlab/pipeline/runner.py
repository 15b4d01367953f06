"""What surrounds every job: its log, whole outputs, and a readable failure."""

import errno
import logging
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.run import Run
from lengthlab.plugins.files import place_in_plugin
from lengthlab.storage import fresh_folder, write_json, write_text

logger = logging.getLogger("lengthlab")

# Each rule's body is the function of its name. Only the module needed is imported: torch is slow.
_MODULES = {
    **{rule: rule for rule in ("fetch", "train", "decode", "score", "publish")},
    **dict.fromkeys(("make_tables", "draw_figures", "write_report"), "summarise"),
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
    console = _open_log(Path(log), title)
    failure = run.folder / f"{fingerprint_of(output)}.failure"
    try:
        write_text(failure, f"{title} was killed, perhaps for its memory or time (log: {log})")
        body = getattr(
            import_module(f"lengthlab.pipeline.jobs.{_MODULES.get(rule, 'prepare')}"), rule
        )
        # A job that outlived a killed Snakemake may still be writing here.
        with FileLock(run.plan.state / "locks" / failure.stem):
            if artifact:
                _make_artifact(body, run, artifact, threads)
            else:
                body(Job(run, Path(output), threads))
    except Exception as error:
        line = f"{title} failed: {_cause(error)} (log: {log})"
        print(f"lengthlab: {line}", file=console, flush=True)
        logger.info(line, exc_info=not isinstance(error, LengthlabError))
        with suppress(OSError):
            failure.write_text(line, encoding="utf-8")
        sys.exit(1)
    failure.unlink()


def _open_log(log: Path, title: str) -> TextIO:
    """Send all output to the log, and return what is left of the console."""
    console = os.fdopen(os.dup(2), "w", encoding="utf-8")
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    to_log, to_console = logging.StreamHandler(), logging.StreamHandler(console)
    to_log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    to_console.setFormatter(logging.Formatter(f"lengthlab: {title}: %(message)s"))
    to_console.addFilter(lambda record: record.levelno > logging.INFO or hasattr(record, "console"))
    logger.handlers, logger.propagate = [to_log, to_console], False
    logger.setLevel(logging.INFO)
    return console


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror}); free some space and run again"
    kind = "" if isinstance(error, LengthlabError | OSError) else f"{type(error).__name__}: "
    return place_in_plugin(error) + kind + " ".join(str(error).split())


def _make_artifact(body: Callable[..., None], run: Run, artifact: Artifact, threads: int) -> None:
    scratch = fresh_folder(artifact.folder.with_suffix(artifact.folder.suffix + ".partial"))
    try:
        body(artifact, Job(run, scratch, threads))
        write_json(scratch / "settings.json", {"version": artifact.version, **artifact.settings()})
        shutil.rmtree(artifact.folder, ignore_errors=True)
        scratch.rename(artifact.folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(resume_folder(artifact), ignore_errors=True)


def resume_folder(artifact: Artifact) -> Path:
    """Where a job keeps its checkpoint. No rule declares it, so Snakemake leaves it alone."""
    return artifact.root / "resume" / artifact.name
