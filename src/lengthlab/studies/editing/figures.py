"""The figure and table of a string-editing study."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from lengthlab.corpus.editing import TRAINED
from lengthlab.report.drawing import METRIC_TITLES, line_panel
from lengthlab.report.exhibits import Figure, Panel, Table, corpus_title, where
from lengthlab.studies.editing.design import BUCKET_SLICES, EditingDesign
from lengthlab.studies.results import Results

# Variš & Bojar 2021, Table 2: accuracy on lengths 0-10, 11-15 and 16-20.
PAPER_ACCURACY = {
    "copy": (62.6, 100.0, 0.0),
    "push": (59.1, 100.0, 0.0),
    "pop": (0.1, 100.0, 0.0),
    "shift": (52.5, 100.0, 0.0),
    "unshift": (41.2, 100.0, 0.0),
    "reverse": (0.0, 84.4, 0.0),
    "all": (15.8, 97.5, 1.0),
}
_LENGTH = "String length (shaded: training)"


def figures(design: EditingDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    rows = where(scores, metric="accuracy")
    rows = rows[rows["slice"].str.fullmatch(r"length-\d+")]
    systems = rows["decoder"]
    if len(design.study.label_smoothing) > 1:
        systems = systems + rows["label_smoothing"].map(", smoothing {:g}".format)
    lengths = rows["slice"].str.removeprefix("length-").astype(int)
    rows = rows.assign(search=systems, **{_LENGTH: lengths})
    hue = "search" if systems.nunique() > 1 else None

    def panel(name: str) -> Panel:
        def draw(ax: Axes) -> None:
            title = corpus_title(design.corpora[name])
            line_panel(where(rows, corpus=name), _LENGTH, title, METRIC_TITLES["accuracy"], hue)(ax)
            ax.axvspan(*TRAINED, color="0.9", zorder=0)
            ax.set(ylim=(-3, 103), xticks=range(0, 21, 5))

        return draw

    panels = list(map(panel, design.corpora))
    caption = "Accuracy at each length. Half of a bucket's strings have its greatest length."
    if any(recipe.stop_rule == "set-aside" for recipe in design.recipes.values()):
        caption += " With a beam over 1, the set-aside stop rule can itself cut outputs short."
    yield Figure(
        "accuracy-by-length", caption, [panels[at : at + 3] for at in range(0, len(panels), 3)]
    )


def tables(results: Results) -> Iterator[Table]:
    design = results.design
    scores = where(results.scores, metric="accuracy")
    rows = []
    for (task, recipe, smoothing, decoder), group in scores.groupby(
        ["corpus", "recipe", "label_smoothing", "decoder"], sort=False
    ):
        row = {"task": task, "recipe": recipe, "label smoothing": smoothing, "decoder": decoder}
        row["max epochs"] = design.study.task_epochs.get(task, design.recipes[recipe].max_epochs)
        published = PAPER_ACCURACY.get(design.corpora[task].settings.base or "", (None,) * 3)
        for name, paper in zip(BUCKET_SLICES, published, strict=True):
            lengths = name.removeprefix("length-")
            row |= {lengths: where(group, slice=name)["value"].mean(), f"{lengths} (paper)": paper}
        rows.append(row)
    caption = (
        "Table 2: exact-match accuracy on generated strings, mean over seeds, "
        "beside the paper's after 100 epochs"
    )
    yield Table("table-2-accuracy", caption, pd.DataFrame(rows))
