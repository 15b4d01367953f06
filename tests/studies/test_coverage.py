"""By simulation: how often an interval covers the truth, and chance contradicts a claim."""

import numpy as np
import pytest

from lengthlab.results.intervals import interval, resampling_weights, widened
from lengthlab.results.verdicts import Claim, Part, judge

TRIALS = 2_000


def normal_mean(draws, shape):
    return draws.normal(size=shape), np.ones(shape), 0


def length_ratio(draws, shape):
    """Sentences of very different lengths, each written with its own error."""
    references = draws.lognormal(2.8, 0.6, shape)
    return references * draws.normal(0.9, 0.2, shape), references, 0.9


def dropped_text(draws, shape):
    """Skewed: most outputs are nearly whole, and some lose much."""
    references = draws.lognormal(4, 0.3, shape)
    return references * draws.beta(3, 1, shape), references, 0.75


def paired_difference(draws, shape):
    """Two systems that write the same for half the sentences."""
    return draws.normal(size=shape) * draws.integers(2, size=shape), np.ones(shape), 0


def coverage(world, inputs, widen=widened):
    above, below, truth = world(np.random.default_rng(0), (TRIALS, inputs))
    weights = resampling_weights(inputs).T
    bounds = map(interval, widen(above @ weights / (below @ weights), inputs))
    return np.mean([low <= truth <= high for low, high in bounds])


@pytest.mark.parametrize("world", [normal_mean, length_ratio, dropped_text, paired_difference])
@pytest.mark.parametrize("inputs", [10, 20, 50, 200])
def test_an_interval_covers_the_truth_at_any_size(world, inputs):
    assert 0.94 <= coverage(world, inputs) <= 0.985


def test_ten_inputs_need_the_widening():
    assert coverage(length_ratio, 10, lambda values, _: values) < 0.91


def test_widening_keeps_a_share_between_zero_and_one():
    values = resampling_weights(10) @ np.array([1.0] * 9 + [0.0]) / 10
    low, high = interval(widened(values, 10))
    assert 0 <= low < interval(values)[0]
    assert high == 1


@pytest.mark.parametrize("parts", [1, 4, 16])
def test_chance_contradicts_a_claim_no_more_often_for_having_more_parts(parts):
    """Each part's true effect is on its limit, where it fails most easily without being false."""
    draws, weights, verdicts = np.random.default_rng(0), resampling_weights(200).T, []
    for _ in range(400):
        effects = draws.normal(size=(parts, 1, 200)) @ weights / 200
        claim = Claim("", "", "", "", lambda effects: (Part("", effect) for effect in effects))
        verdicts.append(judge(claim, effects)[0])
    assert 0.005 <= verdicts.count("contradicted") / 400 <= 0.045


def test_holding_needs_no_wider_interval_but_failing_does():
    effect = np.random.default_rng(0).normal(2.3, 1, (1, 1_001))
    effect[0, 0] = 2.3
    assert [Part("", effect, chances=n).status for n in (1, 8)] == ["holds", "holds"]
    assert [Part("", -effect, chances=n).status for n in (1, 8)] == ["fails", "unclear"]
