import pytest

from lengthlab import analyze
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.reasoning import split_reasoning
from lengthlab.decoders.outputs import Hypothesis, OutputChunk, write_outputs
from lengthlab.decoders.sample import Sample
from lengthlab.measures.interface import Sentence
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.models.codecs import ByteCodec
from lengthlab.results.run import output_frames

MEASURES = Measures()
STUCK = "wait let me see " * 5


@pytest.mark.parametrize(
    "form",
    [
        "<think>\n{}\n</think>\n\n{}",
        " <Thinking> {} </Thinking> {}",
        "<reasoning>{}</reasoning><answer>{}</answer>",
        "<thought>{}</thought>{}",
        "[THINK]{}[/THINK]{}",
        "<seed:think>{}</seed:think>{}",
        "◁think▷{}◁/think▷{}",
        "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}"
        "<|return|>",
        "analysis{}assistantfinal{}",
        "<|channel>thought\n{}<channel|>{}",
        "Here is my thought process: {} Here is my response: {}",
        "{} </think> {}",
        "{}\n</think>\n\n{}",
    ],
)
@pytest.mark.parametrize("parts", [("Two and two.", "It is four."), ("let me see", "the dog runs")])
def test_each_way_of_marking_gives_the_same_parts(form, parts):
    assert split_reasoning(form.format(*parts)) == parts


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Call `add`</think>Four.", ("Call `add`", "Four.")),
        ("<think>Two and", ("Two and", "")),
        ("<|channel|>analysis<|message|>Two and", ("Two and", "")),
        ("<think>\n\n</think>\n\nFour.", ("", "Four.")),
        ("<|channel|>final<|message|>Four.", ("", "Four.")),
        ("<think>One.</think>Yes. <think>Two.</think> No.", ("One. Two.", "Yes. No.")),
        ("<think>One.</think><think>Two", ("One. Two", "")),
        (
            "<think>Say <think>.</think> Write </think> last.",
            ("Say <think>.", "Write </think> last."),
        ),
    ],
)
def test_blocks_that_are_open_empty_or_several(text, parts):
    assert split_reasoning(text) == parts


@pytest.mark.parametrize(
    "text",
    [
        " I think so. ",
        "Models put their reasoning between <think> and </think> before they answer.",
        "The <think> tag opens a block.",
        "<think> tags open blocks.",
        "End the block with </think> and then answer.",
        "Strip `</think>` first.",
        'It printed "</think>" twice.',
        "Nothing follows </think>, as it is last.",
        "We saw no end. <think> stayed open.",
        "It stops at <|end|> too.",
        "analysis of the data shows little.",
        "<answer>Four.</answer>",
    ],
)
def test_a_mention_is_left_alone(text):
    assert split_reasoning(text) == ("", text)


class ReasoningCodec(ByteCodec):
    def text(self, ids):
        return split_reasoning(super().text(ids)).answer

    def reasoning(self, ids):
        return split_reasoning(super().text(ids)).reasoning


def scores_of(outputs, reference, capped=False, codec_class=ReasoningCodec):
    """Each output is a chunk of its own, as only some chunks of a decode may hold reasoning."""
    codec = codec_class(Tokenisation(source="en", target="en"))
    chunks = [
        OutputChunk.of([(index, [Hypothesis(tuple(text.encode()), -1.0, capped)])])
        for index, text in enumerate(outputs)
    ]
    test = [Sentence("", reference, reference.split())] * len(outputs)
    return MEASURES.scores(decode_statistics(chunks, Sample(), codec, MEASURES, test, "en")[0])


def test_a_decode_measures_the_answer_and_gives_the_reasoning_beside_it():
    scores = scores_of(
        ["a dog", f"<think>{STUCK}</think> a dog", "<think>Hm.</think>a dog"], "a dog"
    )
    assert (scores["length_ratio"], scores["accuracy"], scores["looping"]) == (1, 100, 0)
    assert (scores["reasoning_length"], scores["reasoning_looping"]) == ((20 + 2) / 3, 1 / 3)


@pytest.mark.parametrize("codec_class", [ByteCodec, ReasoningCodec])
def test_without_reasoning_there_are_no_such_metrics(codec_class):
    scores = scores_of(["a dog"], "a dog", codec_class=codec_class)
    assert "length" in scores and not {"reasoning_length", "reasoning_looping"} & set(scores)


def test_a_loop_in_capped_reasoning_is_not_a_lack_of_room():
    scores = scores_of([f"<think>{STUCK}", "<think>Two and"], "a long answer " * 20, capped=True)
    assert (scores["capped_loops"], scores["capped_lacking_room"]) == (0.5, 0.5)


def test_a_table_of_outputs_has_reasoning_only_where_there_is_some(tmp_path):
    def chunk_of(*texts):
        outputs = [[Hypothesis(tuple(text.encode()), -1.0)] for text in texts]
        return OutputChunk.of(list(enumerate(outputs)))

    codec, path = ReasoningCodec(Tokenisation(source="en", target="en")), tmp_path / "outputs.npz"
    write_outputs(path, [chunk_of("<think>Hm.</think>a", "b"), chunk_of("a", "b")])
    reasoned, plain = output_frames(path, codec, [("source", "reference")] * 2, None)
    assert reasoned[["text", "reasoning"]].to_numpy().tolist() == [["a", "Hm."], ["b", ""]]
    assert "reasoning" not in plain


def test_analyze_splits_outputs_and_references_alike():
    answers = ["The dog runs home.", "It rains all day."]
    outputs = [f"<think>{STUCK}</think> {answers[0]}", f"Hm. </think> {answers[1]}"]
    result = analyze(outputs, [f"[THINK]Easy.[/THINK]{answer}" for answer in answers], "en")
    assert (result["length_ratio"], result["accuracy"], result["warnings"]) == (1, 100, [])
    assert (result["reasoning_length"], result["reasoning_looping"]) == ((20 + 2) / 2, 0.5)
    [case] = result["worst"]["reasoning_looping"]
    assert (case["line"], case["start"], case["repeats"]) == (1, 5, "wait let me see")
    assert "reasoning_length" not in analyze(answers, answers, "en")
