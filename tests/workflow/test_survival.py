"""Runs that are killed, or whose training fails."""

import os
import random
import resource
import signal
import subprocess
import time

import pytest
from support.project import Project

pytestmark = pytest.mark.slow


def test_twenty_kills_end_in_the_same_scores_as_a_clean_run(tmp_path):
    clean = Project.with_own_files(tmp_path / "clean", percents=[50, 100], samples=20)
    clean.config["recipes"]["tiny"] |= {"max_steps": 1_500, "check_every": 100}
    clean.config["checkpoint_seconds"] = 0.1
    killed = clean.copied_to(tmp_path / "killed")
    started = time.monotonic()
    clean.tabulate()
    longest_life = (time.monotonic() - started) / 6
    moments, resumed = random.Random(0), False
    for _ in range(20):
        killed.run("--unlock")
        command = killed.command("results/mine/scores.csv")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, start_new_session=True, **quiet) as process:
            time.sleep(1 + moments.uniform(0, longest_life))
            os.killpg(process.pid, signal.SIGKILL)
        resumed |= any(killed.results.glob("resume/*/checkpoint.safetensors"))
    killed.run("--unlock")
    killed.tabulate()
    assert resumed
    assert (killed.results / "scores.csv").read_bytes() == (
        clean.results / "scores.csv"
    ).read_bytes()


def test_a_diverging_loss_and_a_full_disk_each_stop_with_one_line(tmp_path):
    project = Project.with_own_files(tmp_path)
    project.config["recipes"]["tiny"]["learning_rate"] = 900
    assert "_seed1 failed: the loss diverged by update" in project.run("models", succeeds=False)

    project.config["recipes"]["tiny"] |= {"learning_rate": 0.01, "dim": 128}
    project.config["checkpoint_seconds"] = 0
    project.save()
    done = subprocess.run(
        project.command("models"),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
    )
    assert "_seed1 failed: the disk is full" in done.stderr
    assert not [path for path in project.results.glob("resume/*/*") if path.is_file()]
