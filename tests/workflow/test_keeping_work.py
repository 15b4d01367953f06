"""Finished work is never done twice, and damaged work is never used."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import load_file
from support.project import Project
from support.slurm import wait_for

import lengthlab
from lengthlab.models.opening import open_folder
from lengthlab.pipeline.job_state import JobState

COSTLY = {"train", "decode", "decode_shard"}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.with_own_files(tmp_path_factory.mktemp("first"))
    project.config["recipes"]["tiny"]["dev_metric"] = "perplexity"
    project.tabulate()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copied_to(tmp_path / "copy")


def only(project, pattern):
    [path] = project.results.glob(pattern)
    return path


def lengthlab_says(project, *arguments, succeeds=True, save=True):
    if save:
        project.save()
    program = [sys.executable, "-c", "from lengthlab.cli import main; main()"]
    command = [*program, *arguments, "--configfile", "mine.yaml"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("lost", ["views", "encoded", "text", "subwords", "corpora"])
def test_a_model_and_its_decode_outlive_what_they_were_made_from(project, lost):
    shutil.rmtree(project.results / lost)
    project.config["studies"]["s"]["beams"] = [2, 3]
    planned = project.planned()
    assert (planned.get("train"), planned["decode"]) == (None, 1)


@pytest.mark.slow
def test_a_decode_outlives_its_model_and_the_report_says_if_the_weights_differ(project):
    outputs = only(project, "decodes/*/*/outputs.npz")
    made = outputs.stat().st_mtime_ns
    shutil.rmtree(project.results / "models")
    project.run("models")
    project.tabulate()
    assert outputs.stat().st_mtime_ns == made
    assert not COSTLY & set(project.planned())
    caveats = project.results / "tables/_run/caveats.csv"
    assert "trained again" not in caveats.read_text()  # A CPU repeats itself.

    record = outputs.with_name("record.json")
    record.write_text(json.dumps({**json.loads(record.read_text()), "weights": "others"}))
    project.run("tabulate", "--forcerun", "make_tables")
    assert "was trained again after some of its decodes" in caveats.read_text()


def rename(config, section, old, new):
    config[section][new] = config[section].pop(old)


@pytest.mark.slow
def test_renaming_the_run_the_corpus_and_the_recipe_only_copies(project):
    config, before = project.config, project.scores()
    rename(config, "corpora", "talks", "ted")
    rename(config, "recipes", "tiny", "wee")
    config["studies"]["s"] |= {"corpora": "ted", "recipe": "wee"}
    renamed = Project(project.folder, {**config, "name": "other"})
    assert not COSTLY & set(renamed.planned())
    assert "1 models (0 to do, 1 to copy" in renamed.run("tabulate")
    assert renamed.scores()["value"].equals(before["value"])
    assert not COSTLY & set(renamed.planned())


def test_a_decode_of_other_weights_is_not_copied(project):
    other = Project(project.folder, {**project.config, "name": "other"})
    shutil.copytree(project.results / "models", other.results / "models")
    assert "decode" not in other.planned()
    only(other, "models/*/record.json").unlink()
    only(other, "models/*/weights.safetensors").write_bytes(b"as from another GPU")
    assert other.planned()["decode"] == 1


@pytest.mark.slow
def test_a_search_setting_retrains_only_if_dev_checks_used_it(project):
    recipe = project.config["recipes"]["tiny"]
    recipe |= {"length_penalty": 0.5, "dev_beam": 2}
    assert "train" not in project.planned()
    project.run("models")
    described = [
        json.loads(each.read_text()) for each in project.results.glob("models/*/model.json")
    ]
    assert {each["recipe"]["length_penalty"] for each in described} == {0, 0.5}
    for change in ({"dropout": 0.2}, {"dev_metric": "bleu"}):
        project.config["recipes"]["tiny"] = {**recipe, **change}
        assert project.planned()["train"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_model_that_snakemake_did_not_see_finished_is_kept(project, stop):
    project.config["recipes"]["tiny"]["max_steps"] = 100
    project.save()
    # A shell starts a background command with Ctrl-C ignored.
    hears_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(project.command("models"), preexec_fn=hears_ctrl_c, **QUIET) as snakemake:
        [scratch] = wait_for(lambda: list(project.results.glob("models/*.partial")))
        snakemake.send_signal(signal.SIGSTOP)
        wait_for(lambda: not JobState.all_in(project.results / ".state"))
        snakemake.send_signal(stop)
        snakemake.send_signal(signal.SIGCONT)
    model = scratch.with_suffix("")
    made = (model / "record.json").stat().st_mtime_ns
    project.run("--unlock")
    assert "1 models (0 to do)" in project.run("scores")
    assert (model / "record.json").stat().st_mtime_ns == made
    assert (model / "weights.safetensors").exists()
    assert not list(project.results.rglob(".spares"))


@pytest.mark.slow
def test_a_recipe_starts_from_a_stored_model(project):
    stored = project.folder / "stored"
    shutil.copytree(only(project, "models/*"), stored)
    shutil.rmtree(project.results / "models")
    recipe = project.config["recipes"]["tiny"]
    recipe |= {"start_from": "stored", "max_steps": 1, "learning_rate": 1e-4, "layers": 2}
    assert "stored has layers: 1, so the recipe needs that too" in project.run(succeeds=False)
    recipe["layers"] = 1
    project.run("models")
    folders = stored, only(project, "models/*")
    first, second = (load_file(each / "weights.safetensors") for each in folders)
    # Adam's first update moves each weight by the learning rate at most.
    assert 0 < max((first[name] - second[name]).abs().max() for name in first) < 1.1e-4
    stored.rename(project.folder / "moved")
    assert "train" not in project.planned()
    recipe["start_from"] = "moved"
    assert "train" not in project.planned()


@pytest.mark.slow
def test_shards_and_a_kill_change_no_output(project, tmp_path):
    project.config["studies"]["s"] |= {"samples": 16_000, "max_length": 5}
    sharded, killed = (project.copied_to(tmp_path / name) for name in ("sharded", "killed"))
    project.run("scores")

    sharded.config["studies"]["s"]["decode_shards"] = 2
    assert sharded.planned()["decode_shard"] == 4
    sharded.run("scores")
    assert not list(sharded.results.glob("shards/*/*"))
    sharded.config["studies"]["s"]["decode_shards"] = 3
    assert not {*COSTLY, "score"} & set(sharded.planned())

    killed.save()
    with subprocess.Popen(killed.command("scores"), start_new_session=True, **QUIET) as process:
        wait_for(lambda: list(killed.results.glob("resume/*/sample_*/0*.npz")))
        os.killpg(process.pid, signal.SIGKILL)
    assert "Failed: decode talks" in lengthlab_says(killed, "status")
    killed.run("--unlock")
    killed.run("scores")
    assert "Resumed with" in only(killed, "logs/decode/*/sample_*").read_text()

    for each in (sharded, killed):
        for path in project.results.glob("decodes/*/*/outputs.npz"):
            own = each.results / path.relative_to(project.results)
            assert own.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("models/*/weights.safetensors", {"beams": [3]}),
        pytest.param("views/*/target.values", {"seeds": [2]}, marks=pytest.mark.slow),
        pytest.param("tokenised/*_test_*/words.tsv", {"beams": [3]}, marks=pytest.mark.slow),
    ],
)
def test_a_damaged_file_is_named_with_its_remedy(project, file, edit):
    path = only(project, file)
    content = path.read_bytes()
    kept = content[: len(content) // 2]
    path.write_bytes(kept if path.suffix == ".tsv" else kept.ljust(len(content), b"\0"))
    project.config["studies"]["s"] |= edit
    name = path.relative_to(project.folder)
    output = project.run("scores", succeeds=False)
    assert f"{name} is damaged" in output
    assert f"delete the folder {name.parent} and run" in output
    if path.suffix == ".safetensors":
        with pytest.raises(lengthlab.LengthlabError, match="is damaged"):
            open_folder(path.parent, "cpu")


@pytest.mark.slow
def test_provenance_names_the_versions_that_made_the_numbers(project):
    for pattern, package in {"scores/*/*": "sacrebleu", "models/*": "torch"}.items():
        path = only(project, f"{pattern}/record.json")
        record = json.loads(path.read_text())
        record["versions"]["packages"][package] = "1.0"
        path.write_text(json.dumps(record))
    shutil.rmtree(project.results / "summaries")
    project.run()
    signatures = pd.read_csv(project.results / "tables/_run/signatures.csv")["signature"]
    assert {each.rpartition("|")[2] for each in signatures} == {"version:1.0"}
    provenance = json.loads((project.results / "provenance.json").read_text())
    assert provenance["corpora"]["talks"]["signatures"]["bleu"].endswith("version:1.0")
    assert provenance["packages"]["torch"].startswith("1.0, 2.")
    [old] = (each for each in provenance["made_with"] if each["packages"].get("torch") == "1.0")
    assert old["made"] == [f"models/{only(project, 'models/*').name}"]


def test_status_counts_the_jobs_and_their_time(project):
    description = only(project, "models/*/model.json")
    timed = json.loads(description.read_text())
    timed["training"]["seconds"] = 3_600
    description.write_text(json.dumps(timed))
    project.config["studies"]["s"]["seeds"] = [1, 2, 3]
    lines = [line.split() for line in lengthlab_says(project, "status").splitlines()]
    assert lines[0] == ["results/mine", "done", "running", "failed", "left"]
    assert ["models", "1", "0", "0", "2"] in lines
    assert lines[-1][5].startswith("2:00:")

    job = JobState.of(project.results / ".state", description.parent.relative_to(project.folder))
    with job.lock:
        job.begin("never heard of")
        job.update(progress="Update 7")
        assert f"{description.parent.name}: Update 7" in lengthlab_says(project, "status")
        assert "a job is running" in lengthlab_says(project, "clean", "--yes", succeeds=False)


def test_clean_takes_only_what_no_study_of_the_config_needs(project, tmp_path):
    def folders():
        return {each.parent for each in project.results.rglob("settings.json")}

    before, study = folders(), project.config["studies"]["s"]
    project.config["studies"]["new"] = {**study, "percents": [20]}
    project.config["run"] = ["new"]
    lengthlab_says(project, "clean", "--yes", "--models")
    assert {each.parent.name for each in before - folders()} == {"summaries"}

    del project.config["studies"]["s"]
    outside = shutil.move(project.results / "views", tmp_path / "scratch")
    (project.results / "views").symlink_to(outside)
    before = folders()
    assert "Add --yes to remove these 2 folders" in lengthlab_says(project, "clean")
    assert folders() == before
    assert "1 unneeded models" in lengthlab_says(project, "clean", "--yes")
    assert {each.parts[-3] for each in before - folders()} == {"decodes", "scores"}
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


@pytest.mark.slow
def test_a_training_resumes_without_the_model_that_it_started_from(project):
    stored = shutil.move(only(project, "models/*"), project.folder / "stored")
    project.config["recipes"]["tiny"] |= {"start_from": "stored", "max_steps": 300}
    project.config["checkpoint_seconds"] = 0
    project.save()
    with subprocess.Popen(project.command("models"), start_new_session=True, **QUIET) as process:
        wait_for(lambda: list(project.results.glob("resume/*/checkpoint.safetensors")))
        os.killpg(process.pid, signal.SIGKILL)
    shutil.rmtree(stored)
    project.config["checkpoint_seconds"] = 100
    project.run("--unlock")
    project.run("models")
    assert any("Resumed at" in log.read_text() for log in project.results.glob("logs/train/*"))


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
    with subprocess.Popen(project.command("tabulate"), **QUIET) as first:
        try:
            wait_for((project.folder / "waiting").exists)
            second = project.command("corpora", "--config", "studies={s: {beams: [3]}}")
            said = subprocess.run(second, capture_output=True, text=True).stderr
        finally:
            (project.folder / "go").touch()
    assert first.returncode == 0
    assert "waits" in set(project.scores()["metric"])
    assert "another workflow is running in results/mine" in said
    project.run("corpora", "--config", "studies={s: {beams: [3]}}")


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


def test_another_runs_damaged_folder_stops_nothing(project):
    only(project, "models/*/settings.json").write_text("")
    assert Project(project.folder, {**project.config, "name": "other"}).planned()["train"] == 1


def test_lost_text_is_read_again_for_the_warnings_in_it(project):
    shutil.rmtree(project.results / "text")
    project.config["studies"]["s"]["beams"] = [2, 3]
    assert project.planned()["read"] == 3


def test_clean_keeps_what_a_renamed_recipe_is_to_copy(project):
    rename(project.config, "recipes", "tiny", "wee")
    project.config["studies"]["s"]["recipe"] = "wee"
    lengthlab_says(project, "clean", "--yes", "--models")
    assert not COSTLY & set(project.planned())
