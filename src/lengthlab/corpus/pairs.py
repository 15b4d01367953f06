"""Sentence pairs: the workflow's own text format, and which training pairs are dropped."""

from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import numpy as np

from lengthlab.config.corpora import Corpus

TextPair = tuple[str, str]
REASONS = ("empty", "too_long", "copy", "repeat")  # for which a training pair is dropped


def write_pairs(path: Path, pairs: Iterable[TextPair]) -> int:
    """Write pairs that hold no tab or line feed, and return how many."""
    count = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for source, target in pairs:
            file.write(f"{source}\t{target}\n")
            count += 1
    return count


def read_pairs(path: Path) -> Iterator[TextPair]:
    """The pairs that `write_pairs` wrote."""
    with path.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            source, target = line.removesuffix("\n").split("\t")
            yield source, target


def joined_pair(pairs: Iterable[TextPair]) -> TextPair:
    """One pair from several, with a space between their sentences on both sides."""
    sources, targets = zip(*pairs, strict=True)
    return " ".join(filter(None, sources)), " ".join(filter(None, targets))


def in_joins(pairs: Iterable[TextPair], join: int) -> Iterator[TextPair]:
    """Each `join` consecutive pairs as one. The last takes what is left, so that none is lost."""
    remaining = iter(pairs)
    while group := list(islice(remaining, join)):
        yield joined_pair(group) if len(group) > 1 else group[0]


def kept_pairs(path: Path, corpus: Corpus, dropped: Counter[str]) -> Iterator[TextPair]:
    """The pairs worth training on; the others are counted in `dropped` under their reason."""
    is_first = _first_occurrences(path) if corpus.drop_repeats else None
    for index, (source, target) in enumerate(read_pairs(path)):
        if not source or not target:
            dropped["empty"] += 1
        elif max(len(source), len(target)) > corpus.max_characters:
            dropped["too_long"] += 1
        elif corpus.drop_copies and source == target:
            dropped["copy"] += 1
        elif is_first is not None and not is_first[index]:
            dropped["repeat"] += 1
        else:
            yield source, target


def _first_occurrences(path: Path) -> np.ndarray:
    """For each line, whether no equal line comes before it."""
    with path.open("rb") as file:
        digests = np.fromiter((blake2b(line, digest_size=12).digest() for line in file), "S12")
    is_first = np.zeros(len(digests), bool)
    is_first[np.unique(digests, return_index=True)[1]] = True
    return is_first
