"""What a view is: a change to words, or for speed to whole arrays of tokens."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded, encode_pairs
from lengthlab.corpus.pairs import TextPair
from lengthlab.corpus.sequences import in_chunks
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.plugins.components import Component
from lengthlab.plugins.seeding import restoring_global_generators

Words = list[str]
_PAIRS_TO_INSPECT = 1_000


class TextTools(NamedTuple):
    """What a view needs in order to change text, which is what a pretrained model reads."""

    source: Tokeniser
    target: Tokeniser
    vocabulary: Vocabulary | None  # the corpus's, for a model that is trained on it

    @classmethod
    def of(cls, settings: Tokenisation, vocabulary: Vocabulary | None) -> "TextTools":
        """The tools for a corpus with these settings."""
        source, target = Tokeniser(settings, settings.source), Tokeniser(settings, settings.target)
        return cls(source, target, vocabulary)

    @property
    def pieces(self) -> Vocabulary:
        assert self.vocabulary is not None
        return self.vocabulary


class View(Component):
    """A pure change to the pairs. Override `change_source`, `change_pair`, or both.

    Unlike a function, a subclass must seed any random choice itself.
    """

    one_needed = ("change_source", "change_pair", "training_chunks")

    def change_source(self, source: Words) -> Words:
        """The change to every source: in train, dev and test, and in text to translate."""
        return source

    def change_pair(self, source: Words, target: Words) -> tuple[Words, Words] | None:
        """A further change to each training pair; None drops it. It never sees a reference."""
        return source, target

    @property
    def is_whole_corpus(self) -> bool:
        """Whether it is by definition the corpus itself, and so shares the all-data model."""
        return False

    @property
    def changes_held_out(self) -> bool:
        """Whether a model needs it after training, to read a source."""
        return type(self).change_source is not View.change_source

    @property
    def tags(self) -> int:
        """How many source ids it adds after the vocabulary's."""
        return 0

    def held_out(self, pairs: Iterable[TextPair], vocabulary: Vocabulary) -> Encoded:
        """Tokenised dev or test pairs, as the model sees them."""
        changed = (
            (" ".join(self.change_source(source.split())), target) for source, target in pairs
        )
        return Encoded.joined(encode_pairs(changed, vocabulary))

    def training_chunks(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[Encoded]:
        """The training pairs, as the model sees them."""
        changed = (self.change_pair(*pair) for pair in self._word_pairs(data, vocabulary))
        kept = ((" ".join(pair[0]), " ".join(pair[1])) for pair in changed if pair is not None)
        return encode_pairs(kept, vocabulary)

    def _word_pairs(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[tuple[Words, Words]]:
        for source, target in zip(data.source, data.target, strict=True):
            yield self.change_source(vocabulary.words(source)), vocabulary.words(target)

    def source_text(self, text: str, tools: TextTools) -> str:
        """`change_source` for a pretrained model. Text that it leaves alone stays as typed."""
        if not self.changes_held_out:
            return text
        words = tools.source.words(text)
        with restoring_global_generators():
            return _retyped(text, words, self.change_source(list(words)), tools.source)

    def training_texts(
        self, texts: Iterable[TextPair], data: Encoded, tools: TextTools
    ) -> Iterator[TextPair]:
        """`training_chunks` for a pretrained model. `texts` are the pairs of `data` as typed."""
        if type(self).training_chunks is not View.training_chunks:
            # Such a view works on pieces, so the text as typed cannot be followed through it.
            for chunk in self.training_chunks(data, tools.pieces):
                for source_ids, target_ids in zip(chunk.source, chunk.target, strict=True):
                    source, target = tools.pieces.words(source_ids), tools.pieces.words(target_ids)
                    yield tools.source.text(source), tools.target.text(target)
            return
        for source_text, target_text in texts:
            source, target = tools.source.words(source_text), tools.target.words(target_text)
            changed = self.change_pair(self.change_source(list(source)), list(target))
            if changed:
                yield (
                    _retyped(source_text, source, changed[0], tools.source),
                    _retyped(target_text, target, changed[1], tools.target),
                )

    def caveats(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[str]:
        """What a reader should know about its effect on these training pairs."""
        first = data.take(np.arange(min(len(data), _PAIRS_TO_INSPECT)))
        for source, target in self._word_pairs(first, vocabulary):
            changed = self.change_pair(list(source), target)
            if changed is not None and list(changed[0]) != source:
                yield (
                    "changes the sources of training pairs, but not those of dev and test; "
                    "a function of `source` alone would change all three"
                )
                return

    def summary(self, data: Encoded) -> dict[str, int]:
        """Counts of its own, for the summary of its training pairs."""
        return {}


def _retyped(text: str, words: Words, changed: Words, tokeniser: Tokeniser) -> str:
    """The text of the changed words. If they are still its `words`, it stays as it was typed."""
    return text if list(changed) == words else tokeniser.text(list(changed))


class ArrayView(View):
    """A view that works on token arrays in bulk, as tens of millions of pairs need."""

    def applied(self, data: Encoded, vocabulary_size: int) -> Encoded:
        """The pairs of any split after the change."""
        return data

    def training_rows(self, data: Encoded) -> np.ndarray:
        """The rows of the pairs to train on, in rising order."""
        return np.arange(len(data))

    @property
    def changes_held_out(self) -> bool:
        return type(self).applied is not ArrayView.applied

    def held_out(self, pairs: Iterable[TextPair], vocabulary: Vocabulary) -> Encoded:
        return self.applied(super().held_out(pairs, vocabulary), len(vocabulary))

    def training_chunks(self, data: Encoded, vocabulary: Vocabulary) -> Iterator[Encoded]:
        for rows in in_chunks(self.training_rows(data)):
            yield self.applied(data.take(rows), len(vocabulary))

    def training_texts(
        self, texts: Iterable[TextPair], data: Encoded, tools: TextTools
    ) -> Iterator[TextPair]:
        for source, target in texts_at(texts, self.training_rows(data)):
            yield self.source_text(source, tools), target


def texts_at(texts: Iterable[TextPair], rising_rows: Iterable[int]) -> Iterator[TextPair]:
    """The pairs in these rows, in one pass."""
    numbered = enumerate(texts)
    for wanted in rising_rows:
        yield next(pair for row, pair in numbered if row == wanted)
