"""Finished work is never done twice, and damaged work is never used."""

import json
import os
import shutil
import signal
import subprocess
from functools import partial

import pandas as pd
import pytest
from safetensors.torch import load_file
from support.project import COSTLY, FRESH, QUIET, Project, lengthlab_says, only, rename
from support.slurm import wait_for

import lengthlab
from lengthlab.models.opening import open_folder
from lengthlab.pipeline.job_state import JobState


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
    project.run("models", python=FRESH)
    project.tabulate(python=FRESH)
    assert outputs.stat().st_mtime_ns == made
    assert not COSTLY & set(project.planned())
    caveats = project.results / "tables/_run/caveats.csv"
    assert "trained again" not in caveats.read_text()  # A CPU repeats itself.

    record = outputs.with_name("record.json")
    record.write_text(json.dumps({**json.loads(record.read_text()), "weights": "others"}))
    project.run("tabulate", "--forcerun", "make_tables")
    assert "was trained again after some of its decodes" in caveats.read_text()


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
    renamed = Project(project.folder, {**project.config, "name": "other"})
    shutil.copytree(project.results / "models", renamed.results / "models")
    assert "decode" not in renamed.planned()
    only(renamed, "models/*/record.json").unlink()
    only(renamed, "models/*/weights.safetensors").write_bytes(b"as from another GPU")
    assert renamed.planned()["decode"] == 1


@pytest.mark.slow
def test_a_search_setting_retrains_only_if_dev_checks_used_it(project):
    recipe = project.config["recipes"]["tiny"]
    recipe |= {"length_penalty": 0.5, "dev_beam": 2}
    assert "train" not in project.planned()
    project.run("models")
    models = [json.loads(path.read_text()) for path in project.results.glob("models/*/model.json")]
    assert {model["recipe"]["length_penalty"] for model in models} == {0, 0.5}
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
    assert (model / ".spares").exists()
    project.run("--unlock")
    assert "1 models (0 to do)" in project.run("scores", python=FRESH)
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
    first, second = (load_file(folder / "weights.safetensors") for folder in folders)
    # Adam's first update moves each weight by the learning rate at most.
    assert 0 < max((first[name] - second[name]).abs().max() for name in first) < 1.1e-4
    stored.rename(project.folder / "moved")
    assert "train" not in project.planned()
    recipe["start_from"] = "moved"
    assert "train" not in project.planned()


def decoded_bytes(project):
    files = project.results.glob("decodes/*/*/outputs.npz")
    return {path.parent.name: path.read_bytes() for path in files}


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
    killed.run("scores", python=FRESH)
    assert "Resumed with" in only(killed, "logs/decode/*/sample_*").read_text()

    expected = decoded_bytes(project)
    assert any(name.startswith("sample_") for name in expected)
    assert decoded_bytes(sharded) == decoded_bytes(killed) == expected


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
    assert {signature.rpartition("|")[2] for signature in signatures} == {"version:1.0"}
    provenance = json.loads((project.results / "provenance.json").read_text())
    assert provenance["corpora"]["talks"]["signatures"]["bleu"].endswith("version:1.0")
    assert provenance["packages"]["torch"].startswith("1.0, 2.")
    [old] = (group for group in provenance["made_with"] if group["packages"].get("torch") == "1.0")
    assert old["made"] == [f"models/{only(project, 'models/*').name}"]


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
    project.run("models", python=FRESH)
    assert any("Resumed at" in log.read_text() for log in project.results.glob("logs/train/*"))


def test_another_runs_damaged_folder_stops_nothing(project):
    only(project, "models/*/settings.json").write_text("")
    assert Project(project.folder, {**project.config, "name": "other"}).planned()["train"] == 1


def test_lost_text_is_read_again_for_the_warnings_in_it(project):
    shutil.rmtree(project.results / "text")
    project.config["studies"]["s"]["beams"] = [2, 3]
    assert project.planned()["read"] == 3
