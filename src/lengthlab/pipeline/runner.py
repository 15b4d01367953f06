"""What surrounds every job: its log, its lock, and a readable failure."""

import gc
import logging
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TextIO

from lengthlab.errors import LengthlabError, printable
from lengthlab.pipeline.job_state import DISK_IS_FULL, JobState, ProgressHandler, is_full_disk
from lengthlab.pipeline.run import Run
from lengthlab.plugins.files import place_in_plugin
from lengthlab.stages.decode import Decode, DecodeShard
from lengthlab.stages.story import Story
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import write_text
from lengthlab.store.artifact import Artifact
from lengthlab.summaries.publish import publish
from lengthlab.summaries.summary import retire

logger = logging.getLogger("lengthlab")
# The rules that copy a summary to its fixed names.
_COPIED_BY = {"tabulate": "tables", "plot": "figures", "report": "report"}


def run_job(rule: str, output: str, log: str, threads: int) -> None:
    """Run the job of this rule whose first output is `output`. It exits on a failure."""
    try:
        run = Run.current()
    except LengthlabError as error:  # A plug-in may load on the submitting host, and not here.
        sys.exit(f"lengthlab: {rule} failed: {error}")
    summaries = {summary.folder: summary for summary in run.plan.summaries.values()}
    artifact = summaries.get(Path(output)) or run.plan.artifacts.get(Path(output).parent)
    title = f"{rule} {artifact.label}" if artifact else rule
    state = JobState.of(run.plan.state, artifact.folder if artifact else output)
    console = _open_log(Path(log), title, state)
    failure = run.folder / f"{state.key}.failure"
    try:
        killed = f"{title} was killed, perhaps for its memory or time (log: {log})"
        write_text(failure, killed)
        # A job that outlived a killed Snakemake may still be writing here.
        with state.lock:
            state.begin(killed, title)
            run.announce()
            if artifact:
                _make(artifact, run, threads)
            else:
                _put_in_place(rule, Path(output), run)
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


def _make(artifact: Artifact, run: Run, threads: int) -> None:
    original = run.reusable.get(str(artifact.folder))
    if _runs_a_model(artifact) and not (original or artifact.has_spares):
        import_module("torch")  # It is a seventh quicker while job.py has the collector off.
    gc.freeze()  # The modules and the plan last as long as the job.
    gc.enable()
    artifact.make(run.job_for(artifact, threads), copy_of=Path(original) if original else None)


def _runs_a_model(artifact: Artifact) -> bool:
    if isinstance(artifact, Decode):
        return not artifact.shards
    return isinstance(artifact, TrainedModel | DecodeShard | Story)


def _put_in_place(rule: str, output: Path, run: Run) -> None:
    """Run one of the rules that make no artifact, and only move or copy finished ones."""
    plan = run.plan
    if rule == "retire":
        retire(list(plan.summaries.values()), output)
    elif rule == "publish":
        publish(plan.root, plan.raw, plan.plugins.sources, output)
    else:
        plan.summaries[_COPIED_BY[rule]].copy_to_fixed_names()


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
