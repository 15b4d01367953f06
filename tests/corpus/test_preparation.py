import io
import resource
from collections import Counter

import pytest
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from lengthlab.config.corpora import Corpus
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded, encode_pairs, write_encoded
from lengthlab.corpus.generated import generated_pairs
from lengthlab.corpus.pairs import kept_pairs, write_pairs
from lengthlab.corpus.subwords import learn_vocabulary, merged_word_counts, write_word_counts
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.vocabulary import SIDES, Vocabulary

UNK = Vocabulary.unknown_token
PAIRS = list(generated_pairs(200, seed=0))


def learn(folder, pairs, shards=1, **settings):
    files = {side: [folder / f"{side}{shard}" for shard in range(shards)] for side in SIDES}
    for column, side in enumerate(SIDES):
        for shard, path in enumerate(files[side]):
            words = (word for pair in pairs[shard::shards] for word in pair[column].split())
            write_word_counts(path, Counter(words))
    return learn_vocabulary(files, Corpus(base="generated", **settings))


@pytest.mark.parametrize("joint", [True, False])
def test_bpe_from_sharded_counts_equals_subword_nmt_on_the_text(tmp_path, joint):
    vocabulary = learn(tmp_path, PAIRS, shards=3, merges=80, joint_bpe=joint)
    codes = io.StringIO()
    learn_bpe([line for pair in PAIRS for line in (pair if joint else pair[1:])], codes, 80)
    bpe = BPE(codes)
    [encoded] = encode_pairs(PAIRS, vocabulary)
    for ids, (_, target) in zip(encoded.target, PAIRS, strict=True):
        assert [vocabulary.pieces[i].replace(" ", "") for i in ids] == bpe.segment(target).split()
        assert max(ids) < vocabulary.target_size


@pytest.mark.parametrize("merges", [0, 1, 50])
@pytest.mark.parametrize("text", ["a@@ @@ b <unk> </s> @@@@ a@@ <unk>", "0 1 1", "ab cd"])
def test_words_survive_encoding_whatever_they_look_like(tmp_path, merges, text):
    vocabulary = learn(tmp_path, [(text, text)], merges=merges)
    [encoded] = encode_pairs([(text, text)], vocabulary)
    assert vocabulary.words(encoded.target[0]) == text.split()
    assert min(encoded.target[0]) > UNK


@pytest.mark.parametrize(("multiple", "outputs"), [(1, 4), (4, 4), (8, 8), (3, 6)])
def test_padding_adds_outputs_that_no_text_uses(tmp_path, multiple, outputs):
    pair = ("push 1 | 0 <unused1>", "0 1")
    vocabulary = learn(tmp_path, [pair], pad_outputs=multiple)
    assert vocabulary.target_size == outputs
    encoded = Encoded.joined(encode_pairs([pair], vocabulary))
    assert vocabulary.words(encoded.source[0]) == pair[0].split()
    assert set(encoded.target[0]) == {2, 3}
    # The source's own three pieces stay out of the model's reach.
    assert set(encoded.source[0]) == {2, 3, *range(outputs, outputs + 3)}


def test_a_piece_seen_only_in_the_source_is_split_further_in_the_target(tmp_path):
    training, held_out = [("ab ab ab", "a b ac")], [("ab", "ab z")]
    vocabulary = learn(tmp_path, training, merges=5)
    [encoded] = encode_pairs(held_out, vocabulary)
    assert vocabulary.words(encoded.target[0]) == ["ab", "<unk>"]
    [encoded] = encode_pairs(held_out, learn(tmp_path, training, merges=5, restrict_pieces=False))
    assert encoded.target[0] == [UNK, UNK]


def test_streamed_arrays_map_back(tmp_path):
    [encoded] = encode_pairs([("", ""), *PAIRS], learn(tmp_path, PAIRS, merges=30))
    write_encoded(tmp_path, [encoded, encoded])
    assert list(Encoded.open(tmp_path).source) == 2 * list(encoded.source)


@pytest.mark.parametrize("drop_repeats", [False, True])
def test_cleaning_counts_each_reason(tmp_path, drop_repeats):
    pairs = [("a", "b"), ("c", "c"), ("", "d"), ("e" * 11, "f"), ("a", "b"), ("a", "g")]
    write_pairs(tmp_path / "p", pairs)
    dropped = Counter()
    corpus = Corpus(base="generated", max_characters=10, drop_repeats=drop_repeats)
    kept = list(kept_pairs(tmp_path / "p", corpus, dropped))
    if drop_repeats:
        assert (kept, dropped.pop("repeat")) == ([("a", "b"), ("a", "g")], 1)
    else:
        assert kept == [("a", "b"), ("a", "b"), ("a", "g")]
    assert dropped == {"copy": 1, "empty": 1, "too_long": 1}


def tokeniser(language, **settings):
    return Tokeniser(Tokenisation(source=language, target=language, **settings), language)


def test_tokenisers():
    words = tokeniser("en").words('Tom & "Al", well-fed.')
    assert words == ["Tom", "&", '"', "Al", '"', ",", "well-fed", "."]
    split = tokeniser("en", split_hyphens=True)
    assert split.words("well-fed") == ["well", "@-@", "fed"]
    assert split.text(["well", "@-@", "fed", "&amp;", "."]) == "well-fed &amp;."
    assert tokeniser("zh").words("我们喜欢 TED。") == ["我们", "喜欢", "TED", "。"]
    assert tokeniser("zh", chinese="characters").words("我们 TED") == ["我", "们", "TED"]
    assert tokeniser("zh").text(["我们", "喜欢", "。"]) == "我们喜欢。"
    assert tokeniser("cs").text(["a'", "-", "li"]) == "a' - li"


def test_the_counts_of_many_shards_merge_under_a_limit_of_256_open_files(tmp_path):
    shards = [
        Counter({f"w{(number * step) % 97}": step for step in (1, 5)}) for number in range(600)
    ]
    for number, counts in enumerate(shards):
        write_word_counts(tmp_path / str(number), counts)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        merged = list(merged_word_counts(list(tmp_path.iterdir())))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert merged == sorted(sum(shards, Counter()).items())
