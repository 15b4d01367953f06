"""Outputs as sequences of word ids."""

from collections.abc import Iterable

import numpy as np

from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import CONTINUES, Vocabulary


def numbered(sentences: Iterable[list[str]]) -> Sequences:
    ids: dict[str, int] = {}
    return Sequences.of([[ids.setdefault(word, len(ids)) for word in words] for words in sentences])


class WordNumbering:
    """Undoes BPE in bulk. Two segmentations of one word get the same id."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.continues = np.array([piece.endswith(CONTINUES) for piece in vocabulary.pieces])
        self.letters = np.array(
            [piece.removesuffix(CONTINUES) for piece in vocabulary.pieces], object
        )
        self.ids: dict[str, int] = {}
        self.piece_ids = np.array(
            [self.ids.setdefault(each, len(self.ids)) for each in self.letters]
        )

    def __call__(self, pieces: Sequences) -> Sequences:
        is_last = ~self.continues[pieces.values]
        is_last[pieces.offsets[1:][pieces.lengths > 0] - 1] = True  # An output may end mid-word.
        lasts = np.flatnonzero(is_last)
        sizes = np.diff(lasts, prepend=-1)
        words = self.piece_ids[pieces.values[lasts]]
        if (is_split := sizes > 1).any():
            letters = self.letters[pieces.values[np.repeat(is_split, sizes)]]
            spelled = np.add.reduceat(letters, np.cumsum(sizes[is_split]) - sizes[is_split])
            ids = dict(self.ids)  # A copy, so that memory does not grow with the samples.
            words[is_split] = [ids.setdefault(word, len(ids)) for word in spelled]
        return Sequences(words, np.searchsorted(lasts, pieces.offsets))
