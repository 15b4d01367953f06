import pytest
import torch
from support.decoding import best_outputs
from support.tables import EOS, Table, sources

from lengthlab import LengthlabError, Model, decoder
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.candidates import CandidateFinder
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.search import Extensions, Frontier

ROWS, SOURCES = sources(25)
SCORERS = [
    ({}, lambda log_prob, n: log_prob),
    ({"length_penalty": 0.6}, lambda log_prob, n: log_prob / n**0.6),
    ({"length_penalty": 2}, lambda log_prob, n: log_prob / n**2),
    ({"length_penalty": 1, "penalty_form": "gnmt"}, lambda log_prob, n: log_prob / ((5 + n) / 6)),
    ({"word_reward": 0.9}, lambda log_prob, n: log_prob + 0.9 * n),
    ({"word_reward": -0.5}, lambda log_prob, n: log_prob - 0.5 * n),
]


def searched(table, **settings):
    return [output.tokens for output in best_outputs(table, SOURCES, Beam(**settings))]


@pytest.mark.parametrize(("settings", "scorer"), SCORERS)
def test_a_wide_beam_equals_brute_force(settings, scorer):
    table = Table()
    expected = []
    for source in ROWS:
        outputs = table.all_outputs(source, 4)
        expected.append(max(outputs, key=lambda y: scorer(outputs[y], min(len(y) + 1, 4))))
    assert searched(table, size=130, max_length=4, **settings) == expected


@pytest.mark.parametrize(("settings", "scorer"), SCORERS)
def test_a_wide_fairseq_beam_equals_brute_force(settings, scorer):
    table = Table()

    def best(source):
        outputs = [y for y in table.all_outputs(source, 3) if y]
        return max(outputs, key=lambda y: scorer(table.log_prob(source, y), len(y) + 1))

    wide = {"size": 60, "max_length": 3, "stop_rule": "set-aside", "allow_empty": False}
    assert searched(table, **wide, **settings) == list(map(best, ROWS))


def extensions(table, source, alive):
    return [
        ((*tokens, token), total + float(step))
        for tokens, total in alive
        for token, step in enumerate(table.next(source, tokens))
    ]


def plain_competing_beam(table, source, k, limit, scorer):
    beam = [((), 0.0)]
    for _ in range(limit):
        done = [(tokens, total) for tokens, total in beam if tokens[-1:] == (EOS,)]
        pool = done + extensions(table, source, [entry for entry in beam if entry not in done])
        beam = sorted(pool, key=lambda entry: -scorer(entry[1], len(entry[0])))[:k]
    return tuple(token for token in beam[0][0] if token != EOS)


def plain_fairseq_beam(table, source, k, limit):
    alive, done = [((), 0.0)], []
    for length in range(limit + 1):
        pool = [entry for entry in extensions(table, source, alive) if entry[0] != (EOS,)]
        pool = [(tokens, total) for tokens, total in pool if length < limit or tokens[-1] == EOS]
        pool = sorted(pool, key=lambda entry: -entry[1])[: 2 * k]
        done += [(tokens, total) for tokens, total in pool[:k] if tokens[-1] == EOS][
            : k - len(done)
        ]
        if len(done) == k:
            break
        alive = [(tokens, total) for tokens, total in pool if tokens[-1] != EOS][:k]
    return max(done, key=lambda entry: entry[1] / len(entry[0]) ** 0.6)[0][:-1]


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize(("settings", "scorer"), SCORERS)
def test_a_narrow_beam_equals_a_plain_one_with_no_pruning(size, settings, scorer):
    table = Table(6, eos_weight=0.2)
    expected = [plain_competing_beam(table, source, size, 8, scorer) for source in ROWS]
    assert searched(table, size=size, max_length=8, **settings) == expected


@pytest.mark.parametrize("eos_weight", [0.2, 1, 3])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_narrow_fairseq_beam_equals_a_plain_one(size, eos_weight):
    table = Table(6, eos_weight)
    settings = {"stop_rule": "set-aside", "length_penalty": 0.6, "allow_empty": False}
    expected = [plain_fairseq_beam(table, source, size, 6) for source in ROWS]
    assert searched(table, size=size, max_length=6, **settings) == expected


@pytest.mark.parametrize("n", [1, 2, 3])
def test_blocking_finds_the_best_output_with_no_repeated_ngram(n):
    table = Table(3, eos_weight=0.01)

    def best(source):
        outputs = table.all_outputs(source, 6)
        allowed = [
            y
            for y in outputs
            if len({y[i : i + n] for i in range(len(y) - n + 1)}) >= len(y) - n + 1
        ]
        return max(allowed, key=outputs.get)

    blocked = searched(table, size=130, max_length=6, block_ngrams=n)
    assert blocked == list(map(best, ROWS))
    assert blocked != searched(table, size=130, max_length=6)


@pytest.mark.parametrize(("outputs", "k"), [(2554, 1), (2554, 20), (301, 4), (7, 7)])
def test_candidates_are_the_head_of_a_full_sort(outputs, k):
    table, (rows, batch) = Table(outputs), sources(30)
    frontier = Frontier(table, batch)
    finder = CandidateFinder(frontier)
    # Sentences hold from none to k hypotheses, and the last has none.
    parents = torch.arange(29).repeat_interleave(torch.arange(1, 30) % (k + 1))
    tokens = torch.arange(len(parents)) % outputs
    so_far = -torch.rand(len(parents), generator=torch.Generator().manual_seed(0)).double()
    frontier.extend(Extensions(parents, tokens, so_far))
    candidates = finder.best(2 * k)
    for sentence, source in enumerate(rows):
        everything = [
            (float(so_far[row]) + step, row, token)
            for row in (parents == sentence).nonzero()[:, 0].tolist()
            for token, step in enumerate(table.next(source, (int(tokens[row]),)).tolist())
        ]
        columns = (candidates.log_probs, candidates.parents, candidates.tokens)
        listed = zip(*(column[sentence].tolist() for column in columns), strict=True)
        possible = [entry for entry in listed if entry[0] > -torch.inf]
        assert possible == sorted(everything, reverse=True)[: 2 * k]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"split": True}, "only as a study's remedy"), ({"tune_reward": [0, 1]}, "no dev set")],
)
def test_a_function_decoder_is_refused_a_beam_that_needs_text_or_dev(settings, cause):
    def mine(decode):
        return decode("beam", **settings)[0]

    task = DecodeTask(Model(None, Table()), SOURCES)
    with pytest.raises(LengthlabError, match=cause):
        list(decoder.from_function(mine)(kind="mine").run(task))


def test_a_prefix_that_nothing_can_follow_drops_out_of_the_beam():
    class DeadEnd(Table):
        def _next(self, source, prefix):
            return super()._next(source, prefix) - (torch.inf if prefix == (0,) else 0)

    class WithLogits(DeadEnd):
        def start(self, batch):
            rows = super().start(batch)
            rows.logits = lambda block: rows.log_probs(block) + 3
            return rows

    tables = [DeadEnd().all_outputs(source, 4) for source in ROWS]
    expected = [max(outputs, key=outputs.get) for outputs in tables]
    assert searched(WithLogits(), size=130, max_length=4) == expected
