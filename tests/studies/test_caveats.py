import pytest

from lengthlab.pipeline.plan import Plan
from lengthlab.storage import write_json
from lengthlab.studies.caveats import mixed_precisions, unequal_updates

SINGLE, HALF = "float32", "bfloat16"


@pytest.mark.parametrize(
    ("histories", "warned"),
    [
        ([[SINGLE], [SINGLE]], False),
        ([[SINGLE], [HALF]], True),
        ([[HALF], [HALF, SINGLE]], True),
    ],
)
def test_only_a_recipe_trained_in_two_precisions_is_named(histories, warned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "truncation", "corpora": "generated", "recipe": ["without-tears", "fairseq"]}
    plan = Plan({"name": "x", "studies": {"s": {**study, "percents": [50, 100]}}})
    remaining = {"without-tears": [[HALF], [HALF]], "fairseq": list(histories)}
    for model in plan.models:
        platforms = [{"precision": each} for each in remaining[model.recipe_name].pop()]
        model.folder.mkdir(parents=True)
        write_json(model.folder / "model.json", {"training": {"platforms": platforms}})
    named = [note.split()[1] for note in mixed_precisions(plan.designs[0])]
    assert named == (["fairseq"] if warned else [])


@pytest.mark.parametrize(("updates", "warned"), [(900, False), (1_000, False), (1_200, True)])
def test_a_cure_that_trained_for_longer_is_named(updates, warned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "probe", "corpora": "generated", "recipe": ["fairseq", "cured"]}
    plan = Plan({"name": "x", "studies": {"s": {**study, "plain": "fairseq"}}})
    for model in plan.models:
        model.folder.mkdir(parents=True)
        own = updates if model.recipe_name == "cured" else 1_000
        write_json(model.folder / "model.json", {"training": {"updates": own}})
    notes = list(unequal_updates(plan.designs[0]))
    assert ["1,200 against 1,000" in note for note in notes] == [True] * warned
