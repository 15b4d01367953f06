"""Two mappings between text and ids: through the corpus's pieces, and through bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded, encode_pairs
from lengthlab.corpus.lines import normalise
from lengthlab.corpus.sequences import NumberedWords, Sequences, numbered
from lengthlab.corpus.spacing import Spacing
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.views.interface import TextTools, View
from lengthlab.corpus.views.registry import Full
from lengthlab.corpus.vocabulary import CONTINUES, Vocabulary
from lengthlab.models.interface import Codec

_FULL = Full()


@dataclass(frozen=True)
class SubwordCodec(Codec):
    """Text is cut into words, and words into the pieces of the corpus's vocabulary."""

    vocabulary: Vocabulary
    tokenisation: Tokenisation
    view: View = _FULL
    spacing: Spacing = field(default_factory=Spacing)

    @property
    def unknown_token(self) -> int:
        return self.vocabulary.unknown_token

    @cached_property
    def _source_tokeniser(self) -> Tokeniser:
        return Tokeniser(self.tokenisation, self.tokenisation.source)

    @cached_property
    def _target_tokeniser(self) -> Tokeniser:
        return Tokeniser(self.tokenisation, self.tokenisation.target, self.spacing)

    def encode_sources(self, texts: Sequence[str]) -> Sequences:
        pairs = ((_tokenised(self._source_tokeniser, text), "") for text in texts)
        return self.view.held_out(pairs, self.vocabulary).source

    def as_read(self, source: str) -> str:
        [ids], size = self.encode_sources([source]), len(self.vocabulary)
        # The ids past the vocabulary are a view's tags.
        tags = [f"<tag {token - size + 1}>" for token in ids if token >= size]
        words = self.vocabulary.words(token for token in ids if token < size)
        return " ".join([*tags, self._source_tokeniser.text(words)])

    def encode_targets(self, texts: Sequence[str]) -> Sequences:
        pairs = (("", _tokenised(self._target_tokeniser, text)) for text in texts)
        return Encoded.joined(encode_pairs(pairs, self.vocabulary)).target

    def text(self, ids: Sequence[int]) -> str:
        return self._target_tokeniser.text(self.vocabulary.words(ids))

    def words(self, ids: Sequence[int]) -> list[str]:
        return list(map(self._target_tokeniser.counted, self.vocabulary.words(ids)))

    def words_in(self, text: str) -> list[str]:
        return list(map(self._target_tokeniser.counted, self._target_tokeniser.words(text)))

    def rewritten(self, text: str) -> str:
        return self._target_tokeniser.text(self._target_tokeniser.words(text))

    def token(self, index: int) -> str:
        return self.vocabulary.pieces[index].replace(CONTINUES, "@@")

    def word_ids(self, outputs: Sequences) -> Sequences:
        return self._numbering(outputs)

    @cached_property
    def _numbering(self) -> "_WordNumbering":
        return _WordNumbering(self.vocabulary, self._target_tokeniser.counted)


def _tokenised(tokeniser: Tokeniser, text: str) -> str:
    return " ".join(tokeniser.words(normalise(text)))


class _WordNumbering:
    """Undoes BPE in bulk. Two segmentations of one word get the same id."""

    def __init__(self, vocabulary: Vocabulary, counted: Callable[[str], str]) -> None:
        self.counted = counted
        self.continues = np.array([piece.endswith(CONTINUES) for piece in vocabulary.pieces])
        self.letters = np.array(
            [piece.removesuffix(CONTINUES) for piece in vocabulary.pieces], object
        )
        self.ids: dict[str, int] = {}
        self.piece_ids = np.array(
            [self.ids.setdefault(counted(word), len(self.ids)) for word in self.letters]
        )

    def __call__(self, pieces: Sequences) -> Sequences:
        ends_word = ~self.continues[pieces.values]
        ends_word[pieces.offsets[1:][pieces.lengths > 0] - 1] = True  # An output may end mid-word.
        word_ends = np.flatnonzero(ends_word)
        sizes = np.diff(word_ends, prepend=-1)  # the pieces in each word
        # A word of one piece has its id already. Only the others need to be spelled out.
        words = self.piece_ids[pieces.values[word_ends]]
        ids = dict(self.ids)  # A copy, so that memory does not grow with the samples.
        if (is_split := sizes > 1).any():
            letters = self.letters[pieces.values[np.repeat(is_split, sizes)]]
            spelled = np.add.reduceat(letters, np.cumsum(sizes[is_split]) - sizes[is_split])
            words[is_split] = [ids.setdefault(self.counted(word), len(ids)) for word in spelled]
        return NumberedWords(words, np.searchsorted(word_ends, pieces.offsets), list(ids))


@dataclass(frozen=True)
class ByteCodec(Codec):
    """For a model that has no tokeniser to offer. The ids 0 to 255 are the bytes of UTF-8."""

    tokenisation: Tokenisation
    view: View = _FULL
    vocabulary: Vocabulary | None = None  # the corpus's, for a view that counts pieces

    @cached_property
    def _tools(self) -> TextTools:
        return TextTools.of(self.tokenisation, self.vocabulary)

    def encode_sources(self, texts: Sequence[str]) -> Sequences:
        return self.encode_targets([self.as_read(text) for text in texts])

    def as_read(self, source: str) -> str:
        return self.view.source_text(normalise(source), self._tools)

    def encode_targets(self, texts: Sequence[str]) -> Sequences:
        return Sequences.of([list(normalise(text).encode()) for text in texts])

    def text(self, ids: Sequence[int]) -> str:
        return normalise(bytes(list(ids)).decode(errors="replace"))

    def words(self, ids: Sequence[int]) -> list[str]:
        return self.words_in(self.text(ids))

    def words_in(self, text: str) -> list[str]:
        return self._tools.target.counted_words(text)

    def rewritten(self, text: str) -> str:
        return normalise(text)

    def word_ids(self, outputs: Sequences) -> Sequences:
        return numbered(map(self.words, outputs))

    def token(self, index: int) -> str:
        return f"<{index:02x}>"

    def joined(self, outputs: Sequence[Sequence[int]]) -> list[int]:
        return self.encode_targets([" ".join(map(self.text, outputs))])[0]
