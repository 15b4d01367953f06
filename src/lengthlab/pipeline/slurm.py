"""What Snakemake's SLURM plugin needs in order to lose no training and never hang."""

import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

# A job that ended well leaves the queue a little before the accounts show it.
_CHECKS_UNTIL_LOST = 2


def outlive_the_warning() -> None:
    """Ignore USR1, which SLURM sends to all of a job's processes to warn of its time limit.

    If it ended the Snakemake inside the job, SLURM would kill the rest before training saved.
    """
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)


def fail_lost_jobs() -> None:
    """Count a job as failed once it has left the queue, so that it is submitted again and resumes.

    The plugin would wait for ever on a job that was preempted, or that SLURM has forgotten.
    """
    plugin = sys.modules.get("snakemake_executor_plugin_slurm")
    if plugin is None:
        return
    check_active_jobs = plugin.Executor.check_active_jobs
    absences: Counter[str] = Counter()

    async def checked(executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
        active = [job async for job in check_active_jobs(executor, jobs)]
        queued = _queued(executor.run_uuid) if active else None
        for job in active:
            number = str(job.external_jobid)
            # squeue shows only the cluster that it runs on.
            is_elsewhere = job.job.resources.get("clusters") or job.job.resources.get("cluster")
            is_absent = queued is not None and number not in queued and not is_elsewhere
            absences[number] = absences[number] + 1 if is_absent else 0
            if absences[number] < _CHECKS_UNTIL_LOST:
                yield job
            else:
                cause = f"SLURM job {number} has left the queue: it was preempted or forgotten. "
                executor.report_job_error(job, msg=cause)

    plugin.Executor.check_active_jobs = checked


def _queued(name: str) -> set[str] | None:
    """The jobs of this name that wait, run or are suspended. None if SLURM does not answer."""
    command = ["squeue", "--all", "--array", "--noheader", "--format=%i", f"--name={name}"]
    # These variables would hide some of the jobs.
    env = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60, env=env
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return set(done.stdout.split())
