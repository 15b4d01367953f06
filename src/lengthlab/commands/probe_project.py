"""The project that `lengthlab probe` writes, and running it with a bar and the time left."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from datetime import timedelta
from hashlib import sha256
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from lengthlab.errors import LengthlabError
from lengthlab.installed import SNAKEFILE, copy_profiles
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.warm import SLOW_IMPORTS, warm_python
from lengthlab.processes import group_that_ends_with_us
from lengthlab.stages.decode import Decode
from lengthlab.storage import write_text
from lengthlab.store.artifact import Artifact

_HEADER = (
    "# Written by `lengthlab probe` ({seal}).\n"
    "# You may edit it. After that, run `snakemake --cores 2` here instead of that command.\n"
)
# A failed job's cause, or the line after the one that says that the plan itself was refused.
_FAILURE = re.compile(
    r"^lengthlab: (.*(?: failed: | was killed).*)|^WorkflowError in file.*\n(.*)", re.MULTILINE
)
# Roughly how long a step takes, where greedy search over the whole test set takes 1.
_EFFORT = {"advice": 3.0, "summaries": 0.6, "stories": 0.2}
_LEAST_EFFORT, _EXACT_EFFORT = 0.05, 50
_LINE_SECONDS = 60


def write_project(folder: Path, config: dict[str, Any]) -> None:
    """Write the project. The only file ever replaced is a probe's config that nobody has edited."""
    config_file, snakefile = folder / "config.yaml", folder / "Snakefile"
    if config_file.exists():
        text = config_file.read_text(encoding="utf-8", errors="replace")
        if text != _sealed(text.split("\n", 2)[-1]):
            raise LengthlabError(
                f"{config_file} was written or edited by hand, and is left as it is; "
                f"run `snakemake --cores 2` in {folder}, or choose another --out"
            )
    elif snakefile.exists():
        raise LengthlabError(f"{folder} already holds a Snakefile; choose another --out")
    body = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=100)
    write_text(config_file, _sealed(body))
    if not snakefile.exists():
        write_text(snakefile, SNAKEFILE)
    if not (folder / "profiles").exists():
        copy_profiles(folder)


def _sealed(body: str) -> str:
    """The config under a header that holds its hash, which shows whether it has been edited."""
    return _HEADER.format(seal=sha256(body.encode()).hexdigest()[:12]) + body


@contextmanager
def only_probe_in(folder: Path) -> Iterator[None]:
    """Keep other probes out. Snakemake's own lock would outlive a killed run, and this does not."""
    try:
        with FileLock(folder / ".snakemake" / "probe.lock", timeout=0):
            yield
    except Timeout:
        raise LengthlabError(f"another probe is running in {folder}") from None


def run_workflow(folder: Path, plan: Plan, cores: int) -> None:
    """Run the project in this folder. Snakemake's own output goes to snakemake.log there."""
    log = folder / "snakemake.log"
    # Stop as at Ctrl-C, with the same last line.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with log.open("wb") as file, chdir(folder), ExitStack() as stack:
        group = stack.enter_context(group_that_ends_with_us())
        steps = [*plan.artifacts.values(), *plan.summaries.values()]
        left = [step for step in steps if not step.is_finished]
        try:
            python = sys.executable
            if left:
                warm = warm_python(_imports(plan), os.environ, Path(".snakemake"), group)
                python = stack.enter_context(warm)
            # The longest decode starts first, or the other cores would end by waiting for it.
            longest = max(plan.decodes, key=_effort).path
            options = ["--cores", str(cores), "--nolock", "--prioritize", longest]
            process = subprocess.Popen(
                [python, "-m", "snakemake", *options],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                process_group=group,
            )
            _show_progress(process, plan, left)
        except KeyboardInterrupt:
            os.killpg(group, signal.SIGKILL)  # Each job's finished blocks are on disk.
            raise LengthlabError("stopped; the same command goes on from here") from None
    if process.returncode:
        failure = _FAILURE.search(log.read_text(encoding="utf-8", errors="replace"))
        cause = (failure[1] or failure[2]) if failure else f"the workflow failed; see {log}"
        raise LengthlabError(cause.replace("(log: ", f"(log: {folder}/"))


def _imports(plan: Plan) -> list[str]:
    model = plan.decodes[0].model
    if model.kind.sends_requests:
        return [*SLOW_IMPORTS, "lengthlab.models.server"]
    if model.can_generate:
        of_transformers = ["transformers.modeling_layers", "transformers.generation.utils"]
        return [*SLOW_IMPORTS, "lengthlab.models.pretrained.opening", *of_transformers]
    return list(SLOW_IMPORTS)


def _show_progress(process: subprocess.Popen[bytes], plan: Plan, steps: list[Artifact]) -> None:
    """Until the process ends, show a bar. A file or a pipe gets a line now and then instead."""
    console, efforts = Console(stderr=True), list(map(_effort, steps))
    columns = ("Probing", BarColumn(), "{task.description}", TimeElapsedColumn())
    started = printed = time.monotonic()
    tenths, are_decodes = 0, [isinstance(step, Decode) for step in steps]
    with Progress(*columns, console=console, disable=not (console.is_terminal and steps)) as bars:
        bar = bars.add_task("", total=1)
        while steps and process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.5)
            now, shares = time.monotonic(), [_share_done(plan, step) for step in steps]
            if not all(fetched.is_finished for fetched in plan.fetched.values()):
                started = now  # A download says nothing of the speed of the rest.
            done = float(np.average(shares, weights=efforts))
            news = f"{shares.count(1)} of {len(steps)} steps done"
            if done < 1 and (done > 0.1 or any(compress(shares, are_decodes))):
                news += f", about {timedelta(seconds=round((now - started) * (1 / done - 1)))} left"
            news += "".join(_trials(plan, steps))
            bars.update(bar, completed=done, description=news)
            is_due = int(10 * done) > tenths or now - printed > _LINE_SECONDS
            if is_due and not console.is_terminal:
                tenths, printed = int(10 * done), now
                print(f"Probing: {news}", file=sys.stderr)
    process.wait()


def _share_done(plan: Plan, step: Artifact) -> float:
    if step.is_finished:
        return 1.0
    job = JobState.of(plan.state, step.folder)
    return min(0.99, float(job.read().get("share_done", 0))) if job.is_running else 0.0


def _trials(plan: Plan, steps: list[Artifact]) -> Iterator[str]:
    """What the advice is trying just now."""
    for job in (JobState.of(plan.state, step.folder) for step in steps if step.stage == "advice"):
        if job.is_running and (trial := job.read().get("progress")):
            yield f"; {trial}"


def _effort(step: Artifact) -> float:
    if not isinstance(step, Decode):
        return _EFFORT.get(step.stage, _LEAST_EFFORT)
    decoder, inputs = step.decoder, step.test.text.definition.parts[0].limit or 1
    # A batch's rows share the reading of the weights, so twice the rows cost less than twice.
    rows = _EXACT_EFFORT if decoder.kind == "exact" else getattr(decoder, "size", 1)
    rows *= getattr(decoder, "overrun", decoder.outputs_per_sentence)
    return float(rows) ** 0.7 * min(1, (decoder.limit or inputs) / inputs)
