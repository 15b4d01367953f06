"""What a generation config bans or forces, against `generate`."""

import math
import shutil

import pytest
import torch
from support.decoding import best_outputs
from support.oracle import Oracle
from support.pretrained import edit_config, open_model, save_architecture, small_config

from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.sample import Sample
from lengthlab.models.interface import along_targets
from lengthlab.models.pretrained.tunable import Tunable

END, START, A, B, C, D = 1, 3, 4, 5, 6, 7
SOURCES = ["a", "d c b a", "c d"]
RULES = [
    {"bad_words_ids": [[D], [END]]},
    # These begin in an output, in a prompt, after the start token, and in what looks like padding.
    {"bad_words_ids": [[B, C, D], [B, A, C], [START, D], [0, A, D]]},
    {"suppress_tokens": [D, END, 999]},
    {"begin_suppress_tokens": [D, END]},
    {"sequence_bias": [[[B, D], -math.inf]]},
]


@pytest.fixture(scope="module", params=["bart", "llama"])
def plain(request, tmp_path_factory):
    return save_architecture(tmp_path_factory.mktemp("plain"), small_config(request.param))


def with_rules(plain, folder, name="generation_config.json", **rules):
    shutil.copytree(plain, folder, dirs_exist_ok=True)
    if name == "config.json":
        (folder / "generation_config.json").unlink()
    edit_config(folder, name, **rules)
    return folder


def greedy(folder, length=6):
    model = open_model(folder)
    sources = model.codec.encode_sources(SOURCES)
    return model, best_outputs(model.predictor, sources, Beam(size=1, max_length=length))


@pytest.mark.parametrize("name", ["generation_config.json", "config.json"])
@pytest.mark.parametrize("rules", RULES)
def test_each_step_has_the_bans_of_generate(plain, tmp_path, name, rules, device):
    model = open_model(with_rules(plain, tmp_path, name, **rules), device)
    oracle, target = Oracle(tmp_path), [B, C, A]
    sources, targets = model.codec.encode_sources(SOURCES), Sequences.of([target] * len(SOURCES))
    ours = torch.stack([step[2] for step in along_targets(model.predictor, sources, targets)], 1)
    expected = torch.stack([oracle.along(source, target) for source in SOURCES])
    assert expected.isinf().any()
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "decoder", [Beam(size=4, max_length=5), Sample(count=9, max_length=5), Exact(max_length=5)]
)
def test_no_search_writes_a_banned_token(plain, tmp_path, decoder):
    rules = {"bad_words_ids": [[token] for token in range(C, 30)], "begin_suppress_tokens": [END]}
    model = open_model(with_rules(plain, tmp_path, **rules))
    decoded = dict(decoder.decode_all(DecodeTask(model, model.codec.encode_sources(SOURCES))))
    outputs = [output for its_outputs in decoded.values() for output in its_outputs]
    assert len(outputs) >= len(SOURCES)
    assert all(output.tokens and max(output.tokens) < C for output in outputs)


@pytest.mark.parametrize("forced", [START, D])
def test_a_forced_first_token_gives_the_text_of_generate(plain, tmp_path, forced):
    rules = {"forced_bos_token_id": forced, "begin_suppress_tokens": list(range(A, 25))}
    if forced == D:
        rules["begin_suppress_tokens"].remove(D)
    oracle = Oracle(with_rules(plain, tmp_path, **rules))
    is_in_lead = oracle.is_seq2seq and forced == START
    model, outputs = greedy(tmp_path)
    for source, output in zip(SOURCES, outputs, strict=True):
        ids = oracle.read(source)
        [written] = oracle.network.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=6 + is_in_lead
        )
        expected = written if oracle.is_seq2seq else written[ids.size(1) :]
        assert model.text(output.tokens) == oracle.text(expected)


def test_forced_decoder_ids_are_written_and_cost_nothing(tmp_path):
    save_architecture(tmp_path, small_config("bart"))
    forced = [[1, START], [2, D], [3, None], [4, C]]
    edit_config(
        tmp_path, "generation_config.json", forced_decoder_ids=forced, suppress_tokens=[END]
    )
    model, outputs = greedy(tmp_path)
    assert model.codec.framing.forced_tokens == [START, START]
    assert {(output.tokens[0], output.tokens[2]) for output in outputs} == {(D, C)}
    scores = model.score("a", "b c")
    assert list(scores["token"][:3]) == ["d", "b", "c"]
    assert list(scores["log_prob"][:3] == 0) == [True, False, True]


def test_a_forced_end_does_not_hide_the_cap(plain, tmp_path):
    _, expected = greedy(plain, 3)
    _, outputs = greedy(with_rules(plain, tmp_path, forced_eos_token_id=END, max_length=3), 3)
    assert outputs == expected
    assert any(output.capped for output in outputs)


def test_a_tuned_model_keeps_its_bans(plain, tmp_path):
    folder = with_rules(plain, tmp_path / "model", bad_words_ids=[[D]], repetition_penalty=2.0)
    recipe = PretrainedRecipe(pretrained=str(folder), max_steps=1)
    Tunable(folder, open_model(folder).codec.framing, recipe).save(tmp_path / "tuned")
    generation = open_model(tmp_path / "tuned").codec.framing.generation
    assert (generation.bad_words_ids, generation.repetition_penalty) == ([[D]], None)
