import math
from collections import Counter
from itertools import chain

import numpy as np
import pytest
import torch
from sacrebleu import sentence_chrf
from scipy.stats import chisquare
from support.decoding import decode
from support.tables import Table, sources

from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.decoders import outputs as outputs_module
from lengthlab.decoders.mbr import least_risky
from lengthlab.decoders.outputs import Hypothesis, OutputChunk
from lengthlab.decoders.sample import Sample
from lengthlab.models.kinds.baselines import UnigramPredictor


def assert_follows(draws, probabilities):
    total = sum(draws.values())
    assert all(probabilities[outcome] > 0 for outcome in draws)
    common = [outcome for outcome, p in probabilities.items() if p * total >= 10]
    observed = [draws.get(outcome, 0) for outcome in common]
    expected = [probabilities[outcome] * total for outcome in common]
    if (rest := total - sum(expected)) > 1:
        observed, expected = [*observed, total - sum(observed)], [*expected, rest]
    assert chisquare(observed, expected, sum_check=False).pvalue > 0.001


@pytest.mark.parametrize(("outputs", "max_length"), [(4, 4), (37, 2)])
def test_samples_follow_the_known_distribution(outputs, max_length):
    table, (rows, batch) = Table(outputs), sources(2)
    drawn = decode(table, batch, Sample(count=20_000, max_length=max_length))
    for source, samples in zip(rows, drawn, strict=True):
        truth = table.all_outputs(source, max_length)
        assert sum(sample.draws for sample in samples) == 20_000
        assert_follows(
            {sample.tokens: sample.draws for sample in samples},
            {tokens: math.exp(log_prob) for tokens, log_prob in truth.items()},
        )
        assert all(sample.capped == (len(sample.tokens) == max_length) for sample in samples)


def test_the_model_runs_once_for_each_distinct_prefix():
    table = Table()
    [samples] = decode(table, sources(1)[1], Sample(count=1_000, max_length=5))
    prefixes = {sample.tokens[:length] for sample in samples for length in range(5)}
    assert table.rows_run == len(prefixes) < 200


def test_each_sample_is_what_its_own_random_numbers_draw_in_the_order_first_drawn():
    table, (rows, batch) = Table(5), sources(3)
    drawn = decode(table, batch, Sample(count=40, max_length=4))
    for place, (source, samples) in enumerate(zip(rows, drawn, strict=True)):
        expected = Counter()
        for uniforms in np.random.default_rng((0, place)).random((40, 4)):
            tokens = ()
            for uniform in uniforms:
                edges = np.exp(table.next(source, tokens)).cumsum()
                token = int((edges / edges[-1] <= uniform).sum())
                if token == table.end_token:
                    break
                tokens += (token,)
            expected[tokens] += 1
        assert [(sample.tokens, sample.draws) for sample in samples] == list(expected.items())


def test_samples_reach_the_stored_columns_with_no_object_for_each(monkeypatch):
    decoded = list(Sample(count=200, max_length=5).search(Table(), sources(3)[1]))
    expected = OutputChunk.of([(index, list(samples)) for index, samples in decoded])
    monkeypatch.setattr(outputs_module, "Hypothesis", None)
    for column, expected_column in zip(OutputChunk.of(decoded), expected, strict=True):
        np.testing.assert_array_equal(column, expected_column, strict=True)


def test_drawing_in_rounds_changes_nothing():
    settings, batch = Sample(count=50, max_length=6), sources(3)[1]
    roomy, small = Table(), Table()
    small.capacity = 7 * 6  # seven samples at a time
    in_rounds, at_once = (decode(table, batch, settings) for table in (small, roomy))
    for found, expected in zip(chain(*in_rounds), chain(*at_once), strict=True):
        assert found == expected._replace(log_prob=pytest.approx(expected.log_prob, abs=1e-5))
    assert small.rows_run > roomy.rows_run


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"temperature": 0.5}, [0.15**2, 0, 0.5**2, 0.3**2, 0.05**2]),
        ({"top_k": 2}, [0, 0, 0.5, 0.3, 0]),
        ({"top_p": 0.81}, [0.15, 0, 0.5, 0.3, 0]),
        ({"top_p": 0.79}, [0, 0, 0.5, 0.3, 0]),
        ({"epsilon": 0.1}, [0.15, 0, 0.5, 0.3, 0]),
        ({"epsilon": 0.4, "temperature": 9}, [0, 0, 1, 0, 0]),
    ],
)
def test_each_truncation_of_a_unigram_model_keeps_the_models_own_log_probability(settings, weights):
    counts = {"source": [0, 0, 0, 0, 0], "target": [0, 0, 50, 30, 5]}
    vocabulary = Vocabulary(list("._abc"), counts, {}, False, False)
    model = UnigramPredictor(vocabulary, sentences=15)
    [samples] = decode(model, sources(1)[1], Sample(count=5_000, max_length=1, **settings))
    firsts = {sample.tokens[0] if sample.tokens else 0: sample for sample in samples}
    if sum(map(bool, weights)) > 1:
        assert_follows(
            {token: sample.draws for token, sample in firsts.items()},
            dict(enumerate(np.divide(weights, sum(weights)))),
        )
    assert sorted(firsts) == np.flatnonzero(weights).tolist()
    for token, sample in firsts.items():
        assert math.exp(sample.log_prob) == pytest.approx([0.15, 0, 0.5, 0.3, 0.05][token])


def test_mbr_picks_the_highest_expected_sacrebleu_chrf():
    generator = torch.Generator().manual_seed(0)
    words = ["the", "cat", "sat", "on", "a", "mat", "cats"]
    for _ in range(10):
        rows = [
            torch.randint(7, (int(n),), generator=generator).tolist()
            for n in torch.randint(9, (8,), generator=generator)
        ]
        texts = [" ".join(words[at] for at in row) for row in rows]
        samples = [Hypothesis(tuple(row), 0.0, draws=1 + at % 3) for at, row in enumerate(rows)]
        gains = [
            sum(
                sample.draws * sentence_chrf(text, [reference]).score
                for sample, reference in zip(samples, texts, strict=True)
            )
            for text in texts
        ]
        assert least_risky(samples, texts).tokens == samples[np.argmax(gains)].tokens
