"""Learn BPE from merged word counts, and apply it."""

import heapq
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from lengthlab.config.corpora import Corpus
from lengthlab.corpus.pairs import read_pairs, write_pairs
from lengthlab.corpus.vocabulary import CONTINUES, SIDES, Vocabulary

WordCounts = Iterable[tuple[str, int]]
_CACHED_WORDS = 200_000
_OPEN_FILES = 64  # macOS allows a process 256.


def write_word_counts(path: Path, counts: Counter[str]) -> None:
    """Write a shard's counts sorted by word, so that all shards can be merged as a stream."""
    write_pairs(path, ((word, str(counts[word])) for word in sorted(counts)))


def merged_word_counts(paths: Sequence[Path]) -> Iterator[tuple[str, int]]:
    """Each word's total over the files, in sorted order."""
    if len(paths) > _OPEN_FILES:
        yield from _merged_in_groups(paths)
        return
    merged = heapq.merge(*map(read_pairs, paths), key=itemgetter(0))
    for word, group in groupby(merged, itemgetter(0)):
        yield word, sum(int(count) for _, count in group)


def _merged_in_groups(paths: Sequence[Path]) -> Iterator[tuple[str, int]]:
    """The totals over more files than may be open at once."""
    with TemporaryDirectory() as scratch:
        groups = []
        for start in range(0, len(paths), _OPEN_FILES):
            groups.append(Path(scratch, f"{start}.counts"))
            totals = merged_word_counts(paths[start : start + _OPEN_FILES])
            write_pairs(groups[-1], ((word, str(count)) for word, count in totals))
        yield from merged_word_counts(groups)


def learn_vocabulary(count_files: dict[str, list[Path]], corpus: Corpus) -> Vocabulary:
    """Learn the merges from each side's word counts, and number the pieces that they give."""
    if corpus.joint_bpe:
        both = merged_word_counts(count_files["source"] + count_files["target"])
        merges = dict.fromkeys(SIDES, _learn_merges(both, corpus))
    else:
        merges = {
            side: _learn_merges(merged_word_counts(count_files[side]), corpus) for side in SIDES
        }
    counts: dict[str, Counter[str]] = {side: Counter() for side in SIDES}
    for side in SIDES:
        segment = _segmenter(merges[side], bool(corpus.merges), None)
        for word, count in merged_word_counts(count_files[side]):
            for piece in segment(word):
                counts[side][piece] += count
    pieces = Vocabulary.ordered(counts, corpus.pad_outputs)
    return Vocabulary(
        pieces=["</s>", "<unk>", *pieces],
        counts={side: [0, 0, *(counts[side][piece] for piece in pieces)] for side in SIDES},
        merges=merges,
        uses_bpe=bool(corpus.merges),
        restrict_pieces=corpus.restrict_pieces,
    )


def _learn_merges(counts: WordCounts, corpus: Corpus) -> list[str]:
    if not corpus.merges:
        return []
    # subword-nmt needs kilobytes for each word, and fails when no word has two characters.
    mergeable = ((word, count) for word, count in counts if len(word) > 1)
    frequent = heapq.nlargest(corpus.bpe_words, mergeable, key=itemgetter(1))
    if not frequent:
        return []
    from subword_nmt.learn_bpe import learn_bpe

    codes = io.StringIO()
    learn_bpe((f"{word} {count}" for word, count in frequent), codes, corpus.merges, is_dict=True)
    return codes.getvalue().split("\n")[1:-1]  # The first line gives the format's version.


def _segmenter(
    merges: list[str], uses_bpe: bool, known: set[str] | None
) -> Callable[[str], list[str]]:
    """A function from a word to its pieces. A piece that is not `known` is split further."""
    if not uses_bpe:
        return lambda word: [word]
    if not merges:
        return lambda word: [letter + CONTINUES for letter in word[:-1]] + [word[-1]]
    from subword_nmt.apply_bpe import BPE

    codes = io.StringIO("\n".join(["#version: 0.2", *merges]))
    bpe = BPE(codes, separator=CONTINUES, vocab=known)

    def segment(word: str) -> list[str]:
        bpe.cache.clear()  # It would grow with the corpus.
        pieces: list[str] = bpe.segment_tokens([word])
        return pieces

    return segment


def word_encoder(vocabulary: Vocabulary, side: str) -> Callable[[str], tuple[int, ...]]:
    """A function from a word to the ids of its pieces."""
    ids = vocabulary.ids(side)
    known = set(ids) if vocabulary.restrict_pieces else None
    segment = _segmenter(vocabulary.merges[side], vocabulary.uses_bpe, known)

    @lru_cache(_CACHED_WORDS)
    def encode(word: str) -> tuple[int, ...]:
        return tuple(ids.get(piece, vocabulary.unknown_token) for piece in segment(word))

    return encode
