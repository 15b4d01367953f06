"""How short the mode is, and how short the spread of a model's lengths would make any model's.

The best output of length L has that length's probability, times the share that one string takes of
it. That share falls by about h nats a token. If lengths are normal, with mean μ and variance σ²,
then log P(L) - h L is greatest at μ - h σ². docs/explanation.md tells this more slowly.

These need several decodes of one model, so a study fills them in. Lengths are in pieces.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lengthlab.decoders.outputs import OutputChunk
from lengthlab.measures.interface import Metric, Statistics

MODE_METRICS = {
    "mode_ratio_spread": Metric.ratio("mode/foretold", "mode/sample_length"),
    "mode_ratio_found": Metric.ratio("mode/found", "mode/sample_length"),
    "sample_spread": Metric.mean("mode/spread"),
    "token_cost": Metric.mean("mode/token_cost"),
}


class Pieces(NamedTuple):
    """What one decode wrote for each sentence, over its draws. No length counts the end token."""

    mean: np.ndarray
    variance: np.ndarray  # unbiased, and 0 for a single draw
    token_cost: np.ndarray  # minus the log-probability for each token, the end token included

    @classmethod
    def of(cls, chunks: Iterable[OutputChunk], sentences: int) -> "Pieces":
        """For the first so many sentences, which the chunks must hold, and no others."""
        mean, variance, token_cost = np.zeros((3, sentences))
        for chunk in chunks:
            places, lengths = chunk.sentence[chunk.first_rows], chunk.length.astype(float)
            draws = np.add.reduceat(chunk.draws, chunk.first_rows)
            mean[places] = chunk.mean_over_draws(lengths)
            squares = chunk.mean_over_draws((lengths - mean[chunk.sentence]) ** 2)
            variance[places] = squares * draws / np.maximum(draws - 1, 1)
            tokens = lengths + np.logical_not(chunk.capped)
            token_cost[places] = chunk.mean_over_draws(-chunk.log_prob / np.maximum(tokens, 1))
        return cls(mean, variance, token_cost)


def foretold_statistics(samples: Pieces, beam: Pieces) -> Statistics:
    """The statistics of `mode_ratio_spread`, and of the two numbers that it is made from."""
    return {
        "mode/foretold": np.maximum(0, samples.mean - beam.token_cost * samples.variance),
        "mode/sample_length": samples.mean,
        "mode/spread": np.sqrt(samples.variance),
        "mode/token_cost": beam.token_cost,
    }


def found_statistics(samples: Pieces, search: Pieces) -> Statistics:
    """The statistics of `mode_ratio_found`, for a search for the mode."""
    return {"mode/found": search.mean, "mode/sample_length": samples.mean}
