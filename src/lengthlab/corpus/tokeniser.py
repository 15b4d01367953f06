"""Text to words and back."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from lengthlab.config.tokenisation import Tokenisation, language_code
from lengthlab.corpus.letters import WholeLetters, folded
from lengthlab.corpus.spacing import Spacing, Typography, spaces_before, spelling

# Where characters are counted, nothing shows where a space belongs, so a model must write it.
# This starts each word that follows one.
SPACE_MARK = "␣"
_BY_RULES = Spacing()


class Tokeniser:
    """Cuts one language's text into words, and joins words into text."""

    def __init__(self, settings: Tokenisation, language: str, spacing: Spacing = _BY_RULES) -> None:
        self.settings, self.language, self.spacing = settings, language, spacing
        self._is_revised = settings.revises(language)
        self._marks_spaces = settings.marks_spaces(language)

    def words(self, text: str) -> list[str]:
        """The words that our models read and write, from which `text` gives the text back."""
        if self.settings.tokeniser == "spaces":
            return text.split()
        text = self.normalised(text)
        if not self._is_revised:
            return self._cut(text)
        words = self._whole_letters.words(text)
        if self._marks_spaces:
            spaces = spaces_before(" " + " ".join(text.split()), words)
            return [
                SPACE_MARK + word if is_spaced else word
                for is_spaced, word in zip(spaces, words, strict=True)
            ]
        return words

    def counted(self, word: str) -> str:
        """A word of one of our models, as measures see it."""
        return folded(self.unmarked(word)) if self._is_revised else word

    def counted_words(self, text: str) -> list[str]:
        """The words that measures see in any other model's text.

        No stored model depends on them, so every language gets the newest rules.
        """
        if self.settings.tokeniser == "spaces" or self.settings.word_rules == 1:
            return self.words(text)
        return self._whole_letters.words(folded(self.normalised(text)))

    def text(self, words: list[str]) -> str:
        """The words joined into text, with spaces where the corpus would have them."""
        if self.settings.tokeniser == "spaces":
            return " ".join(words)
        if not self._marks_spaces:
            return self.spacing.text(words, self._typography)
        text = ""
        for word in words:
            bare = self.unmarked(word)
            text += spelling(bare) if bare == word else " " + spelling(bare)
        return text.strip()

    def spacing_in(self, texts: Iterable[str]) -> Spacing:
        """The habits of spacing that these lines show."""
        return Spacing.learned(((text, self.words(text)) for text in texts), self._typography)

    def unmarked(self, word: str) -> str:
        """The word without its mark of a space."""
        return (word.removeprefix(SPACE_MARK) or word) if self._marks_spaces else word

    def normalised(self, text: str) -> str:
        """The text with the punctuation that our models learn to write."""
        if self.settings.normalises(self.language):
            return str(self._normaliser.normalize(text))
        return text

    def _cut(self, text: str) -> list[str]:
        """The words as the language's library cuts them."""
        if self.language != "zh":
            hyphens = self.settings.split_hyphens
            return list(self._moses.tokenize(text, aggressive_dash_splits=hyphens, escape=False))
        if self.settings.chinese == "characters":
            return str(self._character_splitter(text)).split()
        import rjieba

        return " ".join(rjieba.cut(text)).split()

    @cached_property
    def _typography(self) -> Typography:
        return Typography(language_code(self.language), splits_apostrophes=not self._is_revised)

    @cached_property
    def _whole_letters(self) -> WholeLetters:
        known = set() if self.language == "zh" else set(self._moses.IsAlnum)
        # Moses cuts l'école in two, but makes three words of any other language's İzmir'de.
        keeps_apostrophes = self._is_revised and self.language not in ("fr", "it")
        return WholeLetters(self._cut, known, self._marks_spaces, keeps_apostrophes)

    # Importing sacremoses takes longer than many jobs that never need it.
    @cached_property
    def _moses(self) -> Any:
        from sacremoses import MosesTokenizer

        # Its lists of Japanese and Korean letters hold punctuation too.
        is_neutral = self._is_revised and self.language in ("ja", "ko")
        return MosesTokenizer("xx" if is_neutral else self.language)

    @cached_property
    def _normaliser(self) -> Any:
        from sacremoses import MosesPunctNormalizer

        return MosesPunctNormalizer(self.language)

    @cached_property
    def _character_splitter(self) -> Any:
        from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

        return TokenizerZh()
