"""Riley & Chiang's truncation of the source."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.views.cutting import first_words
from lengthlab.corpus.views.interface import ArrayView, TextTools
from lengthlab.corpus.views.registry import view


def kept_words(words: Any, percent: int) -> Any:
    """ceil(words * percent / 100) in integers; floats give 56 for 55% of 100."""
    return (words * percent + 99) // 100


@view
class Prefix(ArrayView):
    """The first `percent` of each source's words."""

    kind: Literal["prefix"] = "prefix"
    percent: int = Field(ge=0, le=100)

    @property
    def label(self) -> str:
        return f"{self.kind}-{self.percent}"

    @property
    def is_whole_corpus(self) -> bool:
        return self.percent == 100 and not self.plugin

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        rows = np.arange(len(data))
        sizes = data.word_sizes.take(rows, kept_words(data.word_sizes.lengths, self.percent))
        # Each source keeps as many pieces as its kept words have.
        running_total = np.concatenate([[0], np.cumsum(sizes.values)])
        pieces = np.diff(running_total[sizes.offsets])
        return Encoded(data.source.take(rows, pieces), data.target, sizes)

    def source_text(self, text: str, tools: TextTools) -> str:
        words = list(map(tools.source.unmarked, tools.source.words(text)))
        return first_words(text, words, kept_words(len(words), self.percent))
