"""Parallel text as piece ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lengthlab.corpus.pairs import TextPair
from lengthlab.corpus.sequences import Sequences, append_sequences
from lengthlab.corpus.subwords import word_encoder
from lengthlab.corpus.vocabulary import SIDES, Vocabulary

_CHUNK_PAIRS = 20_000


@dataclass(frozen=True)
class Encoded:
    """Sentence pairs as ids. No sequence holds its end token."""

    source: Sequences
    target: Sequences
    word_sizes: Sequences  # the number of pieces in each source word

    @classmethod
    def open(cls, folder: Path) -> "Encoded":
        return cls(*(Sequences.open(folder / field.name) for field in fields(cls)))

    @classmethod
    def joined(cls, chunks: Iterable["Encoded"]) -> "Encoded":
        """The pairs of all the chunks, in memory."""
        chunks = list(chunks)
        return cls(
            Sequences.joined([chunk.source for chunk in chunks]),
            Sequences.joined([chunk.target for chunk in chunks]),
            Sequences.joined([chunk.word_sizes for chunk in chunks]),
        )

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.source.take(rows), self.target.take(rows), self.word_sizes.take(rows))

    def lengths(self, side: str) -> np.ndarray:
        return (self.source if side == "source" else self.target).lengths


def write_encoded(folder: Path, chunks: Iterable[Encoded]) -> None:
    """Write the pairs a chunk at a time. The files are valid even with no chunk."""
    nothing = Sequences.of([])
    for chunk in chain([Encoded(nothing, nothing, nothing)], chunks):
        for field in fields(chunk):
            append_sequences(folder / field.name, getattr(chunk, field.name))


def encode_pairs(pairs: Iterable[TextPair], vocabulary: Vocabulary) -> Iterator[Encoded]:
    """Encode tokenised pairs, a chunk at a time."""
    encode_source, encode_target = (word_encoder(vocabulary, side) for side in SIDES)
    remaining = iter(pairs)
    while chunk := list(islice(remaining, _CHUNK_PAIRS)):
        sources = [list(map(encode_source, source.split())) for source, _ in chunk]
        targets = [list(map(encode_target, target.split())) for _, target in chunk]
        yield Encoded(
            Sequences.of([list(chain.from_iterable(words)) for words in sources]),
            Sequences.of([list(chain.from_iterable(words)) for words in targets]),
            Sequences.of([list(map(len, words)) for words in sources]),
        )
