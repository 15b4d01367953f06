"""The figures and the table of a string-editing study. Table 2 is that of Variš & Bojar 2021."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, nan
from typing import TYPE_CHECKING

import pandas as pd

from lengthlab.config.parts import LONGER, SHORTER, TRAINED
from lengthlab.report.figures import Figure, Lines, band_note, in_rows
from lengthlab.report.glossary import decoder_title
from lengthlab.report.tables import Row, Table
from lengthlab.results.scores import Key, where
from lengthlab.studies.editing.design import EditingDesign, slice_name
from lengthlab.studies.results import INTERVALS, Results, estimate_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The paper's Table 2: each task's accuracy on lengths 0-10, 11-15 and 16-20.
PAPER_ACCURACY = {
    "copy": (62.6, 100.0, 0.0),
    "push": (59.1, 100.0, 0.0),
    "pop": (0.1, 100.0, 0.0),
    "shift": (52.5, 100.0, 0.0),
    "unshift": (41.2, 100.0, 0.0),
    "reverse": (0.0, 84.4, 0.0),
    "all": (15.8, 97.5, 1.0),
}
_LONGEST_ON_A_LINEAR_AXIS = 100


def figures(design: EditingDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """Accuracy and output length against the string's length, with a panel for each task."""
    scores = _by_length(design, scores)
    note = band_note(len(design.study.seeds))
    note += " Each digit doubles the number of strings, so the short lengths have few."
    if any(recipe.stop_rule == "set-aside" for recipe in design.recipes.values()):
        note += " With a beam over 1, the set-aside stop rule can itself cut outputs short."
    yield Figure(
        "accuracy-by-length",
        "The share of outputs that are exactly right, at each length of string. Training saw only "
        f"the shaded lengths, so a line that falls outside them is a failure to generalise. {note}",
        in_rows([_panel(design, scores, task, "accuracy") for task in design.tests]),
        can_lead=True,
    )
    yield Figure(
        "length-ratio-by-length",
        "The length ratio at each length of string. Over the dotted line outputs are too long, and "
        f"under it too short. {note}",
        in_rows([_panel(design, scores, task, "length_ratio") for task in design.tests]),
    )


def tables(results: Results) -> Iterator[Table]:
    """Table 2 beside the paper's: for the main beam, and for every decoder."""
    design = results.design
    assert isinstance(design, EditingDesign)
    columns = ["corpus", "view", "recipe", "label_smoothing", "decoder"]
    systems = where(results.scores, metric="accuracy")[columns].drop_duplicates()
    keys = [Key(seed=min(design.study.seeds), **system) for system in systems.to_dict("records")]
    caption = (
        "The percentage of outputs that are exactly right, for each bucket of string lengths; mean "
        f"over seeds. Beside each is the paper's, from its Table 2, after 100 epochs. {INTERVALS}"
    )
    for name, shown in {"summary": design.setups, "table-2-accuracy": keys}.items():
        rows = [_accuracy_row(results, design, key) for key in shown]
        yield Table(name, caption, rows, is_main=name == "summary", decimals=1)


def _by_length(design: EditingDesign, scores: pd.DataFrame) -> pd.DataFrame:
    """The scores at single lengths, each with its `length` and the name of its `search`."""
    scores = scores[scores["slice"].str.fullmatch(r"length-\d+")]
    scores = scores[scores["decoder"] != "reference"]
    search = scores["decoder"].map(decoder_title)
    if len(design.study.label_smoothing) > 1:
        search += scores["label_smoothing"].map(", smoothing {:g}".format)
    lengths = scores["slice"].str.removeprefix("length-").astype(int)
    scores = scores.assign(search=search, length=lengths)

    # A point with no value breaks each line between two buckets, where nothing was tested.
    lines = scores.drop_duplicates(["corpus", "recipe", "search", "metric"])
    untested = [high + 1 for (_, high), (low, _) in pairwise(design.buckets) if low > high + 1]
    blanks = [lines.assign(length=length, value=nan, low=nan, high=nan) for length in untested]
    return pd.concat([scores, *blanks])


def _panel(design: EditingDesign, scores: pd.DataFrame, task: str, metric: str) -> Lines:
    def finish(ax: Axes) -> None:
        from matplotlib.ticker import MultipleLocator

        ax.axvspan(*TRAINED, color="0.9", zorder=0)
        longest = design.buckets[-1][1]
        if longest > _LONGEST_ON_A_LINEAR_AXIS:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.set_xlim(left=0)
            ax.xaxis.set_major_locator(MultipleLocator(5 * ceil(longest / 30)))
        if metric == "accuracy":
            ax.set_ylim(0, 100)
            ax.spines[:].set_zorder(1)  # Lines often run along the frame.

    return Lines(
        where(scores, corpus=task),
        metric,
        x="length",
        x_title="String length (shaded: training)",
        title=design.tests[task].title,
        line="search" if scores["search"].nunique() > 1 else "recipe",
        reference=1 if metric == "length_ratio" else None,
        finish=finish,
    )


def _accuracy_row(results: Results, design: EditingDesign, key: Key) -> Row:
    task, recipe = key.corpus, design.recipes[key.recipe]
    row: Row = {
        "task": task,
        "recipe": key.recipe,
        "label smoothing": key.label_smoothing,
        "decoder": key.decoder,
        "max epochs": design.study.task_epochs.get(task, recipe.max_epochs),
    }
    in_paper = PAPER_ACCURACY.get(design.tests[task].corpus.settings.base or "", (None,) * 3)
    published = dict(zip((SHORTER, TRAINED, LONGER), in_paper, strict=True))
    estimates: Row = {}
    for bucket in design.buckets:
        lengths = slice_name(bucket).removeprefix("length-")
        row[lengths] = nan  # This holds the column's place, before all the intervals.
        if bucket in published:
            row[f"{lengths} (paper)"] = published[bucket]
        estimates |= estimate_columns(results, lengths, key, "accuracy", slice_name(bucket))
    return row | estimates
