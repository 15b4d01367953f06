"""Minimum Bayes risk with chrF."""

import numpy as np
from fastchrf import pairwise_chrf

from lengthlab.decoders.outputs import Hypothesis


def least_risky(samples: list[Hypothesis], texts: list[str]) -> Hypothesis:
    """The sample with the highest mean chrF against all the draws, itself among them."""
    [utilities] = pairwise_chrf([texts], [texts])
    expected = np.array(utilities) @ np.array([each.draws for each in samples])
    return samples[int(expected.argmax())]._replace(draws=1)
