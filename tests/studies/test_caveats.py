from types import SimpleNamespace

import pandas as pd
import pytest

from lengthlab.pipeline.plan import Plan
from lengthlab.storage import write_json
from lengthlab.studies import caveats

SINGLE, HALF = "float32", "bfloat16"


@pytest.mark.parametrize(
    ("histories", "warned"),
    [
        ([[HALF], [HALF]], False),
        ([[SINGLE], [SINGLE]], True),
        ([[SINGLE], [HALF]], True),
        ([[HALF], [HALF, SINGLE]], True),
    ],
)
def test_a_study_with_two_precisions_is_named(histories, warned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "truncation", "corpora": "generated", "recipe": ["without-tears", "fairseq"]}
    plan = Plan({"name": "x", "studies": {"s": {**study, "percents": [50, 100]}}})
    remaining = {"without-tears": [[HALF], [HALF]], "fairseq": list(histories)}
    for model in plan.models:
        platforms = [{"precision": name} for name in remaining[model.recipe_name].pop()]
        model.folder.mkdir(parents=True)
        write_json(model.folder / "model.json", {"training": {"platforms": platforms}})
    notes = caveats.mixed_precisions(SimpleNamespace(design=plan.designs[0]))
    assert ["float32 (fairseq)" in note for note in notes] == [True] * warned


@pytest.mark.parametrize(("updates", "warned"), [(900, False), (1_000, False), (1_200, True)])
def test_a_cure_that_trained_for_longer_is_named(updates, warned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "probe", "corpora": "generated", "recipe": ["fairseq", "cured"]}
    plan = Plan(
        {"name": "x", "studies": {"s": {**study, "plain": "fairseq", "label_smoothing": [0, 0.1]}}}
    )
    for model in plan.models:
        model.folder.mkdir(parents=True)
        made = updates if (model.recipe_name, model.label_smoothing) == ("cured", 0) else 1_000
        write_json(model.folder / "model.json", {"training": {"updates": made}})
    notes = list(caveats.unequal_updates(SimpleNamespace(design=plan.designs[0])))
    assert ["1,200 against 1,000" in note for note in notes] == [True] * warned


@pytest.mark.parametrize(("plain", "warned"), [("without-tears", False), ("fairseq", True)])
def test_a_cure_that_searches_otherwise_is_named(plain, warned):
    study = {"kind": "probe", "corpora": "generated", "recipe": [plain, "cured"], "plain": plain}
    [design] = Plan({"name": "x", "studies": {"s": study}}).designs
    assert [
        "stop_rule" in note for note in caveats.unequal_search(SimpleNamespace(design=design))
    ] == [True] * warned


@pytest.mark.parametrize(
    ("base", "test", "warned"),
    [
        ("generated", {}, False),
        ("generated", "dev", True),
        ("copy", {}, False),
        ("copy", {"split": "dev", "test_size": 5}, True),
    ],
)
def test_scores_on_dev_are_called_so(base, test, warned):
    study = {"kind": "probe", "corpora": "c", "recipe": "fairseq"}
    corpora = {"c": {"base": base, "test": test}}
    [design] = Plan({"name": "x", "corpora": corpora, "studies": {"s": study}}).designs
    assert len(list(caveats.tested_on_dev(SimpleNamespace(design=design)))) == warned


@pytest.mark.parametrize(("seen", "warned"), [([], False), ([7, 8], False), ([7, 8, 9], True)])
def test_a_test_set_that_training_saw_is_named(seen, warned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "probe", "corpora": "generated", "recipe": "fairseq"}
    [design] = Plan({"name": "x", "studies": {"s": study}}).designs
    test = design.tests["generated"]
    monkeypatch.setattr(type(test), "pairs", lambda _: [("a", "b")] * 200)
    test.overlap.folder.mkdir(parents=True)
    write_json(test.overlap.folder / "overlap.json", {"test_sentences": seen})
    notes = caveats.seen_in_training(SimpleNamespace(design=design))
    said = "3 of its 200 test sources (the first: number 7)"
    assert [said in note for note in notes] == [True] * warned


@pytest.mark.parametrize(
    ("bleu", "warned"),
    [
        ([("prefix-100", 0.1), ("prefix-100", 0.4)], True),
        ([("prefix-100", 0.1), ("prefix-100", 20)], False),  # An empty mode scores about 0.
        ([("prefix-0", 0.4)], False),
    ],
)
def test_a_model_that_cannot_translate_whole_sources_is_named(bleu, warned):
    study = {"kind": "truncation", "corpora": "generated", "recipe": "fairseq"}
    [design] = Plan({"name": "x", "studies": {"s": study}}).designs
    scores = pd.DataFrame(bleu, columns=["view", "value"]).assign(
        corpus="generated", recipe="fairseq", metric="bleu", slice="all", join=1
    )
    notes = caveats.hardly_trained(SimpleNamespace(design=design, scores=scores))
    assert ["at most 0.4" in note for note in notes] == [True] * warned
