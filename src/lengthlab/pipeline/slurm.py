"""What Snakemake's SLURM plugin needs in order to lose no training and never hang.

The plugin has no setting for any of this, so a few of its functions are wrapped.
"""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan

# A job leaves the queue a little before the accounts, or a shared disk, show its result.
_CHECKS_UNTIL_LOST = 2
_CHECKS_UNTIL_GIVING_UP = 15
# The plugin may wait for these to go on. A job that SLURM requeues is PENDING instead.
_DEAD_ENDS = ("PREEMPTED", "NODE_FAIL")
# Why a job may be pending until somebody steps in.
_STUCK = re.compile("held|Partition(TimeLimit|NodeLimit|Config)|PerJob|Invalid", re.IGNORECASE)


def adapt_job() -> None:
    """Call it in the Snakemake that runs inside a job."""
    # SLURM warns all of a job's processes of its time limit. If that ended this one, SLURM would
    # kill the rest before training saved.
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    plugin: Any = sys.modules.get("snakemake_executor_plugin_slurm_jobstep")
    if plugin:
        gpu_flag = plugin.get_gpu_setting
        # A step that asks for no card gets its job's, however those were asked for.
        plugin.get_gpu_setting = lambda job: (
            "" if _has_gpu_gres(job) or job.resources.get("gpu_model") else gpu_flag(job)
        )


def adapt_submitter(plan: Plan) -> None:
    """Call it in the Snakemake that submits the jobs."""
    plugin: Any = sys.modules.get("snakemake_executor_plugin_slurm")
    if plugin:
        watch = Watch(plan, plugin)
        plugin.validate_or_get_slurm_job_id = watch.job_number
        plugin.query_job_status = watch.states
        plugin.Executor.check_active_jobs = lambda executor, jobs: watch.check(executor, jobs)
        plugin.set_gres_string = _with_one_gpu_flag(plugin.set_gres_string)


def _has_gpu_gres(job: Any) -> bool:
    return str(job.resources.get("gres")).startswith("gpu")


def _with_one_gpu_flag(flags_of: Callable[[Any], str]) -> Callable[[Any], str]:
    """Drop --gpus where it would clash with --gres, or ask for no card of some model."""

    def flags(job: Any) -> str:
        if _has_gpu_gres(job) or job.resources.get("gpu") == 0:
            return re.sub(r" --gpus=\S+", "", flags_of(job))
        return flags_of(job)

    return flags


class Watch:
    """The plugin's status checks, completed with the queue of each job's own cluster.

    Alone, it forgets all jobs when a check fails, and waits for ever on any that it cannot see.
    """

    def __init__(self, plan: Plan, plugin: Any) -> None:
        self._plan, self._error = plan, plugin.WorkflowError
        self._plugin_number = plugin.validate_or_get_slurm_job_id
        self._plugin_states = plugin.query_job_status
        self._plugin_check = plugin.Executor.check_active_jobs
        self._clusters: dict[str, str] = {}  # by job number, where sbatch named one
        self._queued: dict[str, str] = {}  # each job's state in the queue, at the latest check
        self._accounted: dict[str, str] = {}  # the same in the accounts
        self._absences: Counter[str] = Counter()
        self._silent_checks = 0
        self._warnings: set[str] = set()

    def job_number(self, number: str, answer: str) -> str:
        """The job's number in sbatch's answer. The plugin discards the cluster in `123;north`."""
        number = self._plugin_number(number, answer)
        if named := re.search(rf"\b{number}(?:;| on cluster ) *([\w.-]+)", answer):
            self._clusters[number] = named[1]
        return number

    async def states(self, command: str, logger: Any) -> tuple[dict[str, str], float]:
        """Each job's state, and how long the accounts took. It never fails."""
        states, seconds = None, None
        if command.startswith("sacct"):
            states, seconds = await self._plugin_states(command, logger)
        # The plugin does not know "CANCELLED by 1000" for an end.
        self._accounted = {job: state.partition(" ")[0] for job, state in (states or {}).items()}
        return self._accounted | self._queued, seconds or 0.0

    async def check(self, executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
        """Report the jobs that have ended, and yield the others."""
        faults = self._read_queues(executor, {self._cluster(job) for job in jobs})
        interval = executor.next_seconds_between_status_checks
        active = [job async for job in self._plugin_check(executor, jobs)]
        if faults:  # The plugin would take an outage for a quiet spell, and check ever less often.
            executor.next_seconds_between_status_checks = interval
        self._stop_after_a_long_silence(jobs, faults)
        for job in active:
            number = job.external_jobid
            has_ended = number not in self._queued or self._queued[number] in _DEAD_ENDS
            if has_ended and self._cluster(job) not in faults:
                self._absences[number] += 1
            else:
                del self._absences[number]
            if self._absences[number] < _CHECKS_UNTIL_LOST:
                yield job
            elif self._has_result(job):
                executor.report_job_success(job)
            else:
                cause = f"SLURM job {number} has left the queue: it was preempted or forgotten. "
                executor.report_job_error(job, msg=cause)

    def _cluster(self, job: Any) -> str | None:
        """Where the job went. None is the cluster that Snakemake runs on."""
        asked = map(job.job.resources.get, ("cluster", "clusters", "slurm_cluster"))
        number = job.external_jobid.partition("_")[0]  # An array's tasks are 123_1, 123_2, ...
        return self._clusters.get(number) or next(filter(None, asked), None)

    def _read_queues(self, executor: Any, clusters: set[str | None]) -> dict[str | None, str]:
        """Note the jobs' states, and return the fault of each cluster that does not answer."""
        self._queued, faults, warnings = {}, {}, set()
        for cluster in clusters:
            try:
                rows = _queue(executor.run_uuid, cluster)
            except OSError as error:
                faults[cluster] = f"squeue does not answer ({error})"
                warnings.add(f"{faults[cluster]}; trying again")
                continue
            for number, state, reason in rows:
                self._queued[number] = state
                if state == "PENDING" and _STUCK.search(reason):
                    warnings.add(f"SLURM job {number} will not start as it is: {reason}")
            if cluster:  # Otherwise Ctrl-C would cancel these numbers on the wrong cluster.
                executor._submitted_job_clusters.add(cluster)
        for warning in sorted(warnings - self._warnings):
            executor.logger.warning(warning)
        self._warnings = warnings
        return faults

    def _stop_after_a_long_silence(self, jobs: list[Any], faults: dict[str | None, str]) -> None:
        """A job that holds its lock is at work, and worth waiting for."""
        is_silent = bool(jobs) and all(
            self._cluster(job) in faults and job.external_jobid not in self._accounted
            for job in jobs
        )
        if is_silent and not any(state.is_running for state in JobState.all_in(self._plan.state)):
            self._silent_checks += 1
        else:
            self._silent_checks = 0
        if self._silent_checks >= _CHECKS_UNTIL_GIVING_UP:
            raise self._error(
                f"SLURM gave no job's status in {self._silent_checks} checks, and no job is "
                f"running: {'; '.join(faults.values())}. When it is back, run the same command; "
                "finished models and decodes are kept."
            )

    def _has_result(self, job: Any) -> bool:
        """An artifact appears whole or not at all. The output of a user's own rule may not."""
        plan = self._plan
        whole = {artifact.path for artifact in (*plan.artifacts.values(), *plan.summaries.values())}
        return any(str(path) in whole and Path(path).exists() for path in job.job.output)


def _queue(name: str, cluster: str | None) -> list[list[str]]:
    """The number, state and reason of each job of this name that the cluster remembers."""
    command = ["squeue", "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%r"]
    command.append(f"--name={name}")
    if cluster:
        command.append(f"--clusters={cluster}")
    # These variables would hide some of the jobs.
    env = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=env)
    except subprocess.TimeoutExpired:
        raise OSError("it took over a minute") from None
    if done.returncode:
        raise OSError(" ".join(done.stderr.split()) or f"exit status {done.returncode}")
    rows = (line.strip().split("|", 2) for line in done.stdout.splitlines())
    return [row for row in rows if len(row) == 3]  # not the heading "CLUSTER: north"
