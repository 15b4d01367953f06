"""The benchmark refuses to time a peer that does other work."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from support.models import INPUTS, random_sequences, tiny_model
from support.project import REPOSITORY

from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.models.transformer.predictor import TransformerPredictor


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    return import_module


@pytest.mark.parametrize(
    ("decoder", "other_search"),
    [
        (Beam(max_length=5, allow_empty=False), {"word_reward": 5.0, "block_ngrams": 1}),
        (Sample(count=40, max_length=5), {"top_k": 1}),
    ],
)
def test_only_a_quantised_peer_may_write_other_outputs(benchmark_module, decoder, other_search):
    races, predictor = benchmark_module("decoding_race"), TransformerPredictor(tiny_model())

    def race(changes, is_quantised=False):
        def decode(sources, decoder, _):
            decoder = decoder.model_copy(update=changes)
            decoded = sorted(decoder.search(predictor, sources, seed=7))
            outputs = [output for _, outputs in decoded for output in outputs]
            return [output.tokens for output in outputs for _ in range(output.draws)]

        peer = SimpleNamespace(name="peer", is_quantised=is_quantised, decode=decode)
        sources, load = random_sequences(6, INPUTS, seed=1), races.Load(decoder, 6, (1, 2, 3))
        [row] = races.decoding_race(predictor, [peer], sources, load)
        return row.get("outputs_changed")

    expected = (0, 6) if isinstance(decoder, Beam) else (None, None)
    assert (race({}), race(other_search, is_quantised=True)) == expected
    with pytest.raises(SystemExit, match="give different outputs"):
        race(other_search)


def test_a_ratio_is_of_medians_and_its_range_is_over_the_rounds(benchmark_module):
    timing = benchmark_module("timing")
    row = timing.compared({timing.OURS: [1, 2, 4], "peer": [3, 5, 4]}, "peer", units=8)
    assert list(row.values()) == ["peer", 4, 2, 2, 1, 3]


def test_a_peer_with_other_weights_must_write_as_many_tokens(benchmark_module):
    races, speed = benchmark_module("decoding_race"), benchmark_module("gpu_speed")
    model = races.endless_model(speed.TOY_RECIPE, INPUTS, INPUTS - 2, "cpu")
    peer = speed.EndlessMarian(model)
    predictor, sources = TransformerPredictor(model), random_sequences(6, INPUTS, seed=1)

    def race(load):
        return list(races.decoding_race(predictor, [peer], sources, load, same_weights=False))

    assert all(map(race, speed.TOY_LOADS.values()))
    peer.network.final_logits_bias[0, model.end_token] = 100
    with pytest.raises(SystemExit, match="give different outputs"):
        race(speed.TOY_LOADS["beam-4"])


def test_a_run_replaces_only_the_rows_of_its_own_device(benchmark_module, tmp_path):
    timing, path = benchmark_module("timing"), tmp_path / "benchmarks.csv"
    timing.store_rows([{"device": "cpu", "ours": 1.5, "outputs_changed": 3}], path)
    for rate in (2.0, 4.0):
        timing.store_rows([{"device": "card", "ours": rate}], path)
    assert path.read_text() == "device,ours,outputs_changed\ncpu,1.50,3\ncard,4.00,\n"
