"""One study on a real SLURM."""

import json
import re
import subprocess

import pytest
from support.project import REPOSITORY, Project, write_pairs
from support.slurm import slurm_cluster, wait_for, why_unavailable

# The plugin waits 10 seconds longer after each check that brings no news, and has no option for it.
SNAKEMAKE_THAT_CHECKS_EVERY_SECOND = """
from snakemake.cli import main
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

RemoteExecutor.next_seconds_between_status_checks = property(lambda _: 1, lambda *_: None)
main()
"""


@pytest.mark.slow
@pytest.mark.skipif(bool(why_unavailable()), reason=why_unavailable() or "")
def test_a_study_survives_a_time_limit_a_cancelled_job_preemption_and_edited_files(tmp_path):
    project = Project.with_own_files(tmp_path / "project", percents=[100])
    project.config["recipes"]["tiny"] |= {
        "max_steps": 1_200,
        "dev_metric": "perplexity",
        "check_every": 20,
    }
    plugin = "import lengthlab\n@lengthlab.measure\ndef version(output): return {}\n"
    (project.folder / "ideas.py").write_text(plugin.format(1))
    project.config["plugins"] = "ideas.py"
    project.config["studies"]["s"]["measures"] = "version"
    # A job on the cluster takes seconds to start, so of the preparation it gets only a dev set's.
    project.run("corpora")
    write_pairs([project.folder / f"my data/dev.{side}" for side in ("source", "target")], 8, 9)
    options = ["--profile", REPOSITORY / "profiles/slurm"]
    options += ["--slurm-init-seconds-before-status-checks", "1"]
    python, _, _, *arguments = project.command(*options, "--", "results/mine/scores.csv")
    command = [python, "-c", SNAKEMAKE_THAT_CHECKS_EVERY_SECOND, *arguments]

    def training_log():
        return "".join(path.read_text() for path in project.results.glob("logs/train/*.log"))

    def resumed_at():
        return [int(step) for step in re.findall(r"Resumed at update (\d+)", training_log())]

    with slurm_cluster() as env, (tmp_path / "console").open("w") as console:

        def slurm(*words):
            return subprocess.run(words, env=env, capture_output=True, text=True, check=True).stdout

        def running_job():
            return slurm("squeue", "--noheader", "--states=R", "--format=%i").split()[0]

        with subprocess.Popen(command, env=env, stdout=console, stderr=console) as snakemake:
            try:
                wait_for(lambda: "dev_perplexity" in training_log() or snakemake.poll())
                assert snakemake.poll() is None, (tmp_path / "console").read_text()
                project.config["recipes"]["tiny"]["max_steps"] = 7
                (project.folder / "ideas.py").write_text(plugin.format(2))
                project.save()
                assert re.search(
                    r"TresPerJob=\S*gpu\S1", slurm("scontrol", "show", "job", running_job())
                )
                slurm("scancel", "--signal=USR1", running_job())
                [first] = wait_for(lambda: "dev_perplexity" in training_log() and resumed_at())
                slurm("scancel", running_job())
                wait_for(lambda: max(resumed_at(), default=0) > first)
                second = max(resumed_at())
                slurm("sbatch", "-p", "urgent", "-c", "8", "-o", "/dev/null", "--wrap", "true")
                wait_for(lambda: max(resumed_at(), default=0) > second)
                assert snakemake.wait(300) == 0, (tmp_path / "console").read_text()
            finally:
                snakemake.terminate()

    assert "it was preempted or forgotten" in (tmp_path / "console").read_text()
    [model] = project.results.glob("models/*/model.json")
    assert json.loads(model.read_text())["training"]["updates"] == 1_200
    assert set(project.scores().query("metric == 'version'")["value"]) == {1}
