"""The figure of a string-editing study."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, nan

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator

from lengthlab.config.base import Span
from lengthlab.config.parts import TRAINED
from lengthlab.report.drawing import band_note, line_panel
from lengthlab.report.exhibits import Figure, Panel, in_rows
from lengthlab.report.titles import decoder_title
from lengthlab.results.tables import where
from lengthlab.studies.editing.design import EditingDesign

_LENGTH = "String length (shaded: training)"


def _with_gaps(rows: pd.DataFrame, buckets: list[Span]) -> pd.DataFrame:
    """A point with no value breaks each line between buckets, where nothing was tested."""
    lines = rows.drop_duplicates(["corpus", "recipe", "search", "metric"])
    blank = lines.assign(value=nan, low=nan, high=nan)
    untested = [high + 1 for (_, high), (low, _) in pairwise(buckets) if low > high + 1]
    return pd.concat([rows, *(blank.assign(**{_LENGTH: length}) for length in untested)])


def figures(design: EditingDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Accuracy and output length against the string's length, with a panel for each task."""
    rows = scores[scores["slice"].str.fullmatch(r"length-\d+") & (scores["decoder"] != "reference")]
    systems = rows["decoder"].map(decoder_title)
    if len(design.study.label_smoothing) > 1:
        systems = systems + rows["label_smoothing"].map(", smoothing {:g}".format)
    lengths = rows["slice"].str.removeprefix("length-").astype(int)
    rows = _with_gaps(rows.assign(search=systems, **{_LENGTH: lengths}), design.buckets)
    hue = "search" if systems.nunique() > 1 else None

    def panel(name: str, metric: str) -> Panel:
        def draw(ax: Axes) -> None:
            own, title = where(rows, corpus=name, metric=metric), design.tests[name].title
            line_panel(own, _LENGTH, title, metric, hue, 1 if metric == "length_ratio" else None)(
                ax
            )
            ax.axvspan(*TRAINED, color="0.9", zorder=0)
            ax.set_xlim(left=0)
            ax.xaxis.set_major_locator(MultipleLocator(5 * ceil(design.buckets[-1][1] / 30)))
            if metric == "accuracy":
                ax.set_ylim(0, 100)
                ax.spines[:].set_zorder(1)  # Lines often run along the frame.

        return draw

    note = band_note(len(design.study.seeds))
    note += " Each digit doubles the number of strings, so the short lengths have few."
    if any(recipe.stop_rule == "set-aside" for recipe in design.recipes.values()):
        note += " With a beam over 1, the set-aside stop rule can itself cut outputs short."
    yield Figure(
        "accuracy-by-length",
        "The share of outputs that are exactly right, at each length of string. Training saw only "
        f"the shaded lengths, so a line that falls outside them is a failure to generalise. {note}",
        in_rows([panel(name, "accuracy") for name in design.tests]),
        can_lead=True,
    )
    yield Figure(
        "length-ratio-by-length",
        "The length ratio at each length of string. Over the dotted line outputs are too long, and "
        f"under it too short. {note}",
        in_rows([panel(name, "length_ratio") for name in design.tests]),
    )
