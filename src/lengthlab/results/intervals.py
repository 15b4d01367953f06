"""Intervals and paired tests from resampling test sentences."""

from collections.abc import Iterator
from functools import lru_cache
from statistics import NormalDist

import numpy as np

RESAMPLES = 1000
_BLOCK_ROWS = 100
# Resampling fewer test inputs than this gives an interval that is too narrow.
LEAST_INPUTS = 10
# Intervals widen by n / (n - 3). Student's t would ask for about n / (n - 2), but lengths are
# skewed. From 200 inputs on, that is under 2%, and is left out.
_INPUTS_LOST, _MANY_INPUTS = 3, 200


@lru_cache(4)
def resampling_weights(sentences: int, resamples: int = RESAMPLES) -> np.ndarray:
    """[1 + resamples, sentences]. The first row is the test set itself.

    The draws depend on the size alone, so systems on one test set are always paired.
    """
    return np.concatenate(list(resampling_blocks(sentences, resamples)))


def resampling_blocks(sentences: int, resamples: int = RESAMPLES) -> Iterator[np.ndarray]:
    """The rows of `resampling_weights`, a few at a time, for a test set that is too large."""
    yield np.ones((1, sentences))
    generator = np.random.default_rng(0)
    for start in range(0, resamples, _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, resamples - start)
        draws = (generator.integers(sentences, size=sentences) for _ in range(rows))
        yield np.array([np.bincount(draw, minlength=sentences) for draw in draws], float)


def widened(values: np.ndarray, inputs: int) -> np.ndarray:
    """[..., 1 + resamples] from so many inputs, made to give an interval that covers the truth.

    Resampling a few inputs shows too little doubt, so their resamples are moved away from the
    estimate. With too few they become NaN, as does all that follows from them.
    """
    if inputs >= _MANY_INPUTS:
        return values
    estimates = values[..., :1]
    if inputs < LEAST_INPUTS:
        resamples = np.full_like(values[..., 1:], np.nan, dtype=float)
    else:
        resamples = estimates + (values[..., 1:] - estimates) * inputs / (inputs - _INPUTS_LOST)
        # No further than some resample went, so that a share stays between 0 and 1.
        lowest, highest = (ends.reduce(values, -1, keepdims=True) for ends in (np.fmin, np.fmax))
        resamples = resamples.clip(lowest, highest)
    return np.concatenate([estimates, resamples], -1)


def estimate(values: np.ndarray) -> float:
    """The mean over seeds, on the test set itself, of values [seeds, 1 + resamples]."""
    return float(values[:, 0].mean())


def interval(values: np.ndarray, chances: int = 1) -> tuple[float, float]:
    """The central 95% of the resampled values, which follow the estimate in `values`.

    For one of several `chances` to find an effect, it covers 1 - 0.05 / chances (Bonferroni).
    """
    resampled = values[1:][~np.isnan(values[1:])]
    if not len(resampled):
        return np.nan, np.nan
    low, high = np.percentile(resampled, [2.5, 97.5])
    if chances > 1:
        # Too few resamples lie that far out, so stretch the 95% as a normal distribution would.
        stretch = NormalDist().inv_cdf(0.025 / chances) / NormalDist().inv_cdf(0.025)
        middle = np.median(resampled)
        low, high = (middle + (bound - middle) * stretch for bound in (low, high))
    return float(low), float(high)


def p_value(differences: np.ndarray) -> float:
    """The two-sided p-value of no difference. Identical systems give 1, and no resamples NaN."""
    resampled = differences[1:][~np.isnan(differences[1:])]
    if not len(resampled):
        return np.nan
    rarer = min(np.count_nonzero(resampled <= 0), np.count_nonzero(resampled >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(resampled) + 1))
