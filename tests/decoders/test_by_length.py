"""The best output of each length, and the account of the mode that it tests."""

import numpy as np
import pytest
from scipy.stats import norm
from support.decoding import decode, mode_ratios
from support.tables import EOS, Table, sources

from lengthlab import LengthlabError
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.by_length import ByLength
from lengthlab.decoders.outputs import Hypothesis, OutputChunk
from lengthlab.measures.mode import Pieces

ROWS, SOURCES = sources(25)
TO_THE_CAP = {"overrun": 10_000}


def by_length(outputs):
    return sorted(outputs, key=lambda output: len(output.tokens))


def test_a_wide_beam_gives_what_brute_force_does_at_every_length():
    table = Table(eos_weight=0.05)
    searched = decode(table, SOURCES, ByLength(size=81, max_length=5, **TO_THE_CAP))
    for source, outputs in zip(ROWS, searched, strict=True):
        ended = {y: p for y, p in table.all_outputs(source, 5).items() if len(y) < 5}
        best = [max((y for y in ended if len(y) == n), key=ended.get) for n in range(5)]
        assert [output.tokens for output in by_length(outputs)] == best
        assert [output.log_prob for output in outputs] == pytest.approx(
            [ended[output.tokens] for output in outputs]
        )
        assert outputs[0].tokens == max(ended, key=ended.get)
        assert [output.draws for output in outputs] == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("k", [1, 2, 5])
def test_a_narrow_beam_is_the_plain_algorithm(k):
    table = Table(eos_weight=0.1)
    searched = decode(table, SOURCES, ByLength(size=k, max_length=7, **TO_THE_CAP))
    for source, outputs in zip(ROWS, searched, strict=True):
        beam, expected = [()], []
        for _ in range(7):
            expected.append(max(beam, key=lambda y: table.log_prob(source, y)))
            longer = [(*y, token) for y in beam for token in range(4) if token != EOS]
            beam = sorted(longer, key=lambda y: -table.log_prob(source, y, capped=True))[:k]
        assert [output.tokens for output in by_length(outputs)] == expected


@pytest.mark.parametrize("overrun", [1, 2])
def test_stopping_early_loses_no_mode_and_passes_the_greedy_length(overrun):
    table = Table(eos_weight=0.3)
    whole = decode(table, SOURCES, ByLength(size=1, max_length=60, **TO_THE_CAP))
    stopped = decode(table, SOURCES, ByLength(size=1, max_length=60, overrun=overrun))
    greedy = decode(table, SOURCES, Beam(size=1, max_length=60))
    for all_lengths, some, [natural] in zip(whole, stopped, greedy, strict=True):
        assert some[0] == all_lengths[0]
        assert len(some) >= min(60, overrun * (len(natural.tokens) + 1))
    assert sum(map(len, stopped)) < sum(map(len, whole)) / 2


def test_a_least_length_follows_each_source():
    batch = Sequences.of([[1] * size for size in (0, 3, 7, 40)])
    searched = decode(Table(), batch, ByLength(least_length=(1.5, -3), max_length=20))
    assert [len(by_length(outputs)[0].tokens) for outputs in searched] == [0, 3, 9, 19]


def test_a_model_that_cannot_end_in_time_is_named():
    with pytest.raises(LengthlabError, match="no output that can end within max_length"):
        decode(NormalLengths(90, 1, 2), SOURCES, ByLength(max_length=3))


def test_the_samples_lengths_are_summed_up_as_numpy_does():
    draws = {(1,): 3, (1, 1, 1, 1): 1, (): 2}
    outputs = [Hypothesis(tokens, -2.0, draws=count) for tokens, count in draws.items()]
    cut_off = Hypothesis((1, 1, 1), -6.0, capped=True)
    pieces = Pieces.of([OutputChunk.of([(1, outputs)]), OutputChunk.of([(0, [cut_off])])], 2)
    lengths = [1, 1, 1, 4, 0, 0]
    assert pieces.mean == pytest.approx([3, np.mean(lengths)])
    assert pieces.variance == pytest.approx([0, np.var(lengths, ddof=1)])
    assert pieces.token_cost == pytest.approx([2, np.mean([2 / (n + 1) for n in lengths])])


class NormalLengths(Table):
    """Lengths are normal, and all strings of one length are equally likely."""

    def __init__(self, mean, spread, letters, empty=0.0):
        super().__init__(letters + 1)
        self.shares = norm.pdf(np.arange(100), mean, spread) * (1 - empty)
        self.shares[0] += empty

    def _next(self, source, prefix):
        ending = self.shares[len(prefix)] / self.shares[len(prefix) :].sum()
        odds = np.full(self.vocabulary_size, (1 - ending) / (self.vocabulary_size - 1))
        odds[EOS] = ending
        with np.errstate(divide="ignore"):
            return np.log(odds).astype(np.float32)


@pytest.mark.parametrize(("spread", "letters"), [(1, 2), (3, 2), (4, 2), (3, 4)])
def test_the_formula_and_the_search_give_the_closed_form(spread, letters):
    """The best string of length L has P(L) / letters^L, which peaks at μ - σ² log(letters)."""
    closed_form = 1 - spread**2 * np.log(letters) / 40
    foretold, found = mode_ratios(NormalLengths(40, spread, letters), sources(4)[1], samples=250)
    assert found == pytest.approx(closed_form, abs=0.02)
    assert foretold == pytest.approx(closed_form, abs=0.05)


def test_a_little_probability_on_the_empty_output_is_found_and_not_foretold():
    model = NormalLengths(40, 2, 2, empty=1e-8)
    foretold, found = mode_ratios(model, sources(4)[1], samples=100)
    assert found == 0
    assert foretold > 0.9
