"""Long training pairs made of short ones."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal

import numpy as np

from lengthlab.config.base import Span
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair, joined_pair
from lengthlab.corpus.sequences import Sequences, in_chunks, within
from lengthlab.corpus.views.interface import ArrayView, TextTools, texts_at
from lengthlab.corpus.views.registry import view
from lengthlab.corpus.vocabulary import Vocabulary

_JOINS_IN_A_CHUNK = 10_000


@view
class Joined(ArrayView):
    """Consecutive pairs whose targets' lengths are in `parts`, joined until they reach `span`."""

    kind: Literal["joined"] = "joined"
    parts: Span
    span: Span

    @property
    def label(self) -> str:
        return f"joined-{self.parts[0]}-{self.parts[1]}-to-{self.span[0]}-{self.span[1]}"

    def _groups(self, data: Encoded) -> Iterator[list[int]]:
        """The rows of each join."""
        group: list[int] = []
        total = 0
        for chunk in in_chunks(np.flatnonzero(within(data.target.lengths, self.parts))):
            lengths = data.target.lengths[chunk].tolist()
            for row, length in zip(chunk.tolist(), lengths, strict=True):
                if total + length > self.span[1]:
                    continue
                group.append(row)
                total += length
                if total >= self.span[0]:
                    yield group
                    group, total = [], 0

    def training_chunks(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[Encoded]:
        groups = self._groups(data)
        while chunk := list(islice(groups, _JOINS_IN_A_CHUNK)):
            # Dropping the offsets inside each group joins its pairs.
            parts = data.take(np.fromiter(chain.from_iterable(chunk), np.int64))
            ends = np.cumsum([0, *map(len, chunk)])
            sides = (parts.source, parts.target, parts.word_sizes)
            yield Encoded(*(Sequences(side.values, side.offsets[ends]) for side in sides))

    def training_texts(
        self, texts: Iterable[TextPair], data: Encoded, tools: TextTools
    ) -> Iterator[TextPair]:
        parts = texts_at(texts, chain.from_iterable(self._groups(data)))
        for group in self._groups(data):
            yield joined_pair(islice(parts, len(group)))
