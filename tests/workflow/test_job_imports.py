"""Most jobs take less time than their imports."""

import os
import subprocess
import sys

import pytest
from support.project import REPOSITORY

from lengthlab.pipeline.run import RUN_VARIABLE, Run

SLOW = {
    *("snakemake", "torch", "pandas", "matplotlib", "transformers", "sacrebleu", "sacremoses"),
    *("langcodes", "subword_nmt", "xopen", "yaml"),
}
JOB = """
import gc, os, runpy, sys
console = os.fdopen(os.dup(1), "w")  # The job sends its output to its log.
del sys.argv[0]
runpy.run_path(sys.argv[0])
assert gc.isenabled()
print(*sys.modules, file=console, flush=True)
"""


@pytest.mark.parametrize(
    ("stage", "allowed"),
    [
        ("views", set()),
        ("decodes", {"torch", "sacremoses", "subword_nmt"}),
        ("scores", {"sacrebleu", "sacremoses", "subword_nmt"}),  # the last two for capped outputs
    ],
)
def test_a_job_imports_only_what_it_uses(project, monkeypatch, stage, allowed):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv(RUN_VARIABLE, "")
    # A built-in corpus's languages are compared with those that the config gives it.
    project.config["corpora"]["unused"] = {"base": "multi30k-de-en"}
    run = Run.new(project.config, gpus=None)
    [artifact] = (each for each in run.plan.artifacts.values() if each.stage == stage)
    command = [sys.executable, "-c", JOB, REPOSITORY / "workflow/scripts/job.py"]
    command += ["1", "results/mine/logs/again.log", artifact.path]
    env = {**os.environ, "LENGTHLAB_LIBRARY": str(REPOSITORY / "src")}
    imported = subprocess.check_output(command, env=env, text=True).split()
    assert SLOW.intersection(imported) <= allowed
