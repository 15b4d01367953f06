"""Our decoders on pretrained models."""

import json
import math
import shutil
from itertools import product

import numpy as np
import pytest
import torch
from support.decoding import best_outputs
from support.oracle import Oracle
from support.pretrained import FAMILIES, SOURCES, open_model, save_tiny

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders import exact
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.mbr import Mbr
from lengthlab.decoders.outputs import first_outputs
from lengthlab.decoders.sample import Sample
from lengthlab.decoders.search import row_budget
from lengthlab.models.pretrained import steps
from lengthlab.models.pretrained.inputs import at_places, forced_inputs


def run(decoder, model, texts):
    task = DecodeTask(model, model.codec.encode_sources(texts), texts=texts, language="de")
    outputs = dict(decoder.decode_all(task))
    assert len(outputs) == len(texts) and all(outputs.values())
    return outputs, task.notes


@torch.no_grad()
def brute_force(network, source, words, end, longest):
    """{output: log-probability}, by a plain pass over each output."""
    log_probs = {}
    for length in range(longest + 1):
        labels = torch.tensor([[*tokens, end] for tokens in product(words, repeat=length)])
        sources = torch.tensor([source] * len(labels))
        table = network(sources, labels=labels).logits.double().log_softmax(-1)
        totals = table.gather(2, labels[..., None]).sum((1, 2))
        log_probs |= zip(map(tuple, labels[:, :-1].tolist()), totals.tolist(), strict=True)
    return log_probs


@pytest.mark.parametrize("most_listed", [exact._MOST_LISTED, 1])
def test_exact_search_equals_brute_force(tiny, monkeypatch, most_listed):
    monkeypatch.setattr(exact, "_MOST_LISTED", most_listed)
    model, words = open_model(tiny("marian")), [5, 6, 7, 8]
    network, end = model.predictor.network, model.end_token
    # Four words and the end are all that it can write, and it is sure of itself.
    network.final_logits_bias.fill_(-math.inf)
    network.final_logits_bias[0, [*words, end]] = 0
    generator = torch.Generator().manual_seed(1)
    network.lm_head.weight = torch.nn.Parameter(
        3 * torch.randn(network.lm_head.weight.shape, generator=generator)
    )
    rows = [[*np.random.default_rng(n).integers(2, 90, 1 + n % 4), end] for n in range(24)]
    sources = Sequences.of(rows)
    modes = best_outputs(model.predictor, sources, Exact(start_beam=1, max_length=6))
    greedy = best_outputs(model.predictor, sources, Beam(size=1, max_length=6))
    for source, best in zip(sources, modes, strict=True):
        outputs = brute_force(network, source, words, end, 5)
        assert best.tokens == max(outputs, key=outputs.get)
        assert best.log_prob == pytest.approx(outputs[best.tokens], abs=1e-3)
    assert [mode.tokens for mode in modes] != [output.tokens for output in greedy]
    assert len({mode.tokens for mode in modes}) > 2


@pytest.mark.filterwarnings("ignore:Unfeasible length constraints")
@pytest.mark.parametrize("family", ["bart", "gpt2"])
def test_a_generation_configs_penalties_change_nothing(tiny, tmp_path, family):
    folder = shutil.copytree(tiny(family), tmp_path / "model")
    settings = json.loads((folder / "generation_config.json").read_text())
    settings |= {"min_length": 50, "no_repeat_ngram_size": 1, "repetition_penalty": 5.0}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    assert Oracle(folder).greedy(SOURCES[0], 12) != Oracle(tiny(family)).greedy(SOURCES[0], 12)
    plain, penalised = open_model(tiny(family)), open_model(folder)
    for decoder in (
        Beam(size=1, max_length=12),
        Sample(count=3, max_length=12),
        Exact(max_length=12, budget=200),
    ):
        assert run(decoder, penalised, SOURCES) == run(decoder, plain, SOURCES)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_decoder_reports_the_log_probability_of_a_plain_pass(
    tiny, family, device, monkeypatch
):
    model = open_model(tiny(family), device)
    framing, sources = model.codec.framing, model.codec.encode_sources(SOURCES)
    # So small a cache makes each step run in several blocks.
    monkeypatch.setattr(steps, "cache_bytes", lambda network: 200_000)
    for decoder in (
        Beam(size=5, max_length=8, block_ngrams=2, word_reward=1.0),
        Sample(count=4, max_length=8),
        Mbr(count=4, max_length=8),
    ):
        checked = 0
        for index, outputs in run(decoder, model, SOURCES)[0].items():
            for tokens, log_prob, capped, *_ in outputs:
                if family == "m2m100" and framing.tokeniser.pad_token_id in tokens:
                    continue  # Transformers' own two passes number positions differently there.
                pair = Sequences.of([sources[index]]), Sequences.of([tokens])
                arguments, places = forced_inputs(framing, *pair, device)
                with torch.no_grad():
                    logits = model.predictor.network(**arguments).logits
                table = at_places(logits, places)[0].log_softmax(-1).cpu()
                expected = table[range(len(tokens)), list(tokens)].sum()
                expected += 0 if capped else table[-1, framing.end_tokens].logsumexp(0)
                assert log_prob == pytest.approx(float(expected), abs=1e-3)
                checked += 1
        assert checked


def test_batches_stay_small_at_a_vocabulary_of_250_000(tmp_path):
    predictor = open_model(save_tiny("gpt2", tmp_path, vocab_size=250_000)).predictor
    assert 4 * row_budget(predictor, Sequences.of([[1]]), 10) * 250_000 < 600e6


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_splitting_decodes_each_sentence_as_if_alone(tiny, family):
    model, beam = open_model(tiny(family)), Beam(size=2, max_length=6, allow_empty=False)
    sentences = ["Der Hund von Dr. Maier bellt.", "Kommt er am 3. Mai?", "Nein!"]
    alone = first_outputs(run(beam, model, sentences)[0].items())
    outputs, notes = run(beam.model_copy(update={"split": True}), model, [" ".join(sentences), ""])
    assert notes["sentences_after_split"] == 3 + 1
    [joined] = outputs[0]
    assert model.text(joined.tokens).split() == [
        word for part in alone for word in model.text(part.tokens).split()
    ]
    assert joined.log_prob == pytest.approx(sum(part.log_prob for part in alone), abs=1e-3)


def test_a_stop_string_ends_an_output_and_is_no_part_of_it(tiny):
    beam = Beam(size=1, max_length=25)
    free = open_model(tiny("gpt2"))
    tokens = run(beam, free, SOURCES[:1])[0][0][0].tokens
    written = free.codec.framing.tokeniser.decode(list(tokens))
    ends = [len(free.codec.framing.tokeniser.decode(list(tokens[:n]))) for n in range(26)]
    # It spans two tokens, so that no single one is the stop.
    stop = next(
        text for end in ends[3:-1] if (text := written[end - 1 : end + 1]).isascii() and text[1:]
    )
    stopping = open_model(tiny("gpt2"), stop=stop)
    [output] = run(beam, stopping, SOURCES[:1])[0][0]
    assert not output.capped
    assert stopping.text(output.tokens).split() == free.text(tokens).partition(stop)[0].split()


def test_sources_past_the_learned_positions_are_cut_and_counted(tmp_path, caplog):
    model = open_model(save_tiny("gpt2", tmp_path, n_positions=40), prompt="a {source} b:")
    texts = ["x", "x y " * 40]
    outputs, notes = run(Beam(size=2, max_length=100, word_reward=20.0), model, texts)
    assert notes["sources_cut"] == 1
    assert "1 of 2 sources were cut to fit the model's 40 positions" in caplog.text
    sources = model.codec.encode_sources(texts)
    assert model.codec.framing.tokeniser.decode(sources[1]).endswith(" b:")
    for index, source in enumerate(sources):
        assert outputs[index][0].capped
        assert len(source) + len(outputs[index][0].tokens) == 40
