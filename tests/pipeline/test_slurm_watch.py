"""The real SLURM plugin's status checks and flags, with stand-ins for SLURM's commands."""

import asyncio
import os
import signal
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from snakemake.exceptions import WorkflowError
from support.project import Project
from support.slurm import PLUGIN

from lengthlab.pipeline import slurm
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan

pytestmark = pytest.mark.skipif(not PLUGIN.is_dir(), reason="needs the plugin, as .ci/run puts it")
PLUGIN_NAME = "snakemake_executor_plugin_slurm"
# It prints the file of its name and the cluster asked about, and is down if there is none.
COMMAND = """#!/bin/sh
answer=$0.out
for word; do case $word in --clusters=*) answer=$0.${word#*=}.out; echo CLUSTER: x;; esac; done
cat "$answer" 2>/dev/null || { echo Unable to contact slurm controller >&2; exit 1; }
"""


class Resources(dict):
    __getattr__ = dict.__getitem__


class Site:
    """One submitted training job, and the executor that watches it."""

    def __init__(self, plugin, plan, status_command):
        self.plugin, self.plan = plugin, plan
        self.output = Path(plan.models[0].path)
        settings = plugin.ExecutorSettings(status_command=status_command)
        self.executor = executor = object.__new__(plugin.Executor)
        executor.workflow = SimpleNamespace(executor_settings=settings, workdir_init=Path.cwd())
        executor.logger, executor.status_rate_limiter = Mock(), nullcontext()
        executor.report_job_success, executor.report_job_error = Mock(), Mock()
        executor.next_seconds_between_status_checks = 40
        executor.clean_old_logs = lambda: None
        executor.__post_init__()
        self.submit("123")

    def submit(self, answer, **resources):
        number = self.plugin.validate_or_get_slurm_job_id(answer.split(";")[0], answer)
        job = SimpleNamespace(resources=resources, output=[str(self.output)])
        aux = {"slurm_logfile": Path("log")}
        self.jobs = [self.plugin.SubmittedJobInfo(job, external_jobid=number, aux=aux)]

    def answers(self, **texts):
        """From now on only these commands answer. `north` is squeue for that cluster."""
        for file in Path("bin").glob("*.out"):
            file.unlink()
        for name, text in texts.items():
            Path(f"bin/{name.replace('north', 'squeue.north')}.out").write_text(text)

    def after(self, checks):
        async def check():
            return [job async for job in self.executor.check_active_jobs(self.jobs)]

        for _ in range(checks):
            self.jobs = asyncio.run(check())
        succeeded, failed = self.executor.report_job_success, self.executor.report_job_error
        [verdict] = (
            ["waits"] * len(self.jobs)
            + ["done"] * succeeded.call_count
            + ["failed"] * failed.call_count
        )
        return verdict

    def warnings(self, word):
        said = (call.args[0] for call in self.executor.logger.warning.call_args_list)
        return [warning for warning in said if word in warning]


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Plan(Project.with_own_files(tmp_path).config)


@pytest.fixture
def plugin(plan, tmp_path, monkeypatch):
    """A fresh import, with lengthlab's changes."""
    (tmp_path / "bin").mkdir()
    for name in ("squeue", "sacct", "scontrol", "sinfo"):
        (tmp_path / "bin" / name).write_text(COMMAND)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=os.pathsep)
    monkeypatch.syspath_prepend(PLUGIN)
    module = import_module(PLUGIN_NAME)
    slurm.adapt_submitter(plan)
    yield module
    for name in [name for name in sys.modules if name.startswith(PLUGIN_NAME)]:
        del sys.modules[name]


@pytest.fixture
def site(plugin, plan):
    return Site(plugin, plan, "sacct")


@pytest.mark.parametrize("status_command", ["sacct", "squeue"])
def test_a_job_outlasts_an_outage_with_no_accounts(plugin, plan, status_command):
    site = Site(plugin, plan, status_command)
    assert site.after(4) == "waits"
    assert site.executor.next_seconds_between_status_checks == 40
    assert len(site.warnings("Unable to contact")) == 1
    site.answers(squeue="123|COMPLETED|None")
    assert site.after(1) == "done"


def test_a_lasting_outage_stops_the_run_once_no_job_is_at_work(site):
    state = JobState.of(site.plan.state, site.output.parent)
    with state.lock:
        state.begin("never heard of")
        assert site.after(16) == "waits"
    with pytest.raises(WorkflowError, match=r"no job's status.*Unable to contact"):
        site.after(15)


def test_the_accounts_serve_while_the_queue_is_down(site):
    site.answers(sacct="123|PENDING")
    assert site.after(16) == "waits"
    site.answers(sacct="123|CANCELLED by 1000")
    assert site.after(1) == "failed"


@pytest.mark.parametrize(
    ("answer", "resources"),
    [
        ("123;north", {}),
        ("Submitted batch job 123 on cluster north", {}),
        ("123", {"slurm_cluster": "north"}),
    ],
)
def test_a_job_is_followed_to_its_own_cluster(site, answer, resources):
    site.submit(answer, **resources)
    site.answers(squeue="", north="123|RUNNING|None")
    assert site.after(3) == "waits"
    assert site.executor._submitted_job_clusters == {"north"}
    site.answers(squeue="")
    assert site.after(3) == "waits"
    site.answers(squeue="", north="123|PREEMPTED|None")
    assert site.after(2) == "failed"


@pytest.mark.parametrize("has_result", [True, False])
def test_a_forgotten_job_is_submitted_again_only_if_it_left_no_result(site, has_result):
    if has_result:
        site.output.parent.mkdir(parents=True)
        site.output.touch()
    site.answers(squeue="")
    assert site.after(1) == "waits"
    assert site.after(1) == ("done" if has_result else "failed")


def test_a_job_that_cannot_start_is_named_once(site):
    site.answers(squeue="123|PENDING|Priority")
    assert (site.after(1), site.warnings("123")) == ("waits", [])
    site.answers(squeue="123|PENDING|PartitionTimeLimit")
    assert site.after(3) == "waits"
    assert site.warnings("123") == ["SLURM job 123 will not start as it is: PartitionTimeLimit"]


@pytest.mark.parametrize(
    ("resources", "of_job", "of_step"),
    [
        ({"gpu": 1}, "--gpus=1", "--gpus=1"),
        ({"gpu": 1, "gres": "gpu:a100:1"}, "--gres=gpu:a100:1", ""),
        ({"gpu": 1, "gres": "scratch:5"}, "--gres=scratch:5 --gpus=1", "--gpus=1"),
        ({"gpu": 1, "gpu_model": "a100"}, "--gpus=a100:1", ""),
        ({"gpu": 0, "gpu_model": "a100"}, "", ""),
    ],
)
def test_a_card_is_asked_for_in_one_way(plugin, monkeypatch, resources, of_job, of_step):
    monkeypatch.setattr(signal, "signal", Mock())
    slurm.adapt_job()
    job = SimpleNamespace(resources=Resources(resources))
    assert plugin.set_gres_string(job).strip() == of_job
    assert sys.modules[f"{PLUGIN_NAME}_jobstep"].get_gpu_setting(job) == of_step
