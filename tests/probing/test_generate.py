"""The decoder `generate`, against Transformers' own call on each source alone."""

import shutil

import pytest
import torch
import transformers as hf
from support.pretrained import FAMILIES, SOURCES, open_model, save_tiny
from support.probing import probe_config, probed

from lengthlab import LengthlabError, analyze
from lengthlab.config.generation import OTHER_GENERATION_KEYS
from lengthlab.corpus.generated import generated_pairs
from lengthlab.decoders.generate import Generate
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.outputs import first_outputs
from lengthlab.pipeline.plan import Plan


def ship(folder, **settings):
    config = hf.GenerationConfig.from_pretrained(folder)
    config.update(**settings)
    config.save_pretrained(folder)
    return folder


def ours(model, has_written_cap=True, seed=0, **settings):
    sources = model.codec.encode_sources(SOURCES)
    task = DecodeTask(model, sources, seed, texts=SOURCES, has_written_cap=has_written_cap)
    return first_outputs(Generate(**settings).decode_all(task))


def theirs(folder, model, sources=SOURCES, **settings):
    is_decoder_only = model.codec.framing.is_decoder_only
    auto_class = hf.AutoModelForCausalLM if is_decoder_only else hf.AutoModelForSeq2SeqLM
    network, texts = auto_class.from_pretrained(folder), []
    if model.codec.framing.is_multilingual:
        settings["forced_bos_token_id"] = model.codec.framing.tokeniser.get_lang_id("en")
    for source in model.codec.encode_sources(sources):
        ids = torch.tensor([source])
        [output] = network.generate(ids, attention_mask=torch.ones_like(ids), **settings).tolist()
        written = (
            output[len(source) :]
            if is_decoder_only
            else output[len(model.codec.framing.forced_tokens) :]
        )
        texts.append(model.text(written))
    return texts


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_gives_what_generate_gives_for_each_source_alone(family, tmp_path):
    folder = ship(save_tiny(family, tmp_path), repetition_penalty=1.5)
    model, seen = open_model(folder), set()
    forced = len(model.codec.framing.forced_tokens[1:])
    for settings in (
        {},
        {"repetition_penalty": 1.0, "no_repeat_ngram_size": 3},
        {"no_repeat_ngram_size": 1, "min_length": 9},
        {"num_beams": 3, "length_penalty": 2.0},
    ):
        texts = [model.text(output.tokens) for output in ours(model, max_length=12, **settings)]
        assert texts == theirs(folder, model, max_new_tokens=12 + forced, **settings)
        seen.add(tuple(texts))
    assert len(seen) > 2


@pytest.mark.filterwarnings("ignore:Unfeasible length")
@pytest.mark.parametrize("family", ["bart", "gpt2"])
@pytest.mark.parametrize("cap", [{"max_new_tokens": 5}, {"max_length": 70}])
def test_a_shipped_cap_holds_unless_the_user_wrote_one(family, cap, tmp_path):
    folder = ship(save_tiny(family, tmp_path), min_new_tokens=80, **cap)
    model = open_model(folder)
    outputs = ours(model, has_written_cap=False)
    assert [model.text(output.tokens) for output in outputs] == theirs(folder, model)
    # BART forces an end token into the last place, and that is no ending.
    assert all(output.capped for output in outputs)
    assert {len(output.tokens) for output in ours(model, max_length=75)} <= {74, 75}


def test_a_stop_string_ends_an_output(tmp_path):
    folder = save_tiny("gpt2", tmp_path)
    endless = open_model(folder)
    texts = [endless.text(output.tokens) for output in ours(endless, max_length=30)]
    stop = max("aeioukt", key=lambda letter: sum(letter in text for text in texts))
    model = open_model(folder, stop=stop)
    for text, output in zip(texts, ours(model, max_length=30), strict=True):
        assert model.text(output.tokens) == text.partition(stop)[0].strip()
        assert stop not in text or not output.capped


def test_samples_follow_the_seed_on_any_device(tmp_path, device):
    model = open_model(save_tiny("gpt2", tmp_path), device)
    first, again, other = (
        [output.tokens for output in ours(model, seed=seed, do_sample=True, max_length=8)]
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_it_takes_every_key_of_generation_config_that_shapes_the_text():
    keys = {key for key in vars(hf.GenerationConfig()) if not key.startswith(("_", "output_"))}
    keys -= {"transformers_version", "return_dict_in_generate"}
    taken = {
        *Generate.model_fields,
        *OTHER_GENERATION_KEYS,
        "max_new_tokens",
        "num_return_sequences",
    }
    assert keys <= taken
    decoder = Generate(max_new_tokens="9", num_return_sequences=2, top_p="9e-1", use_cache=False)
    assert (decoder.max_length, decoder.count) == (9, 2)
    assert decoder.generator_settings == {"top_p": 0.9, "use_cache": False}


@pytest.mark.parametrize(
    ("remedies", "message"),
    [
        ({"a": {"repetiton_penalty": 2}}, "did you mean 'repetition_penalty'"),
        ({"a": {"frequency_penalty": 1}}, "frequency_penalty is for a served model"),
        ({"shipped": {"top_k": 1}}, "'shipped' names the model's own settings"),
    ],
)
def test_a_wrong_setting_is_refused_when_the_run_is_planned(remedies, message):
    remedies = {name: {"kind": "generate", **settings} for name, settings in remedies.items()}
    with pytest.raises(LengthlabError, match=message):
        _ = Plan(probe_config({"pretrained": "lab/model"}, SOURCES, remedies=remedies)).decodes


def test_a_setting_that_generate_would_ignore_is_refused(tmp_path):
    with pytest.raises(LengthlabError, match="temperature has no effect without do_sample"):
        ours(open_model(save_tiny("gpt2", tmp_path)), temperature=0.5)


@pytest.mark.parametrize(
    ("prompt", "written", "is_special"),
    [
        ("{source}", "<think>a b c</think>x d<|end|>", False),
        ("{source}", "[THINK]a b c[/THINK]x d", True),
        ("{source}<think>\\n", "a b c</think>x d", True),
    ],
)
def test_reasoning_is_not_the_answer_however_the_tokeniser_holds_its_marks(
    prompt, written, is_special, tmp_path
):
    folder = save_tiny("llama", tmp_path, vocab_size=400)
    tokeniser = hf.AutoTokenizer.from_pretrained(folder)
    tokeniser.add_tokens(["<think>", "</think>", "[THINK]", "[/THINK]"], special_tokens=is_special)
    tokeniser.save_pretrained(folder)
    codec, ids = open_model(folder, prompt=prompt, chat=False).codec, tokeniser.encode(written)
    assert (codec.reasoning(ids), codec.text(ids), codec.words(ids)) == ("a b c", "x d", ["x", "d"])
    assert codec.text(ids[:3]) == ""  # It was cut off as it reasoned.
    assert (codec.text(codec.joined([ids, ids])), codec.rewritten("x d")) == ("x d x d", "x d")


def test_plain_generate_with_the_advised_file_writes_what_the_advice_measured(tmp_path):
    folder = save_tiny("t5", tmp_path / "model")  # With random weights, it loops.
    sources = [source for source, _ in generated_pairs(24, 1)]
    recipe = {"pretrained": str(folder), "max_length": 30}
    run = probed(probe_config(recipe, sources, beams=1, advise=True))
    [held_out] = run.advice["held_out"]
    assert "repeats" in held_out["faults_before"] and "repeats" not in held_out["faults_after"]

    shutil.copy(run.advice_folder / "generation_config.json", folder)
    texts = theirs(folder, open_model(folder, languages=("en", "en")), sources[1::2])
    measured = analyze(texts, sources[1::2], lang="en")
    after = {name: numbers["after"]["value"] for name, numbers in held_out["metrics"].items()}
    assert measured["length_ratio"] == pytest.approx(after["length_ratio"], abs=1e-4)
    assert measured["looping"] == after["looping"] == 0


def test_a_model_whose_positions_change_with_the_length_is_not_padded(tmp_path):
    factors = {"short_factor": [1.0] * 2, "long_factor": [9.0] * 2}
    rope = {
        "rope_type": "longrope",
        "original_max_position_embeddings": 40,
        "factor": 4.0,
        **factors,
    }
    folder = save_tiny("llama", tmp_path, rope_parameters=rope | {"rope_theta": 1e4})
    model = open_model(folder, chat=False)
    lengths = model.codec.encode_sources(SOURCES).lengths
    assert lengths.min() + 12 < 40 < lengths.max()
    texts = [model.text(output.tokens) for output in ours(model, max_length=12)]
    assert texts == theirs(folder, model, max_new_tokens=12)


def test_the_advised_cap_never_passes_the_models_positions(tmp_path):
    folder = save_tiny("gpt2", tmp_path / "model", n_positions=96)
    sources = [source[:30] for source, _ in generated_pairs(20, 1)]
    run = probed(probe_config({"pretrained": str(folder)}, sources, beams=1, advise=True))
    assert run.advice["generate"]["max_length"] == 96
    shutil.copy(run.advice_folder / "generation_config.json", folder)
    assert all(theirs(folder, open_model(folder), sources[:2], min_length=96))


def test_an_end_of_turn_that_the_generation_config_lacks_is_the_cause_and_is_advised(tmp_path):
    folder = save_tiny("llama", tmp_path / "model")
    network = hf.AutoModelForCausalLM.from_pretrained(folder)
    network.lm_head.weight.data[2] *= 4  # <|end|>
    network.save_pretrained(folder)
    sources = [source for source, _ in generated_pairs(20, 1)]
    recipe = {"pretrained": str(folder), "max_length": 40}
    run = probed(probe_config(recipe, sources, beams=1, advise=True))
    assert "the search, which ignores an end token" in run.findings[0].headline
    assert run.advice["generate"]["eos_token_id"] == [0, 2]
    capped = run.advice["held_out"][0]["metrics"]["capped"]
    assert capped["before"]["value"] > 0.5 > capped["after"]["value"]
