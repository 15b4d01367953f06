"""`lengthlab gpu-check`: check a card against the CPU, time it, and write one record."""

import shlex
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Exit, Option

from lengthlab.commands.configs import read_config
from lengthlab.errors import LengthlabError, printable
from lengthlab.gpu_check.record import Record, record_of, require_replaceable, step_line, summary
from lengthlab.gpu_check.steps import (
    ALL_SECONDS,
    CHECKS,
    MACHINE,
    RACES,
    TESTS,
    Result,
    Setup,
    Step,
    run_step,
)
from lengthlab.gpu_check.text import first_corpus
from lengthlab.pipeline.plan import Plan
from lengthlab.storage import write_json

_LOG_CHARACTERS = 4_000


def command(
    rehearse: Annotated[
        bool, Option("--rehearse", help="Try every step on the CPU, at toy size.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The record. Default: gpu-check.json, or gpu-rehearsal.json."),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Time on its first corpus. Default: on generated text."),
    ] = None,
    speed_only: Annotated[bool, Option("--speed-only", help="Time, and check nothing.")] = False,
    tests: Annotated[
        bool, Option("--tests", help="In a checkout, also run the tests that need a GPU.")
    ] = False,
) -> None:
    """Check a GPU against the CPU, time it beside other tools, and write a record to send us.

    It needs no network, and stops within ten minutes.
    """
    deadline = time.monotonic() + ALL_SECONDS
    out = out or Path("gpu-rehearsal.json" if rehearse else "gpu-check.json")
    require_replaceable(out, rehearse)
    corpus = _corpus_files(config) if config else None
    steps = [MACHINE] if speed_only else [MACHINE, *CHECKS]
    if tests:
        steps.append(TESTS)
    setup = Setup("cpu" if rehearse else "cuda", rehearse, corpus)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop as at Ctrl-C.
    record = run_steps([*steps, *RACES], setup, out, deadline)
    print(printable(f"{summary(record)}\nRecord: {out}"))
    if not record["passed"]:
        raise Exit(1)


def _corpus_files(config: Path) -> list[str]:
    """Preparing a corpus can need a network and hours, so it must have been done."""
    artifacts = first_corpus(Plan(read_config([config])))
    if missing := [artifact.path for artifact in artifacts if not artifact.is_finished]:
        remedy = ["snakemake", *missing, "--cores", "all", "--configfile", str(config)]
        raise LengthlabError(f"the corpus is not prepared here; first run: {shlex.join(remedy)}")
    return [str(Path(artifact.path).absolute()) for artifact in artifacts]


def run_steps(steps: list[Step], setup: Setup, out: Path, deadline: float) -> Record:
    """The record is written anew after each step, so that even a kill leaves one."""
    results = {step.name: Result("not run") for step in steps}
    with TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        for step in steps:
            try:
                result = run_step(step, setup, Path(scratch, step.name), deadline)
            except KeyboardInterrupt:
                results[step.name] = Result("interrupted")
                break
            if step == MACHINE and result.outcome == "skipped":
                raise LengthlabError(f"{result.reason}; --rehearse tries the steps on the CPU")
            results[step.name] = result
            write_json(out, record_of(results, setup))
            if result.log and result.outcome not in ("passed", "skipped"):
                print(printable(result.log[-_LOG_CHARACTERS:]), file=sys.stderr)
            print(printable(step_line(step.name, result)), flush=True)
    record = record_of(results, setup)
    write_json(out, record)
    return record
