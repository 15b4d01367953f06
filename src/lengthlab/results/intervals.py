"""Intervals and paired tests from resampling test sentences."""

from functools import lru_cache

import numpy as np

RESAMPLES = 1000
# Resampling fewer test inputs than this gives an interval that is too narrow.
LEAST_INPUTS = 10


@lru_cache(4)
def resampling_weights(sentences: int, resamples: int = RESAMPLES) -> np.ndarray:
    """[1 + resamples, sentences]. The first row is the test set itself.

    The draws depend on the size alone, so systems on one test set are always paired.
    """
    generator = np.random.default_rng(0)
    draws = (generator.integers(sentences, size=sentences) for _ in range(resamples))
    counts = [np.bincount(draw, minlength=sentences) for draw in draws]
    return np.array([np.ones(sentences), *counts])


def interval(values: np.ndarray) -> tuple[float, float]:
    """The central 95% of the resampled values, which follow the estimate in `values`."""
    resampled = values[1:][~np.isnan(values[1:])]
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else (np.nan, np.nan)
    return float(low), float(high)


def p_value(differences: np.ndarray) -> float:
    """Two-sided, for no difference. Identical systems give 1."""
    resampled = differences[1:][~np.isnan(differences[1:])]
    rarer = min(np.count_nonzero(resampled <= 0), np.count_nonzero(resampled >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(resampled) + 1))
