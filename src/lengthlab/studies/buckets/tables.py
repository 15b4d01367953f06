"""The tables of a bucket study."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Table
from lengthlab.results.intervals import interval, p_value
from lengthlab.results.scores import MissingResultError
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import BucketDesign
from lengthlab.studies.results import Results

# Variš & Bojar 2021, Table 4.
PAPER_BLEU = {"full": 19.1, "routed-source": 18.9, "routed-tuned": 17.1, "tagged": 16.7}


def tables(results: Results) -> Iterator[Table]:
    """The paper's Tables 3 and 4, and the example sentences across models."""
    design = results.design
    assert isinstance(design, BucketDesign)
    caption = "Table 3: the size of each training set, in pairs and pieces, and of its test slice"
    yield Table("table-3-bucket-sizes", caption, pd.DataFrame(_sizes(design, results)))
    if "systems" in design.study.experiments:
        caption = (
            f"Table 4: BLEU on {design.routable_slice}, mean over seeds, with 95% bootstrap "
            "intervals and a two-sided paired test against the all-data model. A sentence whose "
            "bucket is a gap goes to the all-data model. The paper's figures are for CzEng."
        )
        yield Table("table-4-systems", caption, pd.DataFrame(_systems(design, results)))
    for setup in results.setups():
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        rows = []
        for number, (source, reference) in examples.pairs.items():
            rows += [(number, "source", source), (number, "reference", reference)]
            for key, score in design.systems.items():
                if key._replace(view="full") == setup:
                    [text] = (
                        examples.outputs(score, number) if key in results.statistics else ["(gap)"]
                    )
                    rows.append((number, key.view, text))
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Figures 3 and 4: one sentence across models: {test.title}, {setup.recipe}",
            pd.DataFrame(rows, columns=["sentence", "trained on", "text"]),
        )


def _sizes(design: BucketDesign, results: Results) -> Iterator[dict[str, Any]]:
    models = {(key.corpus, key.view): model for key, model in design.trained.items()}
    for (corpus, view), model in models.items():
        if not model.parent:
            summary = read_json(model.data.folder / "summary.json")
            members = results.slices[corpus].get("all" if view == "full" else view)
            yield {
                "corpus": design.tests[corpus].title,
                "view": view,
                "pairs": summary["pairs"],
                "source pieces": summary["source_tokens"],
                "target pieces": summary["target_tokens"],
                "test sentences": "" if members is None else int(members.sum()) or "gap",
            }


def _systems(design: BucketDesign, results: Results) -> Iterator[dict[str, Any]]:
    def bleu(key: Any) -> np.ndarray:
        values = results.resampled(
            key, "bleu", design.routable_slice, resamples=design.study.resamples
        )
        return np.asarray(values.mean(0))

    for setup in results.setups():
        for smoothing in sorted(design.study.label_smoothing) or [setup.label_smoothing]:
            baseline = setup._replace(label_smoothing=smoothing)
            for view, paper in PAPER_BLEU.items():
                row: dict[str, Any] = {
                    "corpus": design.tests[setup.corpus].title,
                    "recipe": setup.recipe,
                    "label smoothing": smoothing,
                    "system": view,
                    "slice": design.routable_slice,
                    "paper": paper,
                }
                with suppress(MissingResultError):
                    values = bleu(baseline._replace(view=view))
                    row["BLEU"], (row["low"], row["high"]) = values[0], interval(values)
                    if view != "full":
                        gains = values - bleu(baseline)
                        row["gain"], (row["gain low"], row["gain high"]) = gains[0], interval(gains)
                        row["p"] = p_value(gains)
                yield row
