"""The only private names of Snakemake that lengthlab uses: on its `workflow` object and logger.

Each has a way on without it, so that a new Snakemake costs at most some speed or some quiet.
"""

import logging
import sys
from contextlib import suppress
from typing import Any


def is_main_process(workflow: Any) -> bool:
    """False in a cluster job, which reads the Snakefile again."""
    return bool(getattr(workflow, "is_main_process", "--target-jobs" not in sys.argv))


def config_files(workflow: Any) -> list[str]:
    """The paths that the config came from."""
    try:
        return list(map(str, workflow.configfiles))
    except AttributeError:
        return [word for word in sys.argv if word.endswith((".yaml", ".yml"))]


def gpu_limit(workflow: Any) -> int | None:
    """The N of --resources gpu=N."""
    try:
        resources = workflow.global_resources
        return int(resources["gpu"].value) if "gpu" in resources else None
    except AttributeError:
        given = [word.removeprefix("gpu=") for word in sys.argv if word.startswith("gpu=")]
        return int(given[-1]) if given else None


def is_dry_run(workflow: Any) -> bool:
    """Whether this call only shows its plan."""
    try:
        return bool(workflow.output_settings.dryrun)
    except AttributeError:
        return bool({"-n", "--dry-run", "--dryrun"} & set(sys.argv))


def wants_job_blocks(workflow: Any) -> bool:
    """Whether this is a dry run, or has --printshellcmds or --verbose."""
    try:
        settings = workflow.output_settings
        return bool(settings.dryrun or settings.printshellcmds or settings.verbose)
    except AttributeError:
        return True


def wants_findings(workflow: Any) -> bool:
    """False in a dry run, and with --quiet all."""
    try:
        settings = workflow.output_settings
        return not (settings.dryrun or "ALL" in (each.name for each in settings.quiet or ()))
    except AttributeError:
        return False


def watch_log(watcher: logging.Filter) -> None:
    """Show it each line that Snakemake logs, even those that --quiet hides."""
    logging.getLogger("snakemake.logging").addFilter(watcher)


def filter_console(console_filter: logging.Filter) -> None:
    """The log file, and any logger plug-in, still get every line."""
    for handler in logging.getLogger("snakemake.logging").handlers:
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(console_filter)


def set_gpu_slots(workflow: Any, slots: int) -> None:
    """Let this many GPU jobs run at once. Otherwise each card runs one."""
    with suppress(AttributeError):
        workflow.register_resource("gpu", slots)


def lift_local_rate_limit(workflow: Any) -> None:
    """It takes effect while the DAG is built, as the scheduler is made after that.

    The limit is meant for clusters. With it, each finished job leaves a timer that wakes the
    scheduler every second, and a few hundred of those take a fifth of a core.
    """
    with suppress(AttributeError):
        if workflow.local_exec:
            workflow.scheduling_settings.max_jobs_per_timespan = None
