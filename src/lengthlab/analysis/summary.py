"""One system's metrics with their intervals, and its difference from the first system."""

from typing import Any

import numpy as np

from lengthlab.analysis.test_set import MEASURES
from lengthlab.measures.statistics import Statistics, size
from lengthlab.results.intervals import LEAST_INPUTS, interval, p_value, resampling_blocks

# For each metric, its estimate and then its resampled values.
Resampled = dict[str, np.ndarray]


def summary(own: Statistics, first: Resampled | None) -> tuple[dict[str, Any], Resampled]:
    """The keys that docs/command-line.md lists, and what a later system is compared with."""
    values = MEASURES.scores(own)
    found: dict[str, Any] = {**values, "n": size(own), "intervals": {}}
    if size(own) < LEAST_INPUTS:
        return found, {}
    blocks = [
        {metric: MEASURES.weighted(own, metric, weights) for metric in values}
        for weights in resampling_blocks(size(own))
    ]
    resampled = {metric: np.concatenate([each[metric] for each in blocks]) for metric in values}
    found["intervals"] = {metric: list(interval(each)) for metric, each in resampled.items()}
    if first:
        gains = {metric: resampled[metric] - first[metric] for metric in values if metric in first}
        found["paired"] = {
            metric: {
                "difference": float(gain[0]),
                "interval": list(interval(gain)),
                "p": p_value(gain),
            }
            for metric, gain in gains.items()
        }
    return found, resampled
