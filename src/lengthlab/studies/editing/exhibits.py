"""The figures and tables of a string-editing study."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, nan

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator

from lengthlab.config.base import Span
from lengthlab.config.parts import LONGER, SHORTER, TRAINED
from lengthlab.report.figures import Figure, Panel, band_note, in_rows, line_panel
from lengthlab.report.tables import Table
from lengthlab.report.titles import decoder_title
from lengthlab.results.scores import Key, where
from lengthlab.studies.editing.design import EditingDesign, slice_name
from lengthlab.studies.results import INTERVALS, Results, estimate_columns, with_intervals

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


def tables(results: Results) -> Iterator[Table]:
    """Table 2, beside the paper's."""
    design = results.design
    assert isinstance(design, EditingDesign)
    scores = where(results.scores, metric="accuracy")
    rows, estimates = [], []
    for (task, recipe, smoothing, decoder), group in scores.groupby(
        ["corpus", "recipe", "label_smoothing", "decoder"], sort=False
    ):
        row = {"task": task, "recipe": recipe, "label smoothing": smoothing, "decoder": decoder}
        row["max epochs"] = design.study.task_epochs.get(task, design.recipes[recipe].max_epochs)
        base = design.tests[task].corpus.settings.base
        in_paper = PAPER_ACCURACY.get(base or "", (None,) * 3)
        published = dict(zip((SHORTER, TRAINED, LONGER), in_paper, strict=True))
        key = Key(task, "full", recipe, smoothing, min(design.study.seeds), decoder)
        own: dict[str, float] = {}
        for bucket in design.buckets:
            name = slice_name(bucket)
            lengths = name.removeprefix("length-")
            row[lengths] = where(group, slice=name)["value"].mean()
            if bucket in published:
                row[f"{lengths} (paper)"] = published[bucket]
            own |= estimate_columns(results, lengths, key, "accuracy", name)
        rows.append(row)
        estimates.append(own)
    caption = (
        "The percentage of outputs that are exactly right, for each bucket of string lengths; mean "
        f"over seeds. Beside each is the paper's, from its Table 2, after 100 epochs. {INTERVALS}"
    )
    frame = with_intervals(pd.DataFrame(rows), estimates)
    yield Table("table-2-accuracy", caption, frame, is_main=True, decimals=1)
