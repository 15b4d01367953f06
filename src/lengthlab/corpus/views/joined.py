"""Long training pairs made of short ones."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from lengthlab.config.base import Span
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences, in_chunks, within
from lengthlab.corpus.views.interface import ArrayView
from lengthlab.corpus.views.registry import view
from lengthlab.corpus.vocabulary import Vocabulary


@view
class Joined(ArrayView):
    """Consecutive pairs whose targets' lengths are in `parts`, joined until they reach `span`."""

    kind: Literal["joined"] = "joined"
    parts: Span
    span: Span

    @property
    def label(self) -> str:
        return f"joined-{self.parts[0]}-{self.parts[1]}-to-{self.span[0]}-{self.span[1]}"

    def training_chunks(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[Encoded]:
        group: list[int] = []  # the rows of the join under way
        total = 0
        for chunk in in_chunks(np.flatnonzero(within(data.target.lengths, self.parts))):
            rows: list[int] = []
            ends = [0]
            for row, length in zip(
                chunk.tolist(), data.target.lengths[chunk].tolist(), strict=True
            ):
                if total + length > self.span[1]:
                    continue
                group.append(row)
                total += length
                if total >= self.span[0]:
                    rows += group
                    ends.append(len(rows))
                    group, total = [], 0
            # Dropping the offsets inside each group joins its pairs.
            parts = data.take(np.array(rows, np.int64))
            sides = (parts.source, parts.target, parts.word_sizes)
            yield Encoded(*(Sequences(side.values, side.offsets[ends]) for side in sides))
