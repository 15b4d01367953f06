"""Loops that write no text, through each kind of codec and through `analyze`."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GenerationConfig, GPT2Config, PreTrainedTokenizerFast

from lengthlab import analyze
from lengthlab.config.generation import ServedRecipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.views.registry import Full
from lengthlab.decoders.outputs import Hypothesis, OutputChunk
from lengthlab.decoders.sample import Sample
from lengthlab.measures.interface import Sentence
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.models.codecs import ByteCodec
from lengthlab.models.kinds import served
from lengthlab.models.pretrained.codec import PretrainedCodec
from lengthlab.models.pretrained.framing import Framing

MEASURES = Measures()
ENGLISH = Tokenisation(source="en", target="en")
# Each with the word at which its loop starts.
STUCK = {
    "the dog ran" + "\n" * 40: 4,
    "the dog ran" + " \n" * 40: 4,
    "the dog ran" + "\r\n" * 40: 4,
    "the dog ran" + "\n    " * 40: 4,
    "the dog ran" + " " * 300: 4,
    "the dog" + "\n" * 40 + "ran home": 3,
    "the dog" + " " * 500 + "ran home": 3,
    "\n" * 40: 1,
    "go " * 9 + "\n" * 40: 2,
    "so" + "\n" * 40 + "go " * 9: 2,
}
SOUND = [
    "the dog ran\n\n\n",
    "if dog:\n\n\n" + " " * 48 + "run()\n" + "\t" * 14 + "stop()",
    "| dog" + " " * 250 + "| ran |",
    "the dog ran" + " " * 20,
    "猫が走った",
]


def pretrained_codec(stop=None):
    """Like GPT-2's, with an id for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    tokeniser = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", pad_token="<pad>")
    generation = GenerationConfig(eos_token_id=tokeniser.eos_token_id)
    prompting = ServedRecipe(served="m", url="http://localhost/v1", stop=stop)
    framing = Framing(tokeniser, GPT2Config(), generation, prompting, ("en", "en"))
    return PretrainedCodec(framing, ENGLISH, Full()), tokeniser.encode


def served_codec():
    recipe = ServedRecipe(served="m", url="http://localhost/v1")
    return served.ServedCodec(ENGLISH, recipe=recipe), served._ids


def byte_codec():
    return ByteCodec(ENGLISH), str.encode


def chunk_of(texts, encode):
    outputs = [Hypothesis(tuple(encode(text)), -1.0, capped=True) for text in texts]
    return OutputChunk.of([(index, [output]) for index, output in enumerate(outputs)])


def statistics_of(texts, codec, encode):
    test = [Sentence("", "a", ["a"])] * len(texts)
    return decode_statistics([chunk_of(texts, encode)], Sample(), codec, MEASURES, test, "en")[0]


@pytest.mark.parametrize("kind", [pretrained_codec, served_codec, byte_codec])
def test_a_long_run_of_white_space_is_a_loop_and_layout_is_not(kind):
    statistics = statistics_of([*SOUND, *STUCK], *kind())
    assert statistics["loop/start"].tolist() == [0] * len(SOUND) + list(STUCK.values())
    scores = MEASURES.scores(statistics)
    assert scores["looping"] == scores["capped_loops"] == len(STUCK) / len([*SOUND, *STUCK])


def test_special_tokens_and_spaces_up_to_a_short_cap_are_loops():
    texts = ["the dog" + "<pad>" * 20, "the" + "<pad> " * 20 + "dog", "the dog ran" + " " * 40]
    statistics = statistics_of([*texts, "the <pad><pad><pad> dog"], *pretrained_codec())
    assert statistics["loop/start"].tolist() == [3, 2, 4, 0]


def test_nothing_counts_after_a_stop_string():
    statistics = statistics_of(["the dog; ran" + "\n" * 40], *pretrained_codec(stop=";"))
    assert not statistics["loop/start"].any()


@pytest.mark.parametrize(
    ("text", "in_reasoning", "in_answer"),
    [
        ("<think>let me see{}", 1, 0),
        ("<think>let me{}see</think> yes", 1, 0),
        ("let me{}see</think> yes", 1, 0),
        ("<think>let me see</think>{}", 0, 1),
        ("<think>let me{}see</think> yes{}", 1, 1),
    ],
)
def test_a_run_counts_in_the_part_that_holds_it(text, in_reasoning, in_answer):
    texts = [text.replace("{}", "\n" * 40)]
    results = [analyze(texts, lang="en")]
    for kind in (pretrained_codec, served_codec):
        results.append(MEASURES.scores(statistics_of(texts, *kind())))
    for result in results:
        assert (result["reasoning_looping"], result["looping"]) == (in_reasoning, in_answer)


def test_analyze_sees_the_white_space_of_strings():
    outputs = [*SOUND, *STUCK]
    result = analyze(outputs, ["a long sentence of some eight or nine words"] * len(outputs), "en")
    lines = list(range(len(SOUND) + 1, len(outputs) + 1))
    assert [(loop["line"], loop["start"]) for loop in result["loops"]] == list(
        zip(lines, STUCK.values(), strict=True)
    )
    assert sorted(case["line"] for case in result["worst"]["looping"]) == lines
    assert not {case["line"] for case in result["worst"]["cut_short"]} & set(lines)


def test_analyze_sees_the_spaces_that_end_a_line_of_a_file(tmp_path):
    path = tmp_path / "outputs.txt"
    path.write_text("the dog ran\n" * 1_500 + "the dog" + " " * 300 + "\n")
    assert analyze(path, lang="en")["loops"] == [
        {"line": 1_501, "start": 3, "repeats": "(no text)"}
    ]
