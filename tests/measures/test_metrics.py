import math
import random

import numpy as np
import pytest
import sacrebleu

from lengthlab import LengthlabError
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.vocabulary import CONTINUES, SIDES, Vocabulary
from lengthlab.decoders.outputs import Hypothesis, OutputChunk
from lengthlab.decoders.sample import Sample
from lengthlab.measures.interface import Outputs, Sentence, select
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.measures.quality import overlap_counts, scorers
from lengthlab.models.codecs import SubwordCodec
from lengthlab.results.intervals import interval, p_value, resampling_weights

MEASURES = Measures()
QUALITY = ("bleu", "bleu_tokenised", "chrf", "accuracy")
PIECES = ["</s>", "<unk>", "a", "b", "ab", f"a{CONTINUES}", f"b{CONTINUES}"]
NO_MERGES = {side: [] for side in SIDES}
CODEC = SubwordCodec(
    Vocabulary(PIECES, {side: [0, 0, 1, 1, 1, 1, 1] for side in SIDES}, NO_MERGES, True, True),
    Tokenisation(source="xx", target="yy", tokeniser="spaces"),
)


def random_texts(seed, words=("the", "cat,", "Sat", "on", "猫")):
    draws = random.Random(seed)
    return [" ".join(draws.choices(words, k=draws.randrange(12))) for _ in range(60)]


def as_sentences(references):
    return [Sentence("", text, text.split()) for text in references]


def statistics_of(outputs, references, language="en"):
    words = [text.split() for text in outputs]
    return MEASURES.statistics(Outputs.one_each(as_sentences(references), language, outputs, words))


@pytest.mark.parametrize(("language", "tokenize"), [("en", "13a"), ("zh", "zh")])
def test_any_slice_or_resample_equals_sacrebleu_on_those_sentences(language, tokenize):
    outputs, references = (
        random_texts(1, ("猫猫", "the", "on,")),
        random_texts(2, ("猫", "the", "on,")),
    )
    statistics = statistics_of(outputs, references, language)
    weights = resampling_weights(60)[:3]
    for row, counts in enumerate(weights):
        chosen = np.repeat(np.arange(60), counts.astype(int))
        texts = [outputs[at] for at in chosen], [[references[at] for at in chosen]]
        expected = {
            "bleu": sacrebleu.corpus_bleu(*texts, tokenize=tokenize).score,
            "bleu_tokenised": sacrebleu.corpus_bleu(*texts, tokenize="none").score,
            "chrf": sacrebleu.corpus_chrf(*texts).score,
        }
        for metric, value in expected.items():
            assert MEASURES.weighted(statistics, metric, weights)[row] == pytest.approx(value)
            assert MEASURES.scores(select(statistics, chosen))[metric] == pytest.approx(value)


def test_sacrebleus_traps():
    texts = random_texts(1)
    assert MEASURES.scores(statistics_of(texts, texts))["bleu"] == 100
    with pytest.raises(LengthlabError, match="1 outputs for 60"):
        overlap_counts(scorers("en")["bleu"], texts[:1], texts)


def unique_share(words, n):
    ngrams = [tuple(words[at : at + n]) for at in range(len(words) - n + 1)]
    return len(set(ngrams)) / len(ngrams)


@pytest.mark.parametrize("seed", range(5))
def test_repetition_equals_counting_with_sets(seed):
    sentences = [text.split() for text in random_texts(seed, ("a", "a", "a", "b"))]
    scores = MEASURES.scores(statistics_of(list(map(" ".join, sentences)), ["a b"] * 60))
    for n in range(1, 7):
        expected = np.mean([unique_share(words, n) for words in sentences if len(words) >= n])
        assert scores[f"unique_{n}"] == pytest.approx(expected)
    assert scores["empty"] == pytest.approx(np.mean([not words for words in sentences]))
    assert scores["length_ratio"] == pytest.approx(sum(map(len, sentences)) / 120)


def test_outputs_with_no_ngram_have_no_score_rather_than_zero():
    scores = MEASURES.scores(statistics_of(["", ""], ["a", "b"]))
    assert scores == {
        **dict.fromkeys((*QUALITY, "length_ratio", "length", "looping"), 0),
        "empty": 1,
    }


def test_sample_measures_by_hand():
    # "ab ab", spelled in two ways, three times; an empty sample once. Then "b", cut off mid-word.
    first = [Hypothesis((4, 5, 3), math.log(0.5), draws=3), Hypothesis((), math.log(0.1))]
    second = [Hypothesis((6,), math.log(0.2), capped=True, draws=4)]
    chunks = [OutputChunk.of([(1, second)]), OutputChunk.of([(0, first)])]

    def measured(decoder, references=("a", "a " * 9)):
        return decode_statistics(chunks, decoder, CODEC, MEASURES, as_sentences(references), "en")

    statistics, texts = measured(Sample(count=4))
    assert texts == ["ab ab", "b"]
    scores = MEASURES.scores(statistics)
    assert {name: scores[name] for name in scores if name not in QUALITY} == pytest.approx(
        {
            "length_ratio": (1.5 + 1) / 10,
            "length": 1.25,
            "unique_1": (0.5 + 1) / 2,
            "unique_2": 1,
            "empty": 0.125,
            "capped": 0.5,
            "entropy": -(0.75 * math.log(0.5) + 0.25 * math.log(0.1) + math.log(0.2)) / 2,
            "mass": (0.6 + 0.2) / 2,
            "distinct": 1.5,
            "capped_lacking_room": 1,
            "capped_loops": 0,
            "length_ratio_ended": 1.5,
            "looping": 0,
        }
    )
    assert statistics.keys() - measured(Sample(count=4, top_k=2))[0].keys() == {"entropy"}
    with pytest.raises(LengthlabError, match="each of 3 sentences"):
        measured(Sample(count=4), "abc")


def test_the_bootstrap_of_a_mean_agrees_with_the_normal_formula():
    values = np.random.default_rng(0).normal(size=400)
    values = (values - values.mean()) / values.std() + 1.96 / 20
    means = resampling_weights(400, 4_000) @ values / 400
    assert interval(means) == pytest.approx((0, 2 * 1.96 / 20), abs=0.006)
    assert p_value(means) == pytest.approx(0.05, abs=0.015)
    assert p_value(means - means) == 1


def test_a_capped_output_is_a_loop_or_lacks_room_or_neither():
    outputs = [(2, 3) * 6, (2, 3) * 6, (2, 2, 2, 2, 3, 2, 2, 3, 3, 2, 3, 3), (2, 3)]
    references = ["a b", "a b " * 7, "a b", "a b b b"]
    decoded = [(n, [Hypothesis(ids, 0.0, capped=n < 3)]) for n, ids in enumerate(outputs)]
    statistics, _ = decode_statistics(
        [OutputChunk.of(decoded)], Sample(), CODEC, MEASURES, as_sentences(references), "en"
    )
    scores = MEASURES.scores(statistics)
    assert scores["length_ratio"] == 38 / 22  # Every output still counts.
    why = [scores[name] for name in ("capped_loops", "capped_lacking_room", "length_ratio_ended")]
    assert why == pytest.approx([1 / 3, 1 / 3, 2 / 4])
    assert "length_ratio_ended" not in MEASURES.scores(select(statistics, np.array([3])))
