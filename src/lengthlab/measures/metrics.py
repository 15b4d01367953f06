"""Metrics from the statistics of sentences, each counted as often as its weight says."""

import numpy as np

from lengthlab.measures.repetition import ORDERS
from lengthlab.measures.statistics import Statistics, scorers, size

_OVERLAPS = ("bleu", "bleu_tokenised", "chrf")
_MEANS = (
    "accuracy",
    "length",
    "empty",
    "capped",
    "entropy",
    "mass",
    "distinct",
    "log_prob",
    "proven",
    "search_errors",
    "length_ratio_searched",
    "kl",
)
METRICS = (*_OVERLAPS, "length_ratio", *(f"unique_{n}" for n in ORDERS), *_MEANS)


def available(statistics: Statistics) -> list[str]:
    def needs(metric: str) -> str:
        if metric.startswith("unique_"):
            return "unique"
        return "length" if metric == "length_ratio" else metric

    return [metric for metric in METRICS if needs(metric) in statistics]


def weighted_metric(statistics: Statistics, metric: str, weights: np.ndarray) -> np.ndarray:
    """One value for each row of `weights`, [rows, sentences]; NaN where it is undefined."""
    if metric in _OVERLAPS:
        scorer = scorers("en")[metric]  # The language matters only to counting.
        totals = (weights @ statistics[metric]).round().astype(int).tolist()
        scores = np.array([scorer._compute_score_from_stats(row).score for row in totals])
        return np.where(weights.any(1), np.minimum(scores, 100.0), np.nan)
    if metric == "length_ratio":
        above, below = statistics["length"], statistics["reference_words"]
    elif metric.startswith("unique_"):
        column = int(metric.removeprefix("unique_")) - 1
        above, below = statistics["unique"][:, column], statistics["has_ngram"][:, column]
    else:
        above, below = statistics[metric], np.ones(size(statistics))
    denominators = weights @ below
    return weights @ above / np.where(denominators > 0, denominators, np.nan)


def measure(statistics: Statistics) -> dict[str, float]:
    """Every metric that these sentences define."""
    everyone = np.ones((1, size(statistics)))
    values = {
        name: weighted_metric(statistics, name, everyone)[0] for name in available(statistics)
    }
    return {name: float(value) for name, value in values.items() if not np.isnan(value)}
