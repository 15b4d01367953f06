import math
from fractions import Fraction

import numpy as np
import pytest
from support.models import random_pairs

from lengthlab.config.parts import EditingPart
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.generated import editing_pairs
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.bucket import Bucket, Tagged
from lengthlab.corpus.views.joined import Joined
from lengthlab.corpus.views.prefix import Prefix, kept_words
from lengthlab.corpus.vocabulary import Vocabulary

DATA = random_pairs(300)
VOCABULARY = Vocabulary(list(map(str, range(50))), {}, {}, False, True)
ROWS = list(zip(DATA.source, DATA.target, strict=True))


def training_rows(view):
    return [
        row
        for chunk in view.training_chunks(DATA, VOCABULARY)
        for row in zip(chunk.source, chunk.target, strict=True)
    ]


def test_truncation_gives_the_word_counts_of_table_1():
    assert [kept_words(16, s) for s in range(0, 101, 10)] == [0, 2, 4, 5, 7, 8, 10, 12, 13, 15, 16]
    assert all(
        kept_words(n, s) == math.ceil(Fraction(n * s, 100)) for n in range(120) for s in range(101)
    )


@pytest.mark.parametrize(
    ("percent", "kept"), [(0, []), (1, [5, 6]), (50, [5, 6, 7]), (100, [5, 6, 7, 8, 9, 1])]
)
def test_a_prefix_counts_words_not_pieces(percent, kept):
    sources = Sequences.of([[], [5, 6, 7, 8, 9, 1], []])
    data = Encoded(sources, sources, Sequences.of([[], [2, 1, 3], []]))
    viewed = Prefix(percent=percent).applied(data, 50)
    assert list(viewed.source) == [[], kept, []]
    assert list(viewed.target) == list(sources)


@pytest.mark.parametrize(("side", "column"), [("source", 0), ("target", 1)])
def test_a_bucket_includes_both_edges_and_leaves_held_out_text_alone(side, column):
    bucket = Bucket(side=side, span=(3, 5))
    rows = training_rows(bucket)
    assert rows == [row for row in ROWS if 3 <= len(row[column]) <= 5]
    assert {len(row[column]) for row in rows} == {3, 4, 5}
    assert bucket.applied(DATA, 50) is DATA


def test_equal_tokens_cuts_every_usable_bucket_to_the_smallest():
    spans = ((1, 2), (3, 5), (6, 7), (8, 9))
    smallest = sum(len(target) for _, target in ROWS if 1 <= len(target) <= 2)
    for span in spans[:3]:
        rows = training_rows(Bucket(side="target", span=span, equal_among=spans))
        assert smallest - span[1] < sum(len(target) for _, target in rows) <= smallest


def test_joins_are_whole_pairs_in_order_with_both_sides_in_step():
    joins = training_rows(Joined(parts=(2, 4), span=(9, 12)))
    parts = iter(row for row in ROWS if 2 <= len(row[1]) <= 4)
    assert len(joins) > 20
    for source, target in joins:
        expected_source, expected_target = [], []
        while len(expected_target) < 9:
            part = next(parts)
            expected_source, expected_target = expected_source + part[0], expected_target + part[1]
        assert (source, target) == (expected_source, expected_target)


def test_no_join_overshoots_a_narrow_range():
    assert {len(target) for _, target in training_rows(Joined(parts=(2, 4), span=(6, 7)))} == {6, 7}


def test_a_tag_names_the_source_bucket():
    tagged = Tagged(edges=(2, 4, 6)).applied(DATA, 50)
    for source, plain in zip(tagged.source, DATA.source, strict=True):
        assert source == [50 + (len(plain) > 2) + (len(plain) > 4), *plain]


@pytest.mark.parametrize(("leading_one", "first_digits"), [(False, "01"), (True, "1")])
def test_editing_splits_are_disjoint_and_have_the_papers_sizes(leading_one, first_digits):
    strings = {}
    for split in ("train", "dev", "test"):
        part = EditingPart(editing="copy", split=split, leading_one=leading_one)
        strings[split] = [target for _, target in editing_pairs(part)]
        assert {string[0] for string in strings[split]} == set(first_digits)
    assert len({string for split in strings.values() for string in split}) == 28_000 + 1_000 + 3_000
    lengths = {split: np.array([len(text.split()) for text in strings[split]]) for split in strings}
    assert set(lengths["train"]) == set(lengths["dev"]) == {11, 12, 13, 14, 15}
    assert np.histogram(lengths["test"], [0, 11, 16, 21])[0].tolist() == [1_000] * 3
    assert np.mean(lengths["train"] == 15) == pytest.approx(16 / 31, abs=0.01)


def test_a_bucket_that_runs_out_gives_each_of_its_strings_once():
    part = EditingPart(editing="copy", split="test", test_size=1_500, leading_one=True)
    assert list(map(part.size, part.buckets)) == [1_023, 1_500, 1_500]
    shortest = [int(target.replace(" ", ""), 2) for _, target in editing_pairs(part)][:1_023]
    assert sorted(shortest) == list(range(1, 1_024))


def test_max_digits_keeps_the_first_strings_of_the_long_buckets():
    keys = {"editing": "copy", "split": "test", "test_size": 40, "further_buckets": ["96-100"]}
    whole, cut = (
        list(editing_pairs(EditingPart(**keys, max_digits=most))) for most in (None, 1_050)
    )
    assert (len(whole), cut) == (4 * 40, whole[: 3 * 40 + 10])


def test_further_buckets_add_new_strings_and_change_no_other():
    def strings(split, *further):
        part = EditingPart(editing="copy", split=split, further_buckets=further)
        targets = [target for _, target in editing_pairs(part)]
        assert len(set(targets)) == len(targets) == sum(map(part.size, part.buckets))
        return targets

    usual, test = strings("test"), strings("test", "96-100", "21-21")
    assert test[:3_000] == usual
    lengths = np.array([len(string.split()) for string in test[3_000:]])
    assert np.histogram(lengths, [21, 22, 96, 101])[0].tolist() == [1_000, 0, 1_000]
    assert np.mean(lengths[1_000:] == 100) == pytest.approx(16 / 31, abs=0.05)
    assert not set(test) & set(strings("dev", "16-20", "21-21", "96-100"))


def test_each_edit():
    tasks = ["copy", "push", "pop", "shift", "unshift", "reverse"]
    seen = set()
    for source, target in editing_pairs(EditingPart(editing=tasks, split="test", test_size=10)):
        task, argument, bar, *digits = source.split()
        edits = [
            digits,
            [*digits, argument],
            digits[:-1],
            digits[1:],
            [argument, *digits],
            digits[::-1],
        ]
        assert (bar, target.split()) == ("|", edits[tasks.index(task)])
        seen.add((task, argument))
    assert len(seen) == 8


def with_target_lengths(lengths):
    """Each pair's source is its own row."""
    rows = Sequences.of([[row] for row in range(len(lengths))])
    return Encoded(rows, Sequences.of([[2] * length for length in lengths]), rows)


def share_joined(lengths, parts, span):
    chunks = Joined(parts=parts, span=span).training_chunks(with_target_lengths(lengths), None)
    joins = Encoded.joined(chunks)
    assert len(set(joins.source.values)) == len(joins.source.values)
    for rows, length in zip(joins.source, joins.target.lengths, strict=True):
        assert span[0] <= sum(lengths[row] for row in rows) == length <= span[1]
    return joins.target.lengths.sum() / sum(lengths)


@pytest.mark.parametrize(("parts", "least"), [((1, 10), 0.99), ((11, 20), 0.98), ((21, 30), 0.85)])
def test_the_papers_joins_keep_most_of_the_text(parts, least):
    lengths = np.random.default_rng(0).integers(parts[0], parts[1] + 1, 759).tolist()
    assert share_joined(lengths, parts, (51, 60)) > least


@pytest.mark.parametrize("seed", range(40))
def test_joins_keep_most_of_any_text_that_could_all_be_joined(seed):
    """The parts come from cutting up whole joins, and are then shuffled."""
    draws = np.random.default_rng(seed)
    low, least = draws.integers([1, 45], [30, 100]).tolist()
    high, most, lengths = low + int(draws.integers(15)), least + int(draws.integers(12)), []
    cuts = [(n, k) for n in range(least, most + 1) for k in range(n) if k * low <= n <= k * high]
    if not cuts:
        with pytest.raises(ValueError, match="add up to"):
            Joined(parts=(low, high), span=(least, most))
        return
    for total, count in draws.choice(cuts, 200):
        extra = draws.multivariate_hypergeometric([high - low] * count, total - count * low)
        lengths += (low + extra).tolist()
    assert share_joined(draws.permutation(lengths).tolist(), (low, high), (least, most)) > 0.8


def test_equal_tokens_cuts_the_joins_too():
    spans = ((1, 2), (3, 5), (6, 7))
    smallest = sum(len(target) for _, target in ROWS if 1 <= len(target) <= 2)
    whole = training_rows(Joined(parts=(3, 5), span=(9, 12)))
    cut = training_rows(Joined(parts=(3, 5), span=(9, 12), equal_among=spans))
    assert smallest - 12 < sum(len(target) for _, target in cut) <= smallest
    assert len(cut) < len(whole)
    summary = Joined(parts=(3, 5), span=(9, 12), equal_among=spans).summary(DATA)
    assert summary["pairs_before_cut"] == len(whole)  # These are what `min_pairs` judges.
    assert all(join in whole for join in cut)
