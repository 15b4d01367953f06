import pytest
from support.decoding import best_outputs
from support.tables import Table, sources

from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact

ROWS, SOURCES = sources(40)
TABLE = Table(4, eos_weight=0.02)


def mode(source):
    """Over outputs of up to 6 tokens."""
    return max(TABLE.all_outputs(source, 6), key=lambda tokens: TABLE.log_prob(source, tokens))


def test_it_equals_brute_force_where_greedy_search_does_not():
    found = best_outputs(TABLE, SOURCES, Exact(start_beam=1, max_length=7))
    assert [each.tokens for each in found] == list(map(mode, ROWS))
    assert [
        each.tokens for each in best_outputs(TABLE, SOURCES, Beam(size=1, max_length=7))
    ] != list(map(mode, ROWS))


@pytest.mark.parametrize("budget", [10, 60])
def test_only_true_modes_are_called_proven_and_no_beam_beats_one(budget):
    found = best_outputs(TABLE, SOURCES, Exact(start_beam=1, budget=budget, max_length=30))
    proven = [at for at, each in enumerate(found) if each.proven]
    assert 0 < len(proven) < len(found)
    assert all(
        found[at].log_prob >= TABLE.log_prob(ROWS[at], mode(ROWS[at])) - 1e-6 for at in proven
    )
    for size in (1, 4, 50):
        beam = best_outputs(TABLE, SOURCES, Beam(size=size, max_length=30))
        assert all(
            found[at].log_prob >= beam[at].log_prob - 1e-6 for at in proven if not beam[at].capped
        )


def test_it_keeps_to_its_budget():
    table = Table(4, eos_weight=1e-6)
    [found] = best_outputs(table, sources(1)[1], Exact(start_beam=1, budget=50, max_length=20))
    assert not found.proven
    assert table.rows_run <= 20 + 1 + 50
