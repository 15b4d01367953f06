"""Riley & Chiang's truncation of the source."""

from difflib import SequenceMatcher
from typing import Any, Literal

import numpy as np
from pydantic import Field

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.spacing import spelling
from lengthlab.corpus.views.interface import ArrayView, TextTools
from lengthlab.corpus.views.registry import view


def kept_words(words: Any, percent: int) -> Any:
    """How many of so many words are kept, rounded up. Floats would give 56 for 55% of 100."""
    return (words * percent + 99) // 100


@view
class Prefix(ArrayView):
    """The first `percent` of each source's words."""

    kind: Literal["prefix"] = "prefix"
    percent: int = Field(ge=0, le=100)
    """The share of each source's words that is kept, in training and in testing."""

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
        return _first_words(text, words, kept_words(len(words), self.percent))


def _first_words(text: str, words: list[str], count: int) -> str:
    """The text as it was typed, up to the end of the first `count` of its words.

    For example, 2 of the words [It, 's, here, .] give "It's".
    """
    if count >= len(words):
        return text
    spellings = list(map(spelling, words))
    places = [place for place, character in enumerate(text) if not character.isspace()]
    typed, tokenised = "".join(text.split()), "".join(spellings)
    kept = sum(map(len, spellings[:count]))  # characters other than spaces
    if kept and typed != tokenised:
        kept = _aligned(kept, tokenised, typed)
    return text[: places[kept - 1] + 1] if kept else ""


def _aligned(place: int, tokenised: str, typed: str) -> int:
    """Where normalising changed some characters, the place in `typed` that matches `place`."""
    spans = SequenceMatcher(None, tokenised, typed, autojunk=False).get_opcodes()
    _, start, stop, typed_start, typed_stop = next(span for span in spans if span[2] >= place)
    return typed_stop if place == stop else min(typed_start + place - start, typed_stop)
