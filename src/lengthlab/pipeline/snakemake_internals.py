"""The only private names of Snakemake that lengthlab uses, all on its `workflow` object.

Each has a way on without it, so that a new Snakemake costs at most some speed.
"""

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
