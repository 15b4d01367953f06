"""`status` and `clean`, and a run whose folder is busy, full or read-only."""

import json
import os
import re
import shutil
import subprocess
from copy import deepcopy
from pathlib import Path

import pytest
from support.project import COSTLY, QUIET, Project, lengthlab_says, only, rename
from support.slurm import wait_for
from support.warm import warm_python

from lengthlab.pipeline.job_state import JobState


def test_status_counts_the_jobs_and_their_time(project):
    description = only(project, "models/*/model.json")
    timed = json.loads(description.read_text())
    timed["training"]["seconds"] = 3_600
    description.write_text(json.dumps(timed))
    project.config["studies"]["s"]["seeds"] = [1, 2, 3]
    lines = [line.split() for line in lengthlab_says(project, "status").splitlines()]
    assert lines[0] == ["results/mine", "done", "running", "failed", "left"]
    assert ["models", "1", "0", "0", "2"] in lines
    assert lines[-1][4:7] == ["about", "2.0", "hours"]

    job = JobState.of(project.results / ".state", description.parent.relative_to(project.folder))
    with job.lock:
        job.begin("never heard of")
        job.update(progress="Update 7")
        assert f"{description.parent.name}: Update 7" in lengthlab_says(project, "status")
        assert "a job is running" in lengthlab_says(project, "clean", "--yes", succeeds=False)


def test_clean_takes_only_what_no_study_of_the_config_needs(project, tmp_path):
    def folders():
        return {path.parent for path in project.results.rglob("settings.json")}

    before, study = folders(), project.config["studies"]["s"]
    project.config["studies"]["new"] = {**study, "percents": [20]}
    project.config["run"] = ["new"]
    lengthlab_says(project, "clean", "--yes", "--models")
    assert {folder.parent.name for folder in before - folders()} == {"summaries"}

    del project.config["studies"]["s"]
    outside = shutil.move(project.results / "views", tmp_path / "scratch")
    (project.results / "views").symlink_to(outside)
    before = folders()
    assert "Add --yes to remove these 2 folders" in lengthlab_says(project, "clean")
    assert folders() == before
    assert "1 unneeded models" in lengthlab_says(project, "clean", "--yes")
    assert {folder.parts[-3] for folder in before - folders()} == {"decodes", "scores"}
    lengthlab_says(project, "clean", "--yes", "--models")
    assert not list(project.results.glob("models/*"))
    assert list(outside.glob("*/summary.json"))


def test_clean_keeps_what_each_of_several_whole_configs_needs(project):
    project.save()
    shutil.copyfile(project.folder / "mine.yaml", project.folder / "first.yaml")
    project.config["recipes"]["tiny"]["max_steps"] = 21
    assert "Add --yes" in lengthlab_says(project, "clean")
    assert "Nothing to remove" in lengthlab_says(project, "clean", "--configfile", "first.yaml")


def test_clean_keeps_the_summaries_of_a_config_that_runs_only_some_studies(project):
    project.config["studies"]["idle"] = {**project.config["studies"]["s"], "percents": [20]}
    project.config["run"] = ["s"]
    assert "Nothing to remove" in lengthlab_says(project, "clean")


def test_clean_reads_a_number_as_snakemake_does(project):
    (project.folder / "loss.py").write_text(
        "import lengthlab\n@lengthlab.loss\ndef mine(log_probs, floor=None): return log_probs"
    )
    project.config["plugins"] = ["loss.py"]
    project.config["recipes"]["tiny"]["loss"] = {"kind": "mine", "floor": 1e-05}
    (project.folder / "mine.yaml").write_text(json.dumps(project.config))
    [live] = set(re.findall(r"results/mine/models/[\w.-]+", project.run("-n", save=False)))
    (project.folder / live).mkdir()
    lengthlab_says(project, "clean", "--yes", "--models", save=False)
    assert list(project.results.glob("models/*")) == [project.folder / live]


def test_clean_keeps_what_the_last_workflow_made_of_its_command_line(project):
    project.run("corpora", "--config", "studies={s: {percents: [20]}}")
    project.run("--unlock")
    lengthlab_says(project, "clean", "--yes", "--models")
    assert list(project.results.glob("views/talks_prefix-20_*"))


def test_clean_keeps_a_model_that_another_run_starts_from(project):
    stored = only(project, "models/*")
    other = Project(project.folder, deepcopy(project.config) | {"name": "other"})
    other.config["recipes"]["tiny"]["start_from"] = str(stored.relative_to(project.folder))
    other.run("corpora")
    project.config["recipes"]["tiny"]["dim"] = 32
    assert "Removed" in lengthlab_says(project, "clean", "--yes", "--models")
    assert stored.exists()


WAITING_MEASURE = """
import os, time, lengthlab

@lengthlab.measure
def waits(output):
    open("waiting", "w").close()
    while not os.path.exists("g" + "o"):
        time.sleep(0.05)
    return 1
"""


def with_measure(project, source, name):
    (project.folder / "ideas.py").write_text(source)
    project.config["plugins"] = ["ideas.py"]
    project.config["studies"]["s"]["measures"] = [name]
    project.save()


@pytest.mark.slow
def test_a_second_workflow_of_the_same_name_does_not_stop_the_first(project):
    with_measure(project, WAITING_MEASURE, "waits")
    second = ("corpora", "--config", "studies={s: {beams: [3]}}")
    with subprocess.Popen(project.command("tabulate", python=warm_python()), **QUIET) as first:
        try:
            wait_for((project.folder / "waiting").exists)
            said = project.run(*second, succeeds=False, save=False)
        finally:
            (project.folder / "go").touch()
    assert first.returncode == 0
    assert "waits" in set(project.scores()["metric"])
    assert "another workflow is running in results/mine" in said
    project.run(*second)


FILLING_MEASURE = """
import resource, lengthlab

@lengthlab.measure
def fills(output):
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))  # Not one more byte can be written.
    return 1
"""


def test_status_says_that_the_disk_was_full(project):
    with_measure(project, FILLING_MEASURE, "fills")
    assert "the disk is full" in project.run("scores", succeeds=False).splitlines()[-1]
    assert re.search("Failed: score .* the disk is full", lengthlab_says(project, "status"))


def test_status_does_not_count_tables_that_were_never_copied_to_their_names(project):
    def summaries():
        return lengthlab_says(project, "status").split("report")[1].split()[:4]

    assert summaries() == ["1", "0", "0", "2"]
    (project.results / "scores.csv").unlink()
    assert summaries() == ["0", "0", "0", "3"]


def test_a_read_only_results_folder_is_refused_in_one_line(project):
    for folder in filter(Path.is_dir, (project.folder / "results").rglob("*")):
        folder.chmod(0o555)
    # Root would otherwise ignore the permissions.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_a_user, *project.command()], capture_output=True, text=True)
    assert "results/mine is read-only" in done.stderr
    assert "Traceback" not in done.stderr


def test_clean_keeps_what_a_renamed_recipe_is_to_copy(project):
    rename(project.config, "recipes", "tiny", "wee")
    project.config["studies"]["s"]["recipe"] = "wee"
    lengthlab_says(project, "clean", "--yes", "--models")
    planned = set(project.planned())
    assert "reuse_model" in planned and not COSTLY & planned
