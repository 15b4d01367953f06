from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency
from support.decoding import decode, mode_ratios

from lengthlab.corpus.encoded import encode_pairs
from lengthlab.corpus.generated import generated_pairs
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.corpus.vocabulary import SIDES, Vocabulary
from lengthlab.decoders.outputs import first_outputs
from lengthlab.decoders.sample import Sample
from lengthlab.models.kinds.baselines import TruePredictor, UnigramPredictor
from lengthlab.studies.explanation import ACCOUNT_ERROR, LEAST_TO_SPLIT
from lengthlab.studies.truncation.divergence import divergences


@pytest.fixture(scope="module")
def language():
    """The vocabulary comes from few pairs, so that rare words are UNK on both sides."""
    pairs = list(generated_pairs(20_000, seed=5))
    counts = {
        side: Counter(" ".join(pair[at] for pair in pairs[:150]).split())
        for at, side in enumerate(SIDES)
    }
    pieces = Vocabulary.ordered(counts)
    table = {side: [0, 0, *(counts[side][piece] for piece in pieces)] for side in SIDES}
    vocabulary = Vocabulary(
        ["</s>", "<unk>", *pieces], table, {side: [] for side in SIDES}, False, True
    )
    [data] = encode_pairs(pairs, vocabulary)
    return vocabulary, data


def viewed(language, percent):
    vocabulary, data = language
    return TruePredictor(vocabulary, percent), Prefix(percent=percent).applied(data, 0)


@pytest.mark.parametrize("percent", [0, 10, 55, 100])
def test_it_sums_to_one_and_is_calibrated_on_the_generators_own_text(language, percent):
    truth, data = viewed(language, percent)
    data = data.take(np.arange(500))
    prefixes, targets = (
        truth.start(data.source),
        torch.from_numpy(data.target.padded(truth.end_token)),
    )
    predicted, happened = [], []
    for place in range(targets.size(1)):
        probabilities = prefixes.log_probs(slice(0, len(targets))).exp()
        torch.testing.assert_close(probabilities.sum(1), torch.ones(len(targets)))
        assert probabilities.gather(1, targets[:, place, None]).all()
        predicted.append(probabilities.flatten())
        happened.append(
            torch.nn.functional.one_hot(targets[:, place], truth.vocabulary_size).flatten()
        )
        going_on = targets[:, place].nonzero()[:, 0]
        targets = targets[going_on]
        prefixes.extend(going_on, targets[:, place])
    predicted, happened = torch.cat(predicted).double(), torch.cat(happened)
    for low, high in [(0, 0.01), (0.01, 0.1), (0.1, 0.3), (0.3, 0.65), (0.65, 1.1)]:
        within = (predicted > low) & (predicted <= high)
        spread = (predicted * (1 - predicted))[within].sum().abs().sqrt()
        assert abs(happened[within].sum() - predicted[within].sum()) <= 4 * spread + 0.01


@pytest.mark.parametrize("percent", [0, 10, 20])
def test_its_samples_have_the_generators_frequencies_for_the_commonest_prefix(language, percent):
    truth, data = viewed(language, percent)
    [(source, _)] = Counter(map(tuple, data.source)).most_common(1)
    real = [
        target
        for prefix, target in zip(data.source, data.target, strict=True)
        if tuple(prefix) == source
    ]
    [samples] = decode(truth, Sequences.of([source]), Sample(count=4_000, max_length=30))
    drawn = [sample.tokens for sample in samples for _ in range(sample.draws)]
    for feature in (len, lambda tokens: tokens[1]):
        tallies = [Counter(map(feature, side)) for side in (real, drawn)]
        common = [value for value, count in sum(tallies, Counter()).items() if count >= 40]
        assert (
            chi2_contingency([[tally[value] for value in common] for tally in tallies]).pvalue
            > 0.001
        )


def test_the_divergence_is_zero_for_the_truth_and_else_the_mean_log_ratio(language):
    truth, data = viewed(language, 30)
    data = data.take(np.arange(400))

    def along_references(model):
        outputs = first_outputs(divergences(model, truth, data.source, data.target))
        return np.array([(output.log_prob, output.kl) for output in outputs]).T

    true_log_probs, true_kl = along_references(truth)
    assert abs(true_kl).max() < 1e-5
    unigram = UnigramPredictor(language[0], 150)
    # The unigram model never saw UNK, so it is infinitely far from a truth that has it.
    assert np.isinf(along_references(unigram)[1]).all()
    unigram.table = unigram.table.clamp(min=-6).log_softmax(0)
    log_probs, kl = along_references(unigram)
    assert kl.mean() == pytest.approx((true_log_probs - log_probs).mean(), rel=0.03)


@pytest.mark.parametrize("percent", [20, 60, 100])
def test_the_truth_loses_no_more_length_than_its_spread_foretells(language, percent):
    truth, data = viewed(language, percent)
    foretold, found = mode_ratios(truth, data.source.take(np.arange(40)), samples=30)
    assert -ACCOUNT_ERROR < foretold - found < 0.03


def test_where_the_account_fails_for_the_truth_no_finding_leans_on_it(language):
    truth, data = viewed(language, 10)
    foretold, found = mode_ratios(truth, data.source.take(np.arange(40)), samples=30)
    assert foretold < LEAST_TO_SPLIT < found - ACCOUNT_ERROR
