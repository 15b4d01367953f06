"""The table of a string-editing study."""

from collections.abc import Iterator

import pandas as pd

from lengthlab.report.exhibits import Table
from lengthlab.results.tables import where
from lengthlab.studies.editing.design import BUCKET_SLICES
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


def tables(results: Results) -> Iterator[Table]:
    """Table 2, beside the paper's."""
    design = results.design
    scores = where(results.scores, metric="accuracy")
    rows = []
    for (task, recipe, smoothing, decoder), group in scores.groupby(
        ["corpus", "recipe", "label_smoothing", "decoder"], sort=False
    ):
        row = {"task": task, "recipe": recipe, "label smoothing": smoothing, "decoder": decoder}
        row["max epochs"] = design.study.task_epochs.get(task, design.recipes[recipe].max_epochs)
        base = design.tests[task].corpus.settings.base
        published = PAPER_ACCURACY.get(base or "", (None,) * 3)
        for name, paper in zip(BUCKET_SLICES, published, strict=True):
            lengths = name.removeprefix("length-")
            row |= {lengths: where(group, slice=name)["value"].mean(), f"{lengths} (paper)": paper}
        rows.append(row)
    caption = (
        "Table 2: exact-match accuracy on generated strings, mean over seeds, "
        "beside the paper's after 100 epochs"
    )
    yield Table("table-2-accuracy", caption, pd.DataFrame(rows))
