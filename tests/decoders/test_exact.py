from functools import cache

import pytest
from support.decoding import best_outputs
from support.tables import Table, sources

from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact

ROWS, SOURCES = sources(40)
TABLE = Table(4, eos_weight=0.02)


@cache
def mode(source):
    """The most probable output of up to 6 tokens."""
    return max(TABLE.all_outputs(source, 6), key=lambda tokens: TABLE.log_prob(source, tokens))


def test_it_equals_brute_force_where_greedy_search_does_not():
    exact = best_outputs(TABLE, SOURCES, Exact(start_beam=1, max_length=7))
    greedy = best_outputs(TABLE, SOURCES, Beam(size=1, max_length=7))
    assert [output.tokens for output in exact] == list(map(mode, ROWS))
    assert [output.tokens for output in greedy] != list(map(mode, ROWS))


@pytest.mark.parametrize("budget", [10, 60])
def test_only_true_modes_are_called_proven_and_no_beam_beats_one(budget):
    exact = best_outputs(TABLE, SOURCES, Exact(start_beam=1, budget=budget, max_length=30))
    proven = [at for at, output in enumerate(exact) if output.proven]
    assert 0 < len(proven) < len(exact)
    for at in proven:
        assert exact[at].log_prob >= TABLE.log_prob(ROWS[at], mode(ROWS[at])) - 1e-6
    for size in (1, 4, 50):
        beam = best_outputs(TABLE, SOURCES, Beam(size=size, max_length=30))
        margins = [exact[at].log_prob - beam[at].log_prob for at in proven if not beam[at].capped]
        assert min(margins) >= -1e-6


def test_it_keeps_to_its_budget():
    table = Table(4, eos_weight=1e-6)
    [output] = best_outputs(table, sources(1)[1], Exact(start_beam=1, budget=50, max_length=20))
    assert not output.proven
    assert table.rows_run <= 20 + 1 + 50
