"""Sources that announce their length."""

from typing import Literal

import numpy as np

from lengthlab.config.base import Positive, SomeOf
from lengthlab.corpus.encoded import Encoded, encode_pairs
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.interface import ArrayView, TextTools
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

        tags = vocabulary_size + self._buckets(data)
        return Encoded(prepended(data.source, tags), data.target, prepended(data.word_sizes, 1))

    def source_text(self, text: str, tools: TextTools) -> str:
        """A pretrained model has no ids to spare, so its tag is the bucket's edge: `20: ...`."""
        [pair] = encode_pairs([(" ".join(tools.source.words(text)), "")], tools.pieces)
        return f"{sorted(self.edges)[self._buckets(pair)[0]]}: {text}"

    def _buckets(self, data: Encoded) -> np.ndarray:
        return np.searchsorted(sorted(self.edges)[:-1], data.source.lengths)
