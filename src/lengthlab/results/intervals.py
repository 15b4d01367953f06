"""Intervals and paired tests from resampling test sentences."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

RESAMPLES = 1000
_BLOCK_ROWS = 100
# Resampling fewer test inputs than this gives an interval that is too narrow.
LEAST_INPUTS = 10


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


def without_resamples(values: np.ndarray) -> np.ndarray:
    """[..., 1 + resamples] with only the estimates left, so that it has no interval."""
    estimates = np.full(values.shape, np.nan)
    estimates[..., 0] = values[..., 0]
    return estimates


def estimate(values: np.ndarray) -> float:
    """The mean over seeds, on the test set itself, of values [seeds, 1 + resamples]."""
    return float(values[:, 0].mean())


def interval(values: np.ndarray) -> tuple[float, float]:
    """The central 95% of the resampled values, which follow the estimate in `values`."""
    resampled = values[1:][~np.isnan(values[1:])]
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else (np.nan, np.nan)
    return float(low), float(high)


def p_value(differences: np.ndarray) -> float:
    """The two-sided p-value of no difference. Identical systems give 1, and no resamples NaN."""
    resampled = differences[1:][~np.isnan(differences[1:])]
    if not len(resampled):
        return np.nan
    rarer = min(np.count_nonzero(resampled <= 0), np.count_nonzero(resampled >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(resampled) + 1))
