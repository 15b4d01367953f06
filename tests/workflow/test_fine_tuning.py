"""Both papers' studies on a tiny pretrained model, beside one of our own."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
from safetensors.torch import load_file
from support.oracle import Oracle
from support.pretrained import save_tiny
from support.project import FRESH, Project, lengthlab_command, translate

import lengthlab
from lengthlab.commands.probe import as_stored
from lengthlab.results.scores import where

pytestmark = pytest.mark.slow
PROMPT = "translate: {source}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project.with_own_files(tmp_path_factory.mktemp("tuning"), recipe="tuned", beams=[1])
    # As wide as a real model's, its feed-forward layers are packed for decoding.
    save_tiny("t5", project.folder / "my model", d_ff=4096)
    budget = {"max_steps": 30, "learning_rate": 0.01, "batch_tokens": 300, "dev_metric": "bleu"}
    project.config["recipes"] |= {
        "plain": {"pretrained": "my model", "prompt": PROMPT, "max_length": 12},
        "tuned": {"base": "plain", **budget},
    }
    common = {"corpora": ["talks"], "beams": [1]}
    buckets = {"edges": [16, 200], "min_pairs": 5, "min_sentences": 1, "tuning": {"max_steps": 2}}
    project.config["studies"] |= {
        "b": {"kind": "buckets", "recipe": ["tiny", "tuned"], **common, **buckets},
        "p": {"kind": "probe", "recipe": ["tiny", "plain", "tuned"], "joins": [2], **common},
    }
    project.config["studies"]["b"]["experiments"] = ["target", "tuned"]
    project.config["studies"]["p"]["remedies"] = {"split": {"kind": "beam", "split": True}}
    project.config["plots"] = {"dpi": 50}
    project.run()
    return project


def model_folder(project, pattern):
    [folder] = project.results.glob(f"models/talks_{pattern}_ls0_*")
    return folder


def greedily(folder, lines, *options, python=None):
    return translate(folder, "\n".join(lines), "--beam", "1", *options, python=python)


def test_every_study_has_scores_and_tuning_changes_them(project):
    scores = where(project.scores(), slice="all", metric="log_prob", decoder="beam-1", join=1)
    assert set(where(scores, study="s")["view"]) == {"prefix-50"}
    assert where(scores, study="p")["value"].nunique() == 3
    assert set(pd.read_csv(project.results / "claims.csv")["study"]) == {"s", "b"}


def test_tuning_changes_every_weight(project):
    before = load_file(project.folder / "my model/model.safetensors")
    after = load_file(model_folder(project, "full_tuned") / "model.safetensors")
    assert [name for name in before if before[name].equal(after[name])] == []


def test_a_bucket_holds_the_same_pairs_for_every_recipe(project):
    [view] = project.results.glob("views/*target-1-16*/summary.json")
    tuned = json.loads((model_folder(project, "target-1-16_tuned") / "model.json").read_text())
    assert 0 < tuned["training"]["pairs"] == json.loads(view.read_text())["pairs"] < 200


def test_transformers_translate_and_the_run_agree_on_a_tuned_model(project):
    outputs = lengthlab.load(project.results).outputs(
        study="p", recipe="tuned", decoder="beam-1", join=1
    )
    folder = model_folder(project, "full_tuned")
    oracle = Oracle(folder, PROMPT)
    expected = [oracle.text(oracle.greedy(source, 12)) for source in outputs["source"]]
    assert list(outputs["text"]) == expected
    assert greedily(folder, outputs["source"]).stdout.splitlines() == expected
    assert str(project.folder) not in (folder / "model.json").read_text()


def test_translate_takes_a_pretrained_folder_and_a_prompt(project):
    outputs = lengthlab.load(project.results).outputs(recipe="plain", decoder="beam-1", join=1)
    options = ["--prompt", PROMPT, "--max-length", "12"]
    done = greedily(project.folder / "my model", outputs["source"], *options, python=FRESH)
    assert done.stdout.splitlines() == list(outputs["text"])
    refused = greedily(model_folder(project, "full_tiny"), ["a"], *options)
    assert "trained from scratch, and takes no prompt" in refused.stderr


def test_the_probe_command_takes_a_model_that_we_trained(project, tmp_path):
    files = ["--src", "my data/test.source", "--ref", "my data/test.target", "--out", tmp_path]
    options = ["--src-lang", "de", "--lang", "en", "--join", "2", "--max-length", "12"]
    options.append("--full-grid")
    command = lengthlab_command("probe", model_folder(project, "full_tiny"), *files, *options)
    subprocess.run(command, cwd=project.folder, check=True)
    chosen = {"decoder": "beam-1", "slice": "all", "metric": "log_prob"}
    probed = where(lengthlab.load(tmp_path / "results/probe").scores, **chosen)["value"]
    in_study = where(project.scores(), study="p", recipe="tiny", **chosen)["value"]
    assert len(probed) == 2
    assert list(probed) == pytest.approx(list(in_study))


def test_a_folder_counts_by_its_content(project, tmp_path):
    copy = project.copied_to(tmp_path / "copy")
    (copy.folder / "my model" / "README.md").write_text("no part of the model")
    (copy.folder / "elsewhere").mkdir()
    moved = (copy.folder / "my model").rename(copy.folder / "elsewhere/my model")
    copy.config["recipes"]["plain"]["pretrained"] = str(moved)
    assert not {"fetch", "train", "decode"} & set(copy.planned())
    save_tiny("t5", moved, num_layers=1)
    planned = copy.planned()
    assert (planned["fetch"], planned["train"]) == (
        1,
        len([*copy.results.glob("models/*_tuned_*")]),
    )


def test_a_tuned_folder_is_not_probed_without_its_prompt(project, tmp_path):
    copy = project.copied_to(tmp_path / "copy")
    copy.config["recipes"]["plain"] = {"pretrained": str(model_folder(project, "full_tuned"))}
    assert "was fine-tuned with prompt: 'translate: {source}'" in copy.run("-n", succeeds=False)


def test_a_tuned_folder_is_not_probed_without_its_view(project, tmp_path):
    copy = project.copied_to(tmp_path / "copy")
    copy.config["recipes"]["tuned"] |= {"pretrained": "my model"}
    plain = copy.config["recipes"]["plain"]
    plain["pretrained"] = str(model_folder(project, "prefix-50_tuned"))
    assert "read its sources through the view prefix" in copy.run("-n", succeeds=False)
    plain["pretrained"] = str(model_folder(project, "target-1-16_tuned"))
    assert "decode" in copy.planned()


def test_the_probe_command_searches_as_the_models_recipe_does(project, tmp_path):
    folder = shutil.copytree(model_folder(project, "full_tiny"), tmp_path / "own")
    description = json.loads((folder / "model.json").read_text())
    description["recipe"] |= {"length_penalty": 0.6, "max_length": 77}
    (folder / "model.json").write_text(json.dumps(description))
    recipe, _ = as_stored(str(folder))
    assert (recipe["length_penalty"], recipe["max_length"]) == (0.6, 77)


def test_training_pairs_outside_the_tokenisers_alphabet_are_warned_of(project, tmp_path):
    assert "cannot encode" not in (project.results / "tables/_run/caveats.csv").read_text()
    copy = project.copied_to(tmp_path / "copy")
    study = {"kind": "probe", "recipe": "tuned", "corpora": ["talks"], "beams": [1]}
    copy.config["studies"] = {"p": study}
    for name in ("train", "test"):
        targets = copy.folder / f"my data/{name}.target"
        targets.write_text("Ř" + targets.read_text())
    copy.run("corpora")
    # Afresh, so that each job on a pretrained model is seen to import what it needs.
    printed = copy.run("tabulate", python=FRESH)
    assert "1 of 200 training pairs hold text that the tokeniser cannot encode" in printed
    caveats = (copy.results / "tables/_run/caveats.csv").read_text()
    assert "1 training pairs hold text" in caveats
    assert "inputs have references with text that it cannot write" in caveats
