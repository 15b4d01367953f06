"""The text of test sentences and outputs, for example tables."""

from itertools import islice

from lengthlab.artifacts.experiments import Score
from lengthlab.artifacts.preparation import CorpusPlan
from lengthlab.corpus.pairs import TextPair, read_pairs
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.decoders.outputs import outputs_of


class Examples:
    def __init__(self, corpus: CorpusPlan, numbers: tuple[int, ...]) -> None:
        """`numbers` count test sentences from 1. Those past the end are left out."""
        last = max(numbers, default=0)
        texts = list(islice(read_pairs(corpus.text["test"].folder / "pairs.tsv"), last))
        words = list(islice(read_pairs(corpus.test.words.folder / "words.tsv"), last))
        self.pairs: dict[int, TextPair] = {n: texts[n - 1] for n in numbers if n <= len(texts)}
        self.source_words = {n: words[n - 1][0].split() for n in self.pairs}
        self.vocabulary = corpus.subwords.load()
        self.tokeniser = Tokeniser(corpus.settings.tokenisation, corpus.settings.target)

    def outputs(self, score: Score | None, number: int, most: int = 1) -> list[str]:
        found = outputs_of(score.decode.folder / "outputs.npz", number - 1) if score else []
        return [self.tokeniser.text(self.vocabulary.words(tokens)) for tokens in found[:most]]
