"""The table of a string-editing study."""

from collections.abc import Iterator

import pandas as pd

from lengthlab.config.parts import LONGER, SHORTER, TRAINED
from lengthlab.report.exhibits import Table
from lengthlab.results.scores import Key
from lengthlab.results.tables import where
from lengthlab.studies.editing.design import EditingDesign, slice_name
from lengthlab.studies.estimates import INTERVALS, estimate_columns, with_intervals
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
