import pytest
from matplotlib.figure import Figure

from lengthlab.pipeline.plan import Plan
from lengthlab.report.overview import learning_curves

LOSSES = {"without-tears": 1.0, "fairseq": 2.0}


@pytest.mark.parametrize("percents", [[100], [50, 100]])
def test_each_recipe_has_its_own_look_and_legend_entry(percents, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "truncation", "corpora": ["generated"], "recipe": list(LOSSES)}
    plan = Plan({"name": "x", "studies": {"s": {**study, "percents": percents}}})
    for model in plan.models:
        model.folder.mkdir(parents=True)
        loss = LOSSES[model.recipe_name]
        (model.folder / "curve.csv").write_text(f"step,train_loss\n1,{loss}\n2,{loss}\n")
    ax = Figure().subplots()
    learning_curves(plan.designs[0].trained).rows[0][0](ax)
    first, second = (
        {(line.get_color(), line.get_linestyle()) for line in ax.lines if loss in line.get_ydata()}
        for loss in LOSSES.values()
    )
    assert len(first) == len(second) == len(percents)
    assert not first & second
    assert set(LOSSES) <= set(ax.get_legend_handles_labels()[1])


def test_recipes_with_one_dev_check_differ_by_their_markers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"kind": "truncation", "corpora": ["generated"], "recipe": list(LOSSES)}
    plan = Plan({"name": "x", "studies": {"s": {**study, "percents": [50, 100]}}})
    for model in plan.models:
        model.folder.mkdir(parents=True)
        curve = f"step,dev_perplexity\n1,{LOSSES[model.recipe_name]}\n"
        (model.folder / "curve.csv").write_text(curve)
    ax = Figure().subplots()
    learning_curves(plan.designs[0].trained).rows[0][1](ax)
    [first], [second] = (
        {str(line.get_marker()) for line in ax.lines if loss in line.get_ydata()}
        for loss in LOSSES.values()
    )
    assert len({first, second, "None"}) == 3
