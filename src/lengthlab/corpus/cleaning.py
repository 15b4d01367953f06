"""Which training pairs are dropped, and why."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

import numpy as np

from lengthlab.config.corpora import Corpus
from lengthlab.corpus.pairs import TextPair, read_pairs

REASONS = ("empty", "too_long", "copy", "repeat")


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
    with path.open("rb") as file:
        digests = np.fromiter((blake2b(line, digest_size=12).digest() for line in file), "S12")
    is_first = np.zeros(len(digests), bool)
    is_first[np.unique(digests, return_index=True)[1]] = True
    return is_first
