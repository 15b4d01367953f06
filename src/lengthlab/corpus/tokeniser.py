"""Text to words and back."""

from functools import cached_property
from typing import Any

from lengthlab.config.corpora import Tokenisation


class Tokeniser:
    """Cuts one language's text into words, and joins words into text."""

    def __init__(self, settings: Tokenisation, language: str) -> None:
        self.settings = settings
        self.language = language

    def words(self, text: str) -> list[str]:
        if self.settings.tokeniser == "spaces":
            return text.split()
        if self.language == "zh":
            return self._chinese_words(text)
        if self.settings.normalise_punctuation:
            text = self._normaliser.normalize(text)
        words: list[str] = self._moses.tokenize(
            text, aggressive_dash_splits=self.settings.split_hyphens, escape=False
        )
        return words

    def text(self, words: list[str]) -> str:
        if self.settings.tokeniser == "spaces":
            return " ".join(words)
        try:
            return str(self._detokeniser.detokenize(words, unescape=False))
        except (TypeError, IndexError):
            # sacremoses' Czech rules raise on rare sequences such as a' - li.
            neutral = type(self._detokeniser)("xx")
            return str(neutral.detokenize(words, unescape=False))

    def _chinese_words(self, text: str) -> list[str]:
        if self.settings.chinese == "characters":
            return str(self._character_splitter(text)).split()
        import rjieba

        return " ".join(rjieba.cut(text)).split()

    # Importing sacremoses takes longer than many jobs that never need it.
    @cached_property
    def _moses(self) -> Any:
        from sacremoses import MosesTokenizer

        return MosesTokenizer(self.language)

    @cached_property
    def _detokeniser(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self.language)

    @cached_property
    def _normaliser(self) -> Any:
        from sacremoses import MosesPunctNormalizer

        return MosesPunctNormalizer(self.language)

    @cached_property
    def _character_splitter(self) -> Any:
        from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

        return TokenizerZh()
