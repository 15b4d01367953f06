"""The steps of the check, and running each in a process of its own.

A CUDA error spoils its process, and only a kill ends a kernel that hangs. So the command itself
never touches the card. A step is a function that yields findings, and its process writes each one
down at once, so that none is lost if it dies.
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
import time
import traceback
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from lengthlab.errors import in_one_line
from lengthlab.pipeline.warm import JOB_VARIABLES
from lengthlab.processes import group_that_ends_with_us

# A check has the keys `check` and `passed`, a row of speeds has `task`, and the rest are facts.
Finding = dict[str, Any]
ALL_SECONDS = 570
_MOST_THREADS = 4  # The CPU's side is small, and more threads only wait for each other.
_FINDINGS, _ENDING, _LOG = "findings.jsonl", "ending.json", "log.txt"


class Step(NamedTuple):
    """A part of the check."""

    name: str
    function: str  # from a Setup to its findings; only the step's own process imports it
    seconds: float  # the most that it may take
    is_optional: bool = False  # Its crash or lack of time is taken for a peer's, and is no failure.


# The limits add up to more than the whole. They are set so that one hang starves no later step.
MACHINE = Step("machine", "lengthlab.gpu_check.machine:describe", 90)
CHECKS = [
    Step("training", "lengthlab.gpu_check.training:against_the_cpu", 90),
    Step("resuming", "lengthlab.gpu_check.training:resuming", 90),
    Step("decoders", "lengthlab.gpu_check.decoding:small_models", 90),
    Step("pretrained", "lengthlab.gpu_check.decoding:pretrained_models", 90),
    Step("workflow", "lengthlab.gpu_check.workflow:whole_run", 180),
    Step("compiling", "lengthlab.gpu_check.training:compiling", 150),
]
TESTS = Step("tests", "lengthlab.gpu_check.workflow:gpu_tests", 130)
RACES = [
    Step("training-speed", "lengthlab.gpu_check.speed:beside_marian", 270),
    Step("decoding-speed", "lengthlab.gpu_check.speed:beside_generate", 180),
    Step("ctranslate2-speed", "lengthlab.gpu_check.speed:beside_ctranslate2", 120, True),
]


@dataclass(frozen=True)
class Setup:
    """What every step is told."""

    device: str
    is_rehearsal: bool  # Sizes are then tiny, and nothing is expected of a real card.
    corpus: list[str] | None = None  # the files of the races' text, or None to generate some

    def accepts(self, fallback: str | None) -> bool:
        """Whether training went as it should. A real card must not give up its graphs."""
        return self.is_rehearsal or fallback is None


class CannotRunError(Exception):
    """A step lacks something that is no part of lengthlab. It is skipped, which is no failure."""


def require(package: str, extra: str) -> None:
    """Skip the step unless this package imports."""
    try:
        import_module(package)
    except ImportError as error:
        raise CannotRunError(f"{error}; get it with: pip install 'lengthlab[{extra}]'") from None


class Result(NamedTuple):
    """How a step went."""

    outcome: str  # passed, failed, skipped, out of time, interrupted or not run
    reason: str | None = None
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    log: str = ""  # It holds paths, so it is for the console alone.


def run_step(step: Step, setup: Setup, folder: Path, deadline: float) -> Result:
    """Run it in this new folder, until its own limit or the deadline, by `time.monotonic`."""
    started = time.monotonic()
    limit = max(0, min(step.seconds, deadline - started))
    folder.mkdir()
    status = _exit_status(step, setup, folder, limit) if limit else None

    def written(name: str) -> str:
        file = folder / name
        return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""

    # A kill may cut the last line short.
    findings = tuple(map(json.loads, written(_FINDINGS).split("\n")[:-1]))
    if status == 0 and written(_ENDING):
        outcome, reason = json.loads(written(_ENDING))
    else:
        if status is None:
            outcome, reason = "out of time", f"it did not end in the {limit:.0f} s that it had"
        else:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            outcome, reason = "failed", f"its process died ({cause})"
        if step.is_optional:
            outcome = "skipped"
    if failed := [found["check"] for found in findings if not found.get("passed", True)]:
        outcome, reason = "failed", "; ".join(filter(None, [*failed, reason]))
    return Result(outcome, reason, round(time.monotonic() - started, 1), findings, written(_LOG))


def _exit_status(step: Step, setup: Setup, folder: Path, limit: float) -> int | None:
    """That of the step's process, or None if it had to be killed. Its children end with it."""
    threads = 1 if setup.is_rehearsal else min(_MOST_THREADS, os.cpu_count() or 1)
    environment = JOB_VARIABLES | dict(os.environ)
    environment |= {"OMP_NUM_THREADS": str(threads), "HF_HUB_OFFLINE": "1"}
    environment.pop("SNAKEMAKE_PROFILE", None)  # It might send the jobs to a cluster.
    if paths := environment.get("PYTHONPATH"):  # The step runs in another folder.
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    program = f"from {__name__} import work; work()"
    with (folder / _LOG).open("wb") as log, group_that_ends_with_us() as group:
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", program, step.function, json.dumps(asdict(setup))],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            process_group=group,
        )
        try:
            return process.wait(limit)
        except subprocess.TimeoutExpired:
            return None  # There is no wait after the kill, as a stuck driver can delay its effect.


def work() -> None:
    """The program of a step's process."""
    function, setup = sys.argv[1], Setup(**json.loads(sys.argv[2]))
    ending: tuple[str, str | None] = ("passed", None)
    with Path(_FINDINGS).open("w") as file:
        try:
            for finding in pkgutil.resolve_name(function)(setup):
                # Strict JSON has no NaN, and the record is read by other programs too.
                plain = json.loads(json.dumps(finding), parse_constant=str)
                print(json.dumps(plain), file=file, flush=True)
        except CannotRunError as error:
            ending = ("skipped", in_one_line(error, 500))
        except Exception as error:
            traceback.print_exc()
            ending = ("failed", f"{type(error).__name__}: {in_one_line(error)}")
    Path(_ENDING).write_text(json.dumps(ending))
    os._exit(0)  # A library's own clean-up may hang or crash once the card has failed.
