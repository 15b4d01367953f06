"""The studies' own figures, drawn from scores and learning curves that the tests make up."""

import subprocess
import sys
from math import log

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure as Canvas

from lengthlab.pipeline.plan import Plan
from lengthlab.report.overview import learning_curves
from lengthlab.studies.exhibits import study_figures
from lengthlab.studies.probe import design as probe_design
from lengthlab.studies.probe import exhibits as probe_exhibits

LOSSES = {"without-tears": 1.0, "fairseq": 2.0}
RECIPES = list(LOSSES)
SYSTEM = {"view": "full", "label_smoothing": 0, "join": 1, "n": 10}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(kind, corpora=("generated",), **study):
    study = {"kind": kind, "corpora": list(corpora), "recipe": RECIPES, **study}
    return Plan({"name": "x", "corpora": {"more": {"base": "generated"}}, "studies": {"s": study}})


def figures(plan, rows):
    scores = pd.DataFrame({**SYSTEM, **row} for row in rows)
    scores = scores.assign(low=scores["value"] - 0.1, high=scores["value"] + 0.1)
    return {figure.name: figure for figure in study_figures(plan.designs[0], scores)}


def drawn(panel):
    ax = Canvas().subplots()
    panel(ax)
    return ax


def test_tables_and_the_page_are_made_without_matplotlib():
    modules = ["report.page", "report.overview", "report.latex", "studies.exhibits"]
    modules += [
        f"studies.{kind}.exhibits" for kind in ("truncation", "editing", "buckets", "probe")
    ]
    imports = ", ".join(f"lengthlab.{module}" for module in modules)
    code = f"import sys, {imports}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pandas", "matplotlib", "seaborn"}.intersection(imported) == {"pandas"}


@pytest.fixture
def probe_figures(monkeypatch):
    """Two recipes on one corpus and one on another, each with two beams."""
    for module in (probe_design, probe_exhibits):
        monkeypatch.setattr(module, "source_lengths", lambda test: np.ones(10))
    monkeypatch.setattr(probe_design.ProbeDesign, "slices", lambda design, test: {})
    ratios = {
        ("generated", "without-tears"): (1.3, 0.7),
        ("generated", "fairseq"): (0.98, 1.02),
        ("more", "fairseq"): (2, 3),
    }
    rows = [
        {"corpus": corpus, "recipe": recipe, "slice": "all", "decoder": decoder}
        | {"metric": metric, "value": value}
        for (corpus, recipe), values in ratios.items()
        for decoder, ratio in zip(("beam-1", "beam-4"), values, strict=True)
        for metric, value in (("length_ratio", ratio), ("unique_1", 1.0))
    ]
    return figures(planned("probe", ["generated", "more"]), rows)


def test_a_probes_models_of_one_corpus_share_each_y_axis(probe_figures):
    rows = probe_figures["by-beam-size"].rows
    first, second, of_another_corpus = (drawn(panel).get_ylim() for [panel] in rows)
    assert first == second
    assert 0.5 < first[0] <= 0.6 < 1.4 <= first[1] < 1.5 < of_another_corpus[0]


def test_the_decoders_figure_ends_a_shares_axis_at_1(probe_figures):
    _, unique = probe_figures["decoders"].rows[0]
    low, high = drawn(unique).get_xlim()
    assert 0.8 < low <= 0.9 < high == 1


def bucket_figures(views):
    ratios = {"without-tears": (2.0, 0.8), "fairseq": (1.1, 0.9)}
    rows = [
        {"corpus": "generated", "recipe": recipe, "view": view, "decoder": "beam-4"}
        | {"slice": name, "metric": "length_ratio", "value": value}
        for recipe, values in ratios.items()
        for view in views
        for name, value in zip(("target-1-10", "target-11-20"), values, strict=True)
    ]
    return figures(planned("buckets", experiments=["target"], edges=[10, 20]), rows)


def test_the_recipes_of_a_bucket_study_share_their_axes_and_colours():
    lines, heat_maps = bucket_figures(["full"]).values()
    first, second = (drawn(ratio).get_ylim() for _, ratio in lines.rows)
    assert first == second
    scales = [drawn(ratio).collections[0].get_clim() for _, ratio in heat_maps.rows]
    assert scales == [pytest.approx((-log(2), log(2)))] * 2


def test_a_bucket_with_no_model_is_marked_and_explained():
    views = ["full", "target-1-10", "target-11-20"]
    whole, with_gap = (bucket_figures(of)["figure-1-target-buckets"] for of in (views, views[:2]))
    _, labels = drawn(with_gap.rows[0][1]).get_legend_handles_labels()
    assert labels == ["all", "1-10", "11-20 (gap)", "reference"]
    assert ("A gap is" in whole.caption, "A gap is" in with_gap.caption) == (False, True)


def curves(percents, column, steps):
    """The axes of one learning curve, on which each recipe's models stay at its loss."""
    plan = planned("truncation", percents=percents)
    for model in plan.models:
        model.folder.mkdir(parents=True)
        curve = pd.DataFrame({"step": steps, column: LOSSES[model.recipe_name]})
        curve.to_csv(model.folder / "curve.csv", index=False)
    [[train_loss, dev_perplexity]] = learning_curves(plan.designs[0].trained).rows
    return drawn(train_loss if column == "train_loss" else dev_perplexity)


@pytest.mark.parametrize("percents", [[100], [50, 100]])
def test_each_recipes_learning_curve_has_its_own_look_and_legend_entry(percents):
    ax = curves(percents, "train_loss", steps=[1, 2])
    first, second = (
        {(line.get_color(), line.get_linestyle()) for line in ax.lines if loss in line.get_ydata()}
        for loss in LOSSES.values()
    )
    assert len(first) == len(second) == len(percents)
    assert not first & second
    assert set(RECIPES) <= set(ax.get_legend_handles_labels()[1])


def test_recipes_with_one_dev_check_differ_by_their_markers():
    ax = curves([50, 100], "dev_perplexity", steps=[1])
    [first], [second] = (
        {str(line.get_marker()) for line in ax.lines if loss in line.get_ydata()}
        for loss in LOSSES.values()
    )
    assert len({first, second, "None"}) == 3
