"""Each recipe of a study beside the plain one, or else the first, on the same test sentences."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lengthlab.measures.metrics import METRICS
from lengthlab.report.glossary import METRIC_TITLES, settings_title
from lengthlab.report.tables import Table
from lengthlab.results.intervals import estimate, p_value
from lengthlab.results.scores import Key, MissingResultError
from lengthlab.results.verdicts import Part
from lengthlab.studies.findings import by_sign, has_interval, raises_quality, shown
from lengthlab.studies.results import INTERVALS, Results

TABLE_NAME = "recipes-compared"
_MOST_CORPORA = 2  # With more, a sentence for each would bury the study's answer.


class Pair(NamedTuple):
    """Two systems that differ in their recipe, each at its least label smoothing."""

    key: Key
    baseline: Key

    def resampled(self, results: Results, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """The baseline's scores and the other's, each [seeds, 1 + resamples].

        Both are resampled with the same draws, so their difference is paired.
        """
        return results.resampled(self.baseline, metric), results.resampled(self.key, metric)

    def with_decoder(self, decoder: str) -> "Pair":
        return Pair(self.key._replace(decoder=decoder), self.baseline._replace(decoder=decoder))


def pairs(results: Results) -> Iterator[Pair]:
    """A pair for each corpus, further recipe and view."""
    design = results.design
    first = design.study.compared_with
    baselines = {setup.corpus: setup for setup in design.setups if setup.recipe == first}
    for setup in design.setups:
        if setup.recipe == first:
            continue
        models = {
            key.view: score.decode.model
            for key, score in design.systems.items()
            if key._replace(view=setup.view) == setup
        }
        for view, model in models.items():
            of_view = Pair(setup._replace(view=view), baselines[setup.corpus]._replace(view=view))
            # A served model has no beam 4, and one of our own has no settings as shipped.
            for decoder in (design.main_decoder(model), design.study.main_beam, "beam-1"):
                pair = of_view.with_decoder(decoder)
                if all(key in results.statistics for key in pair):
                    yield pair
                    break


def comparison_answers(results: Results) -> Iterator[str]:
    """A sentence for each corpus and further recipe, on models that saw all the data."""
    design = results.design
    for pair in pairs(results) if len(design.tests) <= _MOST_CORPORA else ():
        if pair.key.view == design.unchanged_view:
            with suppress(MissingResultError):
                yield _answer(results, pair)


def _answer(results: Results, pair: Pair) -> str:
    design, (key, baseline) = results.design, pair
    quality_before, quality_after = pair.resampled(results, design.quality)
    quality = quality_after - quality_before
    corpus = f" on {design.tests[key.corpus].title}" if len(design.tests) > 1 else ""
    # A change alone would not say whether the length came nearer to the right one.
    before, after = pair.resampled(results, "length_ratio")
    text = (
        f"Beside {baseline.recipe}{corpus}, {key.recipe} {raises_quality(quality)}. With "
        f"{settings_title(key.decoder)}, it changes {_name(design.quality)} by "
        f"{shown(quality, '+.1f', ' points')} on the whole test set. The length ratio goes from "
        f"{estimate(before):.2f} to {estimate(after):.2f}, a change of "
        f"{shown(after - before, '+.2f')}."
    )
    if len(design.study.seeds) == 1 and any(member in design.trained for member in pair):
        text += " That is from one seed, and another may differ by more."
    return text


def _name(metric: str) -> str:
    return METRIC_TITLES[metric] if metric == "bleu" else metric


def comparison_table(results: Results) -> Table:
    """Each pair's change in quality, length, repetition, the plug-ins' metrics and the mode."""
    own_metrics = [metric for metric in results.scores["metric"].unique() if metric not in METRICS]
    rows = []
    for pair in pairs(results):
        for metric in (results.design.quality, "length_ratio", "unique_1", *own_metrics):
            with suppress(MissingResultError):
                rows.append(_row(results, pair, metric))
        for metric in ("length_ratio", "proven"):
            with suppress(MissingResultError):
                rows.append(_row(results, pair.with_decoder("exact"), metric))
    return Table(
        TABLE_NAME,
        "Each recipe's score beside the baseline's, on the same test sentences with all their "
        f"lengths pooled, as a mean over seeds. {INTERVALS} It leaves out the luck of training, so "
        "a change is clear only if every seed's has the same sign too. p is that of a two-sided "
        "paired test. The right length ratio is 1, so a higher one need not be better.",
        rows,
        titles={"baseline_score": "baseline's", "recipe_score": "recipe's", "effect": "change"},
    )


def _row(results: Results, pair: Pair, metric: str) -> dict[str, object]:
    before, after = pair.resampled(results, metric)
    change = after - before
    part, verdict = Part("", change), "too few sentences to judge"
    if has_interval(change):
        verdict = by_sign(change, "higher", "lower", "unclear")
    return {
        **{name: getattr(pair.key, name) for name in ("corpus", "view", "recipe", "decoder")},
        "baseline": pair.baseline.recipe,
        "metric": metric,
        "baseline_score": estimate(before),
        "recipe_score": estimate(after),
        "effect": part.estimate,
        "low": part.interval[0],
        "high": part.interval[1],
        "p": p_value(change.mean(0)),
        "verdict": verdict,
    }
