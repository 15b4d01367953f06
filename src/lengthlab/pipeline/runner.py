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
from lengthlab.pipeline.run import FINAL_OUTPUTS, Run
from lengthlab.storage import write_json, write_text

logger = logging.getLogger("lengthlab")

# Each rule's body is the function of its name. Only the module needed is imported: torch is slow.
_MODULES = {"train": "train", "decode": "decode", "score": "score"}
_MODULES |= dict.fromkeys(FINAL_OUTPUTS, "summarise") | {"publish": "publish"}


@dataclass(frozen=True)
class Job:
    run: Run
    folder: Path  # where to write; its content takes its final place only on success
    threads: int


def run_job(rule: str, output: str, log: str, threads: int) -> None:
    run = Run.current()
    artifact = run.plan.artifacts.get(Path(output).parent)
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
            elif rule in FINAL_OUTPUTS:
                _make_final_outputs(body, run, rule, threads)
            else:
                body(Job(run, _fresh(Path(output)), threads))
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
    return kind + " ".join(str(error).split())


def _fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def _make_artifact(body: Callable[..., None], run: Run, artifact: Artifact, threads: int) -> None:
    scratch = _fresh(artifact.folder.with_suffix(artifact.folder.suffix + ".partial"))
    try:
        body(artifact, Job(run, scratch, threads))
        write_json(scratch / "settings.json", {"version": artifact.version, **artifact.settings()})
        shutil.rmtree(artifact.folder, ignore_errors=True)
        scratch.rename(artifact.folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(resume_folder(artifact), ignore_errors=True)


def _make_final_outputs(body: Callable[..., None], run: Run, rule: str, threads: int) -> None:
    run.record(rule).unlink(missing_ok=True)
    scratch = _fresh(run.plan.state / f"{rule}.partial")
    body(Job(run, scratch, threads))
    for name in FINAL_OUTPUTS[rule]:
        shutil.rmtree(run.plan.root / name, ignore_errors=True)
        (scratch / name).replace(run.plan.root / name)
    scratch.rmdir()
    write_text(run.record(rule), run.final_fingerprint(rule))


def resume_folder(artifact: Artifact) -> Path:
    """No rule declares it, so Snakemake leaves it alone between attempts."""
    return artifact.root / "resume" / artifact.name
