"""A pretrained model gets the same pairs as our Transformer, as they were typed."""

import pytest

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded, encode_pairs
from lengthlab.corpus.generated import generated_pairs
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.views.bucket import Bucket
from lengthlab.corpus.views.interface import TextTools
from lengthlab.corpus.views.joined import Joined
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.corpus.views.registry import Full
from lengthlab.corpus.vocabulary import Vocabulary

PAIRS = list(generated_pairs(200, 0))


def tools(language, vocabulary=None, **settings):
    tokeniser = Tokeniser(Tokenisation(source=language, target=language, **settings), language)
    return TextTools(tokeniser, tokeniser, vocabulary)


@pytest.mark.parametrize(
    ("language", "settings", "text", "percent", "kept"),
    [
        ("en", {}, "It's R&D , isn't it?", 0, ""),
        ("en", {}, "It's R&D , isn't it?", 20, "It's"),
        ("en", {}, "It's R&D , isn't it?", 40, "It's R&"),
        ("en", {}, "It's R&D , isn't it?", 60, "It's R&D ,"),
        ("en", {}, "It's R&D , isn't it?", 100, "It's R&D , isn't it?"),
        ("en", {"split_hyphens": True}, "A well-known man", 60, "A well-"),
        (
            "de",
            {"normalise_punctuation": True},
            "Er sagte: „Ja gut…“ und ging",
            50,
            "Er sagte: „Ja",
        ),
        ("zh", {}, "我们喜欢北京大学。", 50, "我们喜欢"),
        ("en", {}, "", 50, ""),
    ],
)
def test_a_prefix_cuts_the_original_text_at_a_word(language, settings, text, percent, kept):
    assert Prefix(percent=percent).source_text(text, tools(language, **settings)) == kept


@pytest.mark.parametrize(
    "view",
    [
        Full(),
        Prefix(percent=30),
        Bucket(side="target", span=(8, 14)),
        Bucket(side="source", span=(1, 9)),
        Joined(parts=(1, 12), span=(25, 30)),
    ],
    ids=lambda view: view.label,
)
def test_texts_are_the_pairs_that_a_transformer_trains_on(view):
    words = sorted({word for pair in PAIRS for side in pair for word in side.split()})
    pieces = ["</s>", "<unk>", *words]
    counts = dict.fromkeys(("source", "target"), [1] * len(pieces))
    vocabulary = Vocabulary(pieces, counts, {"source": [], "target": []}, False, True)
    data = Encoded.joined(encode_pairs(PAIRS, vocabulary))
    expected = [
        tuple(" ".join(vocabulary.words(side)) for side in pair)
        for chunk in view.training_chunks(data, vocabulary)
        for pair in zip(chunk.source, chunk.target, strict=True)
    ]
    texts = view.training_texts(PAIRS, data, tools("xx", vocabulary, tokeniser="spaces"))
    assert list(texts) == expected
    assert len(expected) > 5
