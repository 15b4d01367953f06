"""Runs that must not give a wrong number: long references, tiny views, and mixed precisions."""

import json
import shutil

import pytest
from support.project import Project

from lengthlab.models.torch_internals import cpu_has_bfloat16
from lengthlab.pipeline.plan import Plan

pytestmark = pytest.mark.slow

PERFECT = """
import lengthlab

@lengthlab.decoder
def perfect(source_ids, max_length):
    return source_ids[:max_length]
"""


def probe(folder, **study):
    project = Project.with_own_files(folder)
    defaults = {"kind": "probe", "corpora": "talks", "recipe": "tiny", "beams": 1, "examples": []}
    project.config["studies"] = {"s": {**defaults, **study}}
    return project


def test_the_default_cap_leaves_room_for_every_reference_and_trains_nothing(tmp_path, monkeypatch):
    project = probe(
        tmp_path, remedies={"whole": "perfect", "first": {"kind": "perfect", "limit": 1}}
    )
    (tmp_path / "ideas.py").write_text(PERFECT)
    project.config["plugins"] = "ideas.py"
    del project.config["recipes"]["tiny"]["max_length"]
    project.config["recipes"]["tiny"]["dev_metric"] = "perplexity"
    corpus = project.config["corpora"]["talks"]
    corpus |= {"tokeniser": "spaces", "merges": 0, "drop_copies": False}
    for split in ("train", "dev", "test"):
        corpus[split]["source"] = corpus[split]["target"]
    word = (tmp_path / corpus["train"]["target"]).read_text().split()[0]
    monkeypatch.chdir(tmp_path)
    [model] = Plan(project.config).models
    (tmp_path / corpus["test"]["target"]).write_text(f"{word}\n{f'{word} ' * 399}\n")
    scores = project.tabulate().set_index(["decoder", "slice", "metric"])["value"]
    assert (scores["whole", "all", "length_ratio"], scores["whole", "all", "capped"]) == (1, 0)
    notes = [json.loads(path.read_text()) for path in project.results.glob("decodes/*/*/dec*.json")]
    assert [note["max_length"] for note in notes] == [3 * 399] * 3
    assert model.folder.exists()


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ({"views": ["full", "target-3-3"]}, "pairs, of the corpus's 200, and min_pairs is 100"),
        (
            {"kind": "buckets", "edges": [14, 60], "join_from": 14, "experiments": "joined"},
            "joins, and min_pairs is 100; leave 14 out of join_from",
        ),
    ],
)
def test_a_view_that_is_far_too_small_stops_the_run_before_any_training(tmp_path, study, cause):
    project = probe(tmp_path, **study)
    project.config["corpora"]["talks"]["merges"] = 0
    said = project.run("models", "--keep-going", succeeds=False)
    assert "is too small to train on" in said and cause in said
    assert not list(project.results.glob("models/*"))


def test_a_probe_of_a_view_plans_without_the_corpus_that_it_came_from(tmp_path):
    project = probe(tmp_path, views="prefix-50")
    project.run("models")
    shutil.rmtree(project.results / "corpora")
    assert "train" not in project.planned()


def test_auto_precision_follows_the_runs_other_models_and_not_the_machine(tmp_path):
    def precisions(project):
        files = project.results.glob("models/*/model.json")
        return [json.loads(file.read_text())["training"]["precision"] for file in files]

    project = probe(tmp_path)
    project.config["recipes"]["tiny"]["precision"] = "auto"
    project.run("models")
    here, elsewhere = ("bfloat16", "float32") if cpu_has_bfloat16() else ("float32", "bfloat16")
    assert precisions(project) == [here]
    # As if this run had come from another machine, beside a run that was made on this one.
    shutil.copytree(project.results, project.results.with_name("local"))
    [first] = project.results.glob("models/*")
    (first / "model.json").write_text((first / "model.json").read_text().replace(here, elsewhere))
    project.config["studies"]["s"]["seeds"] = [1, 2]
    project.run("models")
    assert precisions(project) == [elsewhere] * 2

    # The other run may not copy the second seed, whose precision is not its own.
    local = Project(tmp_path, {**project.config, "name": "local"})
    local.run("models")
    assert set(precisions(local)) == {here}
