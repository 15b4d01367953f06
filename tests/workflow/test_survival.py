"""Runs that are killed, or whose training fails."""

import os
import random
import resource
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from support.project import FRESH, QUIET, Project
from support.slurm import wait_for

pytestmark = pytest.mark.slow

# Each kill comes soon after one of these files is written, so none is spent on starting up.
SIGNS_OF_WORK = [
    *["logs/*/*.log"] * 10,
    *["resume/*/checkpoint.safetensors"] * 5,
    *["decodes/*/*"] * 2,
    *["scores/*/*"] * 2,
    "summaries/*",
]


def is_written_since(project, patterns, moment):
    paths = (path for pattern in patterns for path in project.results.glob(pattern))
    with suppress(FileNotFoundError):  # The jobs rename and delete files meanwhile.
        return any(path.stat().st_mtime > moment for path in paths)
    return False


def kill_at_work(project, patterns, delay):
    """Start the workflow, and kill it soon after it writes such a file. False if it ended first."""
    started = time.time()
    with subprocess.Popen(project.command("tabulate"), start_new_session=True, **QUIET) as process:
        wait_for(lambda: is_written_since(project, patterns, started) or process.poll() is not None)
        time.sleep(delay)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode in (0, -signal.SIGKILL)
    project.run("--unlock")
    return process.returncode != 0


def test_twenty_kills_end_in_the_same_scores_as_a_clean_run(tmp_path):
    clean = Project.with_own_files(tmp_path / "clean", percents=[50, 100], samples=20)
    clean.config["recipes"]["tiny"] |= {"max_steps": 600, "check_every": 100}
    clean.config["checkpoint_seconds"] = 0.1
    clean.save()
    killed = clean.copied_to(tmp_path / "killed")
    clean.tabulate()
    delays, kills = random.Random(0), 0
    for turn in range(len(SIGNS_OF_WORK)):
        # A later sign counts too, as this turn's stage may be over.
        kills += kill_at_work(killed, set(SIGNS_OF_WORK[turn:]), delays.uniform(0, 0.2))
    assert kills >= 16  # A quick machine may finish before the last ones.
    killed.tabulate(python=FRESH)
    assert any("Resumed at" in log.read_text() for log in killed.results.glob("logs/train/*"))
    expected = (clean.results / "scores.csv").read_bytes()
    assert (killed.results / "scores.csv").read_bytes() == expected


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
