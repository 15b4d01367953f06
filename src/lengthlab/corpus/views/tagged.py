"""Sources that announce their length."""

from typing import Literal

import numpy as np

from lengthlab.config.base import Positive, SomeOf
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.interface import ArrayView
from lengthlab.corpus.views.registry import view


@view
class Tagged(ArrayView):
    """A tag for its length bucket before each source; longer sources get the last tag."""

    kind: Literal["tagged"] = "tagged"
    edges: SomeOf[Positive]

    @property
    def label(self) -> str:
        return self.kind

    @property
    def tags(self) -> int:
        return len(self.edges)

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        def prepended(sequences: Sequences, first: np.ndarray | int) -> Sequences:
            values = np.insert(sequences.values, sequences.offsets[:-1], first)
            return Sequences.from_lengths(values, sequences.lengths + 1)

        tags = vocabulary_size + np.searchsorted(sorted(self.edges)[:-1], data.source.lengths)
        return Encoded(prepended(data.source, tags), data.target, prepended(data.word_sizes, 1))
