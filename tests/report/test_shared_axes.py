from math import log
from types import SimpleNamespace

import pandas as pd
import pytest
from matplotlib.figure import Figure as Canvas

from lengthlab.config.corpora import Corpus
from lengthlab.studies.buckets.exhibits import _Grid
from lengthlab.studies.probe import exhibits as figures


def test_the_models_of_one_corpus_share_each_y_axis():
    ratios = {("a", "plain"): (1.3, 0.7), ("a", "cured"): (0.98, 1.02), ("b", "plain"): (2, 3)}
    common = {"view": "full", "label_smoothing": 0, "metric": "length_ratio", "decoder": "beam-4"}
    scores = pd.DataFrame(
        {"corpus": corpus, "recipe": recipe, "x": x, "value": value, **common}
        for (corpus, recipe), values in ratios.items()
        for x, value in enumerate(values, 1)
    ).eval("low = value - 0.1 \n high = value + 0.1")
    corpus = SimpleNamespace(settings=Corpus(base="generated"))
    test = SimpleNamespace(title="t", has_references=True, corpus=corpus)
    study = SimpleNamespace(label_smoothing=())
    design = SimpleNamespace(tests={"a": test, "b": test}, study=study)

    def layout(rows, _):
        return rows.assign(tick=rows["x"].astype(str), line="beam-4")

    limits = []
    for [panel] in figures._rows_of_panels(design, scores, "x", layout):
        panel(ax := Canvas().subplots())
        limits.append(ax.get_ylim())
    plain, cured, other = limits
    assert plain == cured
    assert 0.5 < plain[0] <= 0.6 < 1.4 <= plain[1] < 1.5 < other[0]


def test_the_recipes_of_a_bucket_study_share_their_axes_and_colours():
    ratios = {"plain": (2.0, 0.8), "cured": (1.1, 0.9)}
    slices = ["target-1-10", "target-11-20"]
    common = {"view": "full", "label_smoothing": 0, "metric": "length_ratio"}
    scores = pd.DataFrame(
        {"recipe": recipe, "slice": name, "value": value, "low": value, "high": value, **common}
        for recipe, values in ratios.items()
        for name, value in zip(slices, values, strict=True)
    )
    limits = []
    for _, own in scores.groupby("recipe"):
        grid = _Grid(own, "t", ["full"], "target", slices, scores)
        grid.lines("length_ratio")(lines := Canvas().subplots())
        grid.heat_map("length_ratio")(cells := Canvas().subplots())
        limits.append(lines.get_ylim())
        assert cells.collections[0].get_clim() == pytest.approx((-log(2), log(2)))
    assert limits[0] == limits[1]
