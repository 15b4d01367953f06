"""Snakemake run as a child process, with a progress bar in place of its own output."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from lengthlab.errors import LengthlabError

_STEPS = re.compile(r"(\d+) of (\d+) steps .* done")
_OWN_LINE = "lengthlab: "
_FAULT = re.compile(r" failed: | was killed")


def run_workflow(folder: Path, cores: int) -> None:
    """Run the project in this folder. Snakemake's own output goes to snakemake.log there."""
    log = folder / "snakemake.log"
    # Snakemake's own lock would outlive a killed run, and block the next. This one does not.
    command = [sys.executable, "-m", "snakemake", "--cores", str(cores), "--nolock"]
    command.append("--printshellcmds")  # The progress bar needs every step.
    (folder / ".snakemake").mkdir(exist_ok=True)
    try:
        with (
            FileLock(folder / ".snakemake" / "probe.lock", timeout=0),
            log.open("w", encoding="utf-8", buffering=1) as file,
            _group_that_ends_with_us() as group,
            subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                process_group=group,
            ) as process,
        ):
            assert process.stdout
            # Stop as at Ctrl-C, with the same last line.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                faults = _follow(_logged(process.stdout, file))
            except KeyboardInterrupt:
                os.killpg(group, signal.SIGKILL)  # Each job's finished blocks are on disk.
                process.communicate()
                raise LengthlabError("stopped; the same command goes on from here") from None
    except Timeout:
        raise LengthlabError(f"another probe is running in {folder}") from None
    if process.returncode:
        cause = faults[0].replace("(log: ", f"(log: {folder}/") if faults else None
        raise LengthlabError(cause or f"the workflow failed; see {log}")


@contextmanager
def _group_that_ends_with_us() -> Iterator[int]:
    """A new process group. Its leader kills it when this process ends, even by `kill -9`."""
    # `read` returns when the pipe closes, which the system sees to.
    watch = ["sh", "-c", "read _; kill -KILL 0"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def _logged(lines: Iterable[str], file: TextIO) -> Iterator[str]:
    for line in lines:
        file.write(line)
        yield line.rstrip()


def _follow(lines: Iterable[str]) -> list[str]:
    """Show the progress, and return the causes of the jobs that failed."""
    console = Console(stderr=True)
    columns = ("Probing", BarColumn(), MofNCompleteColumn(), "steps", TimeElapsedColumn())
    faults, tenths, previous = [], 0, ""
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=None)
        for line in lines:
            if steps := _STEPS.fullmatch(line):
                done, total = map(int, steps.groups())
                progress.update(bar, completed=done, total=total)
                # A file or a pipe gets a line for each tenth of the steps instead.
                if not console.is_terminal and 10 * done // total > tenths:
                    tenths = 10 * done // total
                    print(f"Probing: {done} of {total} steps done", file=sys.stderr)
            elif line.startswith(_OWN_LINE) and _FAULT.search(line):
                faults.append(line.removeprefix(_OWN_LINE))
            elif previous.startswith("WorkflowError in file"):  # The plan itself was refused.
                faults.append(line)
            previous = line
    return faults
