"""The figure of a string-editing study."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from lengthlab.corpus.editing import TRAINED
from lengthlab.report.drawing import METRIC_TITLES, line_panel
from lengthlab.report.exhibits import Figure, Panel
from lengthlab.results.tables import where
from lengthlab.studies.editing.design import EditingDesign

_LENGTH = "String length (shaded: training)"


def figures(design: EditingDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Accuracy against the string's length, with a panel for each task."""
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
            title = design.tests[name].title
            line_panel(where(rows, corpus=name), _LENGTH, title, METRIC_TITLES["accuracy"], hue)(ax)
            ax.axvspan(*TRAINED, color="0.9", zorder=0)
            ax.set(ylim=(-3, 103), xticks=range(0, 21, 5))

        return draw

    panels = list(map(panel, design.tests))
    caption = "Accuracy at each length. Half of a bucket's strings have its greatest length."
    if any(recipe.stop_rule == "set-aside" for recipe in design.recipes.values()):
        caption += " With a beam over 1, the set-aside stop rule can itself cut outputs short."
    yield Figure(
        "accuracy-by-length", caption, [panels[at : at + 3] for at in range(0, len(panels), 3)]
    )
