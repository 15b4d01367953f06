"""What the workflow needs from Snakemake, and no directive of a Snakefile gives.

Only this file reads or sets attributes of Snakemake's `workflow` object.
"""

import logging
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lengthlab.storage import replacing
from lengthlab.store.digests import fingerprint_of

# Jobs start in the working directory, so this relative path serves whatever that is called.
_PYTHON_WRAPPERS = Path(".snakemake/lengthlab-python")


def is_main_process(workflow: Any) -> bool:
    """False in a cluster job, which reads the Snakefile again."""
    return workflow.is_main_process


def config_files(workflow: Any) -> list[str]:
    """The paths that the config came from."""
    return list(map(str, workflow.configfiles))


def is_dry_run(workflow: Any) -> bool:
    """Whether this call of Snakemake only shows its plan."""
    return workflow.output_settings.dryrun


def wants_findings(workflow: Any) -> bool:
    """Whether a run that succeeds is to print its findings: not if it is dry, or --quiet all."""
    quiet_about = {topic.name for topic in workflow.output_settings.quiet or ()}
    return not is_dry_run(workflow) and "ALL" not in quiet_about


def gpu_limit(workflow: Any) -> int | None:
    """The N of --resources gpu=N."""
    resources = workflow.global_resources
    return int(resources["gpu"].value) if "gpu" in resources else None


def set_gpu_slots(workflow: Any, slots: int) -> None:
    """Let this many GPU jobs run at once. Otherwise each card runs one."""
    workflow.register_resource("gpu", slots)


def lift_local_rate_limit(workflow: Any) -> None:
    """Drop the limit on jobs per second in a local run. Call it while the DAG is built.

    The limit is meant for clusters. With it, each finished job leaves a timer that wakes the
    scheduler every second, and a few hundred of those take a fifth of a core.
    """
    if workflow.local_exec and workflow.scheduling_settings:  # A report has no scheduler.
        workflow.scheduling_settings.max_jobs_per_timespan = None


def skip_unshown_command(workflow: Any, logger: logging.Logger, command: str) -> None:
    """In a dry run that prints no commands, take this one from its rules. Call it after the DAG.

    Snakemake would fill it in twice and log it for each job, in an eighth of the whole time.
    """
    if is_dry_run(workflow) and not workflow.output_settings.printshellcmds:
        logger.addFilter(lambda record: getattr(record, "event", None) != "shellcmd")
        for rule in workflow.rules:
            if rule.shellcmd == command:
                rule.shellcmd = None


class Outcome(logging.Filter):
    """A filter for Snakemake's logger that hides nothing, and notes whether the run succeeded.

    `onsuccess` cannot tell: it is skipped when there is nothing to do, and the user's own would
    replace it. Nor can the logger plug-in, which a project's profile need not ask for.
    """

    is_success = False

    def filter(self, record: logging.LogRecord) -> bool:
        if getattr(record, "event", None) == "progress":
            self.is_success = vars(record)["done"] == vars(record)["total"]
        elif str(record.msg).startswith("Nothing to be done"):
            self.is_success = True
        return True


def jobs_use_this_python(workflow: Any) -> bool:
    """False under --sdm conda, where jobs have other packages."""
    return not workflow.deployment_settings.deployment_method


def python_of_jobs(workflow: Any) -> str:
    """This very Python, or under --sdm the one that the job's environment puts first."""
    return sys.executable if jobs_use_this_python(workflow) else "python"


class BeforeJobs(logging.Filter):
    """A filter for Snakemake's logger that hides nothing, and calls `check` before any job starts.

    `check` gets the files that the jobs are to make, which depend on the targets and options.
    `onstart` would not do: a dry run skips it, and the user's own would replace it.
    """

    def __init__(self, workflow: Any, check: Callable[[set[str]], None]) -> None:
        super().__init__()
        self.workflow, self.check, self.is_due = workflow, check, True

    def filter(self, record: logging.LogRecord) -> bool:
        if self.is_due and getattr(record, "event", None) == "run_info" and not self.workflow.touch:
            self.is_due = False
            jobs = self.workflow.dag.needrun_jobs()
            self.check({str(path) for job in jobs for path in job.output})
        return True


def make_python_safe_for_a_shell() -> None:
    """If Python's path needs quotes, point Snakemake at a script that supplies them.

    Snakemake starts a cluster's job with that path unquoted, which fails under `my projects/`.
    """
    quoted = shlex.quote(sys.executable)
    if quoted == sys.executable:
        return
    # Two environments may share a working directory.
    wrapper = _PYTHON_WRAPPERS / fingerprint_of(sys.executable)
    if not wrapper.exists():
        with replacing(wrapper) as scratch:
            scratch.write_text(f'#!/bin/sh\nexec {quoted} "$@"\n', encoding="utf-8")
            scratch.chmod(0o755)
    sys.executable = str(wrapper)
