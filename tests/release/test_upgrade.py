"""Today's code on a project that release 70a08d9 made, with plug-ins and the defaults of then."""

import json
import re
import shutil

import pandas as pd
import pytest
from safetensors.torch import load_file, save
from support.release import released_project

import lengthlab
from lengthlab.storage import read_json, safetensors_metadata, write_json
from lengthlab.store.digests import fingerprint_of


@pytest.fixture
def project(tmp_path):
    return released_project(tmp_path, "70a08d9")


def edit(project, old, new):
    path = project.folder / "ideas.py"
    assert re.search(old, path.read_text(), re.S)
    path.write_text(re.sub(old, new, path.read_text(), count=1, flags=re.S))


def test_with_its_old_defaults_written_it_trains_nothing(project):
    planned = project.planned()
    assert not set(planned) & {"read", "learn_bpe", "view", "train", "reuse_model"}
    # The plug-in decoder's file draws random numbers that the release never drew.
    assert planned["decode"] == len(list(project.results.glob("decodes/*/shortest_*"))) == 4


def test_a_plug_in_decoder_keeps_its_decodes_if_its_file_does_nothing_else(project):
    edit(project, r"import random.*?(?=@lengthlab.decoder)", "import lengthlab\n")
    project.config["studies"]["ideas"] |= {"recipe": "counting", "views": "full", "measures": []}
    project.config["run"] = ["ideas"]
    assert not {"train", "decode"} & set(project.planned())


def test_without_them_the_plan_names_each_setting_that_changed(tmp_path):
    said = released_project(tmp_path, "70a08d9", with_old_defaults=False).run("-n", "-q")
    assert "Models that train again: 5." in said
    assert set(re.findall(r"^- In (.*)\.$", said, re.M)) == {
        "the corpus language: disjoint_splits was false, and is now true",
        "the corpus strings: leading_one was false, and is now true",
        "the corpus strings: pad_outputs was 1, and is now 8",
        "the recipe checked: max_checks was 200, and is now null",
        "the recipe checked: min_rate was 5e-05, and is now 0.0",
        "the recipe fair: patience was 10, and is now null",
        "the recipe counting: keep was best, and is now last",
        "the recipe counting: weight was 0.2, and is now 0.05",
        "the recipe counting: end_gate was 0.0, and is now 8.0",
        "the recipe counting: far_keys_as_one was false, and is now true",
    }


def test_the_plan_names_the_defaults_that_leave_a_checkpoint_behind(project):
    [checkpoint] = project.results.glob("resume/*/checkpoint.safetensors")
    project.config["recipes"]["patient"] |= {"loss": "early_end", "check_every": 1}
    project.config["run"] = ["unfinished"]
    said = project.run("-n", "-q")
    assert "patient: weight is 0.05, as it" in said and "patient: min_rate is 0.0, as it" in said
    assert checkpoint.exists()


def test_a_model_that_reached_its_budget_is_copied_though_its_default_stops_are_gone(project):
    del project.config["recipes"]["checked"]
    project.config["studies"]["language"]["recipe"] = "tears"
    project.config["recipes"]["tears"] |= {"max_checks": None, "min_rate": 0}
    planned = project.planned()
    assert ("train" in planned, planned["reuse_model"]) == (False, 3)


def test_its_models_read_their_sources_through_the_view_as_they_were_trained_to(project):
    project.assert_translate_as_decoded("tales_shuffled_*", 2, trust_code=True)


@pytest.mark.slow
def test_it_gives_its_scores_again_until_its_plug_in_file_gains_an_edit(project):
    def scores():
        columns = ["study", "view", "recipe", "decoder", "slice", "metric"]
        return lengthlab.load(project.results).scores.set_index(columns)["value"]

    released = scores()
    # These decodes go through the view again.
    shuffled = list(project.results.glob("decodes/tales_shuffled_*"))
    assert shuffled
    for folder in shuffled:
        shutil.rmtree(folder)
    project.run("tabulate")
    released = released.drop("shortest", level="decoder").drop("long_words", level="metric")
    pd.testing.assert_series_equal(scores()[released.index], released)

    as_upgraded = (project.folder / "ideas.py").read_text()
    edit(project, ">= LEAST", "> LEAST")
    assert project.planned()["train"] == 3
    (project.folder / "ideas.py").write_text(as_upgraded)
    edit(project, r"@lengthlab.measure.*?(?=@lengthlab.view)", "")
    project.config["studies"]["ideas"]["measures"] = []
    assert "train" not in project.planned()


@pytest.mark.slow
def test_its_checkpoint_with_a_plug_in_loss_resumes_to_the_releases_model(project):
    for stage in ("models", "decodes"):  # Only the checkpoint is left to show the loss's age.
        shutil.rmtree(project.results / stage)
    project.config["run"] = ["unfinished"]
    project.run("models")
    [log] = project.results.glob("logs/train/*.log")
    assert "Resumed at update" in log.read_text()
    [ours] = project.results.glob("models/*")
    project.assert_weights_as_the_release_resumed(ours)


def as_if_compiled(folder, settings_file):
    """Rename a model's or a checkpoint's folder as `compile: true` would have named it."""
    settings = read_json(settings_file)
    version = settings.pop("version")
    label, _, fingerprint = folder.name.rpartition("_")
    assert fingerprint == fingerprint_of(["models", version, settings])
    settings["recipe"]["compile"] = True
    write_json(settings_file, {"version": version, **settings})
    return folder.rename(
        folder.with_name(f"{label}_{fingerprint_of(['models', version, settings])}")
    )


def test_a_config_with_compile_is_told_to_delete_it_and_then_keeps_its_model(project):
    [model] = project.results.glob("models/language_full_checked_*")
    as_if_compiled(model, model / "settings.json")
    project.config["recipes"]["checked"]["compile"] = True
    said = project.run("-n", succeeds=False)
    assert re.search("recipes.checked: compile is no longer a setting.*delete that key", said)
    del project.config["recipes"]["checked"]["compile"]
    planned = project.planned()
    assert ("train" in planned, planned["reuse_model"]) == (False, 1)


@pytest.mark.slow
def test_a_checkpoint_made_under_compile_resumes(project):
    [folder] = project.results.glob("resume/*_patient_*")
    folder = as_if_compiled(folder, project.folder / "resumed-by-the-release/settings.json")
    file = folder / "checkpoint.safetensors"
    metadata = safetensors_metadata(file)
    state = json.loads(metadata["state"]) | {"fingerprint": folder.name.rpartition("_")[2]}
    file.write_bytes(save(load_file(file), metadata | {"state": json.dumps(state)}))
    project.config["run"] = ["unfinished"]
    assert "train again" not in project.run("models")
    [log] = project.results.glob("logs/train/*.log")
    assert "Resumed at update" in log.read_text()
    assert not folder.exists()
