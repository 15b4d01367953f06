"""Prompts, chat templates, language tags and end tokens."""

import shutil

import pytest
from support.decoding import best_outputs
from support.oracle import Oracle
from support.pretrained import open_model, save_tiny

from lengthlab import LengthlabError
from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam


def read(model, source):
    return model.codec.framing.tokeniser.decode(model.codec.encode_sources([source])[0])


def spelled(model, ids):
    return list(map(model.codec.token, ids))


def test_a_chat_model_reads_its_template_and_ends_with_its_turn(tiny):
    model = open_model(tiny("llama"), prompt="say {source}")
    assert read(model, "hi") == "<|start|>user\nsay hi<|end|>\n<|start|>assistant\n"
    assert spelled(model, model.codec.framing.end_tokens) == ["<|end|>", "<|endoftext|>"]
    plain = open_model(tiny("llama"), prompt="say {source}", chat=False)
    assert (read(plain, "hi"), plain.codec.token(plain.end_token)) == ("say hi", "<|endoftext|>")
    with pytest.raises(LengthlabError, match="has no chat template"):
        open_model(tiny("gpt2"), chat=True)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{{ raise_exception('Only documents\nare known') }}", "Only documents are known"),
        ("{% for turn in messages %}", "Unexpected end of template"),
        ("{{ messages[0].content + 1 }}", "can only concatenate"),
    ],
)
def test_a_chat_template_that_fails_gives_its_reason(tiny, tmp_path, template, reason):
    folder = shutil.copytree(tiny("llama"), tmp_path / "model")
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(LengthlabError, match=f"the chat template of .* fails: {reason}"):
        open_model(folder)
    assert read(open_model(folder, chat=False), "hi") == "hi"


def test_fsmt_has_no_tags_and_a_vocabulary_for_each_side(tiny):
    model = open_model(tiny("fsmt"))
    [source], [target] = model.codec.encode_sources(["ab c"]), model.codec.encode_targets(["ab c"])
    assert source[:-1] != target
    assert model.text(target) == "ab c"
    assert model.codec.as_read("ab c").startswith("ab c")
    [output] = best_outputs(model.predictor, Sequences.of([source]), Beam(size=1, max_length=9))
    assert list(output.tokens) == Oracle(tiny("fsmt")).greedy("ab c", 9)


def test_braces_in_a_prompt_or_a_source_stay_text(tiny):
    model = open_model(tiny("gpt2"), prompt='{"a": {source}}\\n{0}')
    assert read(model, "{source} {x}") == '{"a": {source} {x}}\n{0}'


def test_a_prompt_needs_a_place_for_the_source():
    with pytest.raises(ValueError, match=r"must hold \{source\}"):
        PretrainedRecipe(pretrained="x", prompt="translate:")


def test_a_stop_that_is_a_token_becomes_the_end_token(tiny):
    free, stopping = open_model(tiny("gpt2")), open_model(tiny("gpt2"), stop="\\n")
    assert len(free.codec.framing.end_tokens) == 1
    assert spelled(stopping, stopping.codec.framing.end_tokens) == ["<|endoftext|>", "Ċ"]
    ends = [model.score("a", "b")["end_log_prob"] for model in (free, stopping)]
    assert (ends[1] > ends[0]).all()


def test_language_tags_follow_the_corpus_unless_they_are_given(tiny):
    for options, expected in (
        ({"languages": ("cs", "fr")}, ("__cs__", "__fr__")),
        ({"source_tag": "ja", "target_tag": "ko"}, ("__ja__", "__ko__")),
    ):
        model = open_model(tiny("m2m100"), **options)
        assert spelled(model, model.codec.encode_sources(["a"])[0])[0] == expected[0]
        assert spelled(model, model.codec.framing.forced_tokens) == ["</s>", expected[1]]
    with pytest.raises(LengthlabError, match="none that is just 'xx'; set source_tag"):
        open_model(tiny("m2m100"), languages=("xx", "en"))
    with pytest.raises(LengthlabError, match="has no language tags"):
        open_model(tiny("t5"), target_tag="de")


def test_a_multilingual_marian_reads_the_targets_tag(tmp_path):
    folder = save_tiny("marian", tmp_path, tags=[">>fr<<", ">>pt_BR<<", ">>pt_PT<<"])
    model = open_model(folder, languages=("en", "fr"))
    assert spelled(model, model.codec.encode_sources(["a"])[0])[0] == ">>fr<<"
    with pytest.raises(LengthlabError, match="such as pt_BR, pt_PT"):
        open_model(folder, languages=("en", "pt"))


def test_t5_takes_its_own_prefix_for_a_pair_that_it_knows(tmp_path):
    tasks = {"translation_de_to_en": {"prefix": "translate: "}}
    folder = save_tiny("t5", tmp_path, task_specific_params=tasks)
    known, unknown = (
        open_model(folder, languages=(source, "en")).codec.reading_notes(["a"])
        for source in ("de", "fr")
    )
    assert (known["prompt"], known["lacks_prompt"]) == ("translate: {source}", False)
    assert (unknown["prompt"], unknown["lacks_prompt"]) == ("{source}", True)


def test_a_tokeniser_never_truncates_unseen(tiny, tmp_path):
    folder = shutil.copytree(tiny("t5"), tmp_path / "model")
    tokeniser = open_model(folder).codec.framing.tokeniser
    tokeniser.model_max_length = 8
    tokeniser.backend_tokenizer.enable_truncation(8)
    tokeniser.save_pretrained(folder)
    codec, texts = open_model(folder).codec, ["a", "a b " * 30]
    assert codec.encode_sources(texts).lengths[1] > 60
    assert codec.reading_notes(texts)["sources_over_stated_length"] == 1


@pytest.mark.parametrize(("family", "expected"), [("t5", (1, 2)), ("gpt2", (0, 0))])
def test_text_outside_the_tokenisers_alphabet_is_counted(tiny, family, expected):
    notes = open_model(tiny(family)).codec.reading_notes(["a", "a ř", "b"], ["ž a", "中", "a b"])
    assert (notes["sources_with_unknown"], notes["references_with_unknown"]) == expected


@pytest.mark.parametrize(("family", "expected"), [("gpt2", 1), ("bart", 0)])
def test_a_source_that_leaves_its_output_little_room_is_counted(tiny, family, expected):
    # Each byte of these is a token, and both models have 256 positions.
    notes = open_model(tiny(family)).codec.reading_notes(["§" * n for n in (60, 70, 140)])
    assert (notes["sources_with_little_room"], notes["sources_cut"]) == (expected, 1)
