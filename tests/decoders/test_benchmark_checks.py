"""The benchmark refuses to time a peer that does other work."""

from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from support.models import INPUTS, random_sequences, tiny_model
from support.project import REPOSITORY

from lengthlab import LengthlabError
from lengthlab.benchmarks import timing
from lengthlab.benchmarks.decoding_race import Load, decoding_race, endless_model, samples_agree
from lengthlab.benchmarks.marian import EndlessMarian
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.gpu_check.speed import TOY
from lengthlab.models.transformer.predictor import TransformerPredictor


@pytest.fixture
def table(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    return import_module("table")


@pytest.mark.parametrize(
    ("decoder", "other_search"),
    [
        (Beam(max_length=5, allow_empty=False), {"word_reward": 5.0, "block_ngrams": 1}),
        (Sample(count=40, max_length=5), {"top_k": 1}),
    ],
)
def test_only_a_quantised_peer_may_write_other_outputs(decoder, other_search):
    predictor = TransformerPredictor(tiny_model())

    def race(changes, is_quantised=False):
        def decode(sources, decoder, _):
            decoder = decoder.model_copy(update=changes)
            decoded = sorted(decoder.search(predictor, sources, seed=7))
            outputs = [output for _, outputs in decoded for output in outputs]
            return [output.tokens for output in outputs for _ in range(output.draws)]

        peer = SimpleNamespace(name="peer", is_quantised=is_quantised, decode=decode)
        sources, load = random_sequences(6, INPUTS, seed=1), Load(decoder, 6, (1, 2, 3))
        [row] = decoding_race(predictor, [peer], sources, load)
        return row.get("outputs_changed")

    expected = (0, 6) if isinstance(decoder, Beam) else (None, None)
    assert (race({}), race(other_search, is_quantised=True)) == expected
    with pytest.raises(LengthlabError, match="give different outputs"):
        race(other_search)


def test_a_peer_may_sort_each_stretch_of_its_samples():
    predictor, sources = TransformerPredictor(tiny_model()), random_sequences(4, INPUTS, seed=1)
    decoder = Sample(count=1000, max_length=3)
    decoded = sorted(decoder.search(predictor, sources), key=lambda sentence: sentence[0])
    drawn = [output for _, outputs in decoded for output in outputs for _ in range(output.draws)]
    best_first = [
        output
        for start in range(0, len(drawn), 10)
        for output in sorted(drawn[start : start + 10], key=lambda output: -output.log_prob)
    ]
    ours, theirs = ([output.tokens for output in side] for side in (drawn, best_first))
    assert samples_agree(predictor, sources, decoder, ours, theirs)


def test_a_ratio_is_of_medians_and_its_range_is_over_the_rounds():
    row = timing.compared({timing.OURS: [1, 2, 4], "peer": [3, 5, 4]}, "peer", units=8)
    assert list(row.values()) == ["peer", 4, 2, 2, 1, 3]


def test_a_peer_with_other_weights_must_write_as_many_tokens():
    model = endless_model(TOY.recipe, INPUTS, INPUTS - 2, "cpu")
    peer = EndlessMarian(model)
    predictor, sources = TransformerPredictor(model), random_sequences(6, INPUTS, seed=1)

    def race(load):
        return list(decoding_race(predictor, [peer], sources, load, same_weights=False))

    assert all(map(race, TOY.loads.values()))
    peer.network.final_logits_bias[0, model.end_token] = 100
    with pytest.raises(LengthlabError, match="give different outputs"):
        race(TOY.loads["beam-4"])


def test_a_setting_that_runs_out_of_memory_is_not_the_fastest():
    def raises(error):
        def work():
            raise error

        return work

    too_large = raises(torch.OutOfMemoryError("CUDA out of memory"))
    assert timing.fastest({"large": too_large, "small": lambda: None}) == "small"
    with pytest.raises(RuntimeError, match="illegal"):
        timing.fastest({"broken": raises(RuntimeError("illegal access")), "small": lambda: None})


def test_a_card_replaces_only_its_own_rows_and_only_if_its_check_passed(table, tmp_path):
    path = tmp_path / "benchmarks.csv"
    table.store_rows([{"model": "small", "device": "cpu", "ours": 1.5, "outputs_changed": 3}], path)

    def store(rate, rehearsal=False, passed=True):
        record = {"card": "card", "speed": [{"ours": rate, "target": 4}]}
        table.store_record(record | {"rehearsal": rehearsal, "passed": passed}, path)

    store(2.0)
    store(4.0)
    store(5.0, rehearsal=True)
    with pytest.raises(SystemExit, match="no rows are stored"):
        store(6.0, passed=False)
    expected = "model,device,ours,outputs_changed\nsmall,cpu,1.50,3\npaper,card,4.00,\n"
    assert path.read_text() == expected
