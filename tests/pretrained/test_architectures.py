"""Models that the fast step cannot run, or only up to some length, against `generate`."""

from functools import cache

import pytest
import torch
import transformers as hf
from support.oracle import Oracle
from support.pretrained import WORDS, open_model, save_architecture, small_config

from lengthlab import LengthlabError
from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.sample import Sample
from lengthlab.models.interface import along_targets
from lengthlab.models.pretrained import own_steps, pooled_steps, steps
from lengthlab.models.pretrained.own_steps import CachedSteps, PlainSteps
from lengthlab.models.pretrained.pooled_steps import PooledSteps
from lengthlab.models.pretrained.tunable import Tunable

SWITCH = 12
# The longest comes first, and starts past the switch. Two have one length.
SOURCES = [" ".join(WORDS[start:stop]) for start, stop in ((3, 18), (9, 11), (0, 8), (14, 22))]
TARGETS = [" ".join(WORDS[start:stop]) for start, stop in ((0, 3), (2, 16), (9, 19), (20, 21))]
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "original_max_position_embeddings": SWITCH,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0, 8.0, 16.0, 32.0],
}
DYNAMIC_ROPE = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}
# Each has its config's keys, and the way in which it runs on short texts and then on long ones.
ARCHITECTURES = {
    "mistral": ({"sliding_window": SWITCH}, PooledSteps, PooledSteps),
    "phi3": (
        {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": SWITCH},
        *(PooledSteps, CachedSteps),
    ),
    "llama": (
        {"rope_parameters": DYNAMIC_ROPE, "max_position_embeddings": SWITCH},
        *(PooledSteps, CachedSteps),
    ),
    "bigbird_pegasus": ({"block_size": 2, "num_random_blocks": 1}, PooledSteps, CachedSteps),
    "lfm2": ({"layer_types": ["conv", "full_attention"]}, CachedSteps, CachedSteps),
    "mamba": ({"state_size": 4}, CachedSteps, CachedSteps),
    "nllb-moe": (
        {"num_experts": 2, "encoder_sparse_step": 2, "decoder_sparse_step": 2},
        *(CachedSteps, CachedSteps),
    ),
    "rwkv": ({}, PlainSteps, PlainSteps),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(kind):
        config = small_config(kind, **ARCHITECTURES[kind][0])
        return save_architecture(tmp_path_factory.mktemp(kind), config)

    return save


def assert_steps_are_generates(model, folder):
    sources, targets = model.codec.encode_sources(SOURCES), model.codec.encode_targets(TARGETS)
    # Some networks remember the texts that they have read, so each source gets a new one.
    expected = [Oracle(folder).along(*pair) for pair in zip(SOURCES, targets, strict=True)]
    # Without the longest source, a batch starts before the switch and passes it on the way.
    for chosen in ([0, 1, 2, 3], [1, 2, 3]):
        batch = torch.tensor(chosen).numpy()
        along = along_targets(model.predictor, sources.take(batch), targets.take(batch))
        for place, (rows, _, log_probs) in enumerate(along):
            theirs = torch.stack([expected[chosen[row]][place] for row in rows])
            torch.testing.assert_close(log_probs, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_each_step_of_a_batch_is_that_of_generate_on_its_source_alone(saved, kind, device):
    model = open_model(saved(kind), device)
    assert_steps_are_generates(model, saved(kind))
    sources = [model.codec.encode_sources([text]) for text in (SOURCES[1], SOURCES[0])]
    ways = [type(model.predictor.start(source).steps) for source in sources]
    assert ways == list(ARCHITECTURES[kind][1:])


@pytest.mark.parametrize("kind", ["phi3", "llama", "lfm2", "mamba", "nllb-moe", "rwkv"])
def test_every_search_reports_the_log_probability_of_generate(saved, kind):
    model, oracle = open_model(saved(kind)), Oracle(saved(kind))
    texts = SOURCES[1:]
    for decoder in (
        Beam(size=3, max_length=7, word_reward=3.0),
        Sample(count=2, max_length=7),
        Exact(max_length=7, budget=50),
    ):
        outputs = dict(decoder.decode_all(DecodeTask(model, model.codec.encode_sources(texts))))
        assert len(outputs) == len(texts)
        for index, its_outputs in outputs.items():
            for output in its_outputs:
                expected = oracle.log_prob(texts[index], output)
                assert output.log_prob == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["llama", "lfm2", "nllb-moe"])
def test_rows_too_many_for_memory_hold_no_cache_and_give_the_same(saved, kind, monkeypatch):
    model = open_model(saved(kind))
    monkeypatch.setattr(steps, "cache_bytes", lambda network: 1)
    assert_steps_are_generates(model, saved(kind))
    prefixes = model.predictor.start(model.codec.encode_sources(SOURCES))
    prefixes.log_probs(slice(0, len(SOURCES)))
    assert prefixes.steps.groups == []


def test_a_fast_step_that_differs_gives_way_to_the_models_own_cache(tiny, monkeypatch):
    monkeypatch.setattr(pooled_steps, "where_accepted", lambda network, **arguments: {})
    model = open_model(tiny("gpt2"))
    assert model.predictor.way is CachedSteps
    assert_steps_are_generates(model, tiny("gpt2"))


def test_a_fast_step_that_differs_only_past_a_window_gives_way_there(saved, monkeypatch):
    logits = pooled_steps._Prompts.logits

    def wrong_when_long(reader, tokens, sources, cache):
        right = logits(reader, tokens, sources, cache)
        return right * 2 if cache.get_seq_length() > SWITCH else right

    monkeypatch.setattr(pooled_steps._Prompts, "logits", wrong_when_long)
    model = open_model(saved("mistral"))
    assert model.predictor.way is PooledSteps
    assert_steps_are_generates(model, saved("mistral"))


def test_a_model_that_no_way_runs_rightly_is_refused(saved, monkeypatch):
    monkeypatch.setattr(own_steps, "_in_order", lambda rows, logits: torch.cat(logits).flip(1))
    with pytest.raises(LengthlabError, match="Lfm2ForCausalLM: step by step, it gives neither"):
        open_model(saved("lfm2"))


def test_a_model_whose_tokens_see_later_ones_follows_generate_and_is_not_tuned(tmp_path):
    config = small_config("gemma3_text", head_dim=8, use_bidirectional_attention=True)
    model = open_model(save_architecture(tmp_path, config))
    assert_steps_are_generates(model, tmp_path)
    recipe = PretrainedRecipe(pretrained=str(tmp_path), max_steps=1)
    with pytest.raises(LengthlabError, match="later tokens, so it can be probed but not tuned"):
        Tunable(tmp_path, model.codec.framing, recipe)


def two_robertas(encoder_size, decoder_size):
    sides = (
        small_config("roberta", max_position_embeddings=size, pad_token_id=0)
        for size in (encoder_size, decoder_size)
    )
    ids = {"decoder_start_token_id": 3, "pad_token_id": 0, "eos_token_id": 1}
    return hf.EncoderDecoderConfig.from_encoder_decoder_configs(*sides, **ids)


def led(encoder_size, decoder_size):
    sizes = {"encoder": encoder_size, "decoder": decoder_size}
    keys = {f"max_{side}_position_embeddings": size for side, size in sizes.items()}
    return small_config("led", attention_window=4, **keys)


@pytest.mark.parametrize(
    ("make_config", "read", "written"),
    [
        (lambda: led(20, 10), 20, 9),
        (lambda: led(14, 30), 12, 29),  # It pads a source to whole windows.
        (lambda: two_robertas(21, 11), 20, 9),  # Each keeps a row for padding.
        (lambda: small_config("mpt", max_seq_len=20), 10, 10),
    ],
)
def test_a_table_of_positions_under_any_name_cuts_a_source_and_caps_an_output(
    tmp_path, make_config, read, written
):
    model = open_model(save_architecture(tmp_path, make_config()))
    texts = [" ".join(WORDS)]
    task = DecodeTask(model, model.codec.encode_sources(texts), texts=texts)
    [(_, [output])] = Beam(size=2, max_length=50, word_reward=50.0).decode_all(task)
    assert (task.notes["sources_cut"], len(task.sources[0])) == (1, read)
    assert (output.capped, len(output.tokens)) == (True, written)


def test_a_model_that_also_sees_images_runs_on_text_by_its_nested_config(tmp_path):
    text = small_config("mistral", max_position_embeddings=77)
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = hf.Mistral3Config(text_config=text, vision_config=vision | {"num_attention_heads": 2})
    save_architecture(tmp_path, text)
    network = hf.Mistral3ForConditionalGeneration(config).eval()
    network.save_pretrained(tmp_path)
    model = open_model(tmp_path)
    sources = model.codec.encode_sources(SOURCES[:1])
    expected = network(torch.tensor([sources[0]])).logits[:, -1].log_softmax(-1)
    torch.testing.assert_close(model.predictor.start(sources).log_probs(slice(0, 1)), expected)
    assert model.codec.framing.stated_length == 77
