"""The tables of a bucket study."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from lengthlab.corpus.views.bucket import span_label
from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Table
from lengthlab.report.titles import METRIC_TITLES, corpus_title, decoder_title
from lengthlab.results.intervals import interval, p_value
from lengthlab.results.scores import Key, MissingResultError
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import BucketDesign
from lengthlab.studies.estimates import INTERVALS, estimate_columns
from lengthlab.studies.results import Results

# Variš & Bojar 2021, Table 4.
PAPER_BLEU = {"full": 19.1, "routed-source": 18.9, "routed-tuned": 17.1, "tagged": 16.7}


def tables(results: Results) -> Iterator[Table]:
    """Each model on each bucket, the paper's Tables 3 and 4, and the example sentences."""
    design = results.design
    assert isinstance(design, BucketDesign)
    for setup in design.setups:
        yield from _by_bucket(design, results, setup)
    caption = "The size of each training set, and of its test slice, as in the paper's Table 3"
    if "joined" in design.study.experiments:
        caption += ". The last column is the share of a short bucket's text that its joins hold"
    yield Table("table-3-bucket-sizes", caption, pd.DataFrame(_sizes(design, results)))
    if "systems" in design.study.experiments:
        caption = (
            "BLEU of the systems that specialise by length, mean over seeds, and their gain over "
            f"the all-data model, with the p of a two-sided paired test. {INTERVALS} A sentence "
            "whose bucket has no model goes to the all-data model. The paper's figures are from "
            "its Table 4, on CzEng."
        )
        yield Table("table-4-systems", caption, pd.DataFrame(_systems(design, results)))
    for setup in design.setups:
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        rows = []
        for number, (source, reference) in examples.pairs.items():
            rows += [(number, "source", source), (number, "reference", reference)]
            for key, score in design.systems.items():
                if key._replace(view="full") == setup:
                    is_gap = key in results.gaps
                    text = "(gap)" if is_gap else examples.outputs(score, number)[0].text
                    rows.append((number, key.view, text))
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Each model's output, as in the paper's Figures 3 and 4: {test.title}, {setup.recipe}",
            pd.DataFrame(rows, columns=["sentence", "trained on", "text"]),
        )


def _by_bucket(design: BucketDesign, results: Results, setup: Key) -> Iterator[Table]:
    """For each side that has models: BLEU and the length ratio, of each on each test bucket."""
    own = [key for key in results.statistics if key._replace(view="full") == setup]
    by_target = [key for key in own if key.view.startswith(("target", "joined"))]
    by_source = [key for key in own if key not in (setup, *by_target)]
    sides = {side: keys for side, keys in (("target", by_target), ("source", by_source)) if keys}
    metrics = ["bleu", "length_ratio"]
    if design.tests[setup.corpus].text.normalises_references:
        metrics.insert(1, "bleu_raw")
    for (side, keys), metric in product(sides.items(), metrics):
        rows = []
        for key in (setup, *keys):
            row: dict[str, Any] = {"trained on": key.view}
            for name in (span_label(side, span) for span in design.study.spans):
                row |= estimate_columns(results, name.removeprefix(f"{side}-"), key, metric, name)
            rows.append(row)
        caption = (
            f"{METRIC_TITLES[metric]} of each model, with a column for each bucket of the test "
            f"{side}s' lengths in pieces: {setup.recipe} on "
            f"{corpus_title(design.tests[setup.corpus])}, at {decoder_title(setup.decoder)}; mean "
            f"over seeds. The first row is the all-data model. {INTERVALS}"
        )
        yield Table(
            f"results-{metric.replace('_', '-')}-by-{side}-{setup.corpus}-{setup.recipe}",
            caption,
            pd.DataFrame(rows),
            is_main=side == next(iter(sides)),
            decimals=2 if metric == "length_ratio" else 1,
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
                "parts joined": _share_joined(summary),
            }


def _share_joined(summary: dict[str, Any]) -> str:
    """Of the short bucket's target pieces. It is blank for a view that joins nothing."""
    if not summary.get("part_tokens"):
        return ""
    return f"{summary['target_tokens'] / summary['part_tokens']:.0%}"


def _systems(design: BucketDesign, results: Results) -> Iterator[dict[str, Any]]:
    def bleu(key: Key) -> np.ndarray:
        values = results.resampled(
            key, "bleu", design.routable_slice, resamples=design.study.resamples
        )
        return np.asarray(values.mean(0))

    for setup in design.setups:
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
                system = baseline._replace(view=view)
                row |= estimate_columns(
                    results, "bleu_raw", system, "bleu_raw", design.routable_slice
                )
                yield row
