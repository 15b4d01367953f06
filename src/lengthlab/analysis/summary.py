"""One system's metrics with their intervals, and the outputs that show each failure best."""

from typing import Any

import numpy as np

from lengthlab.analysis.test_set import MEASURES, TestSet
from lengthlab.measures.interface import Statistics, size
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


_CASES = 10
# Cut short: at most this share of the words wanted. Too long is the same the other way round.
_SHORT_RATIO = 0.6
# Looping: this much more of its bigrams are repeats than of the reference's.
_LOOP_MARGIN = 0.2


def worst_cases(
    test: TestSet, lines: list[str], of_lines: Statistics, of_references: Statistics | None
) -> dict[str, list[dict[str, Any]]]:
    """For each kind of failure, the worst lines first."""
    samples = len(lines) // len(test.sentences)
    length, wanted = of_lines["length"], test.wanted_lengths.repeat(samples)
    excess = of_lines["repeated"]
    if of_references:
        own = of_references["has_ngram"][:, 1] - of_references["unique"][:, 1]
        excess = excess - own.repeat(samples)
    has_measure = bool(test.references or test.sources)
    severities = {
        "cut_short": (wanted - length) * ((length > 0) & (length <= _SHORT_RATIO * wanted)),
        "too_long": (length - wanted) * (wanted <= _SHORT_RATIO * length) * has_measure,
        "looping": excess * (excess >= _LOOP_MARGIN),
        "empty": (wanted if has_measure else 1) * (length == 0),
    }

    def case(row: int) -> dict[str, Any]:
        sentence = test.sentences[row // samples]
        return {
            "line": row + 1,
            **({"source": sentence.source} if test.sources else {}),
            **({"reference": sentence.reference} if test.references else {}),
            "output": lines[row],
        }

    return {
        kind: [
            case(row)
            for row in np.argsort(-severity, kind="stable")[:_CASES].tolist()
            if severity[row] > 0
        ]
        for kind, severity in severities.items()
    }
