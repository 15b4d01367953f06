"""The corpora and test sets of a run. They tie the stages of preparation together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from lengthlab.config.corpora import PLAIN_TEST, Split
from lengthlab.config.tokenisation import bleu_tokeniser
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair, in_joins
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.views.interface import View
from lengthlab.measures.interface import Sentence
from lengthlab.measures.quality import signatures
from lengthlab.stages.prepare import (
    Cleaned,
    EncodedShard,
    LearnedSpacing,
    Subwords,
    Tokenised,
    TrainingArrays,
)
from lengthlab.stages.read import Overlap, RunCorpus, Text
from lengthlab.stages.view import ViewArrays
from lengthlab.storage import read_json


@dataclass(frozen=True, eq=False)
class CorpusPlan(RunCorpus):
    """One corpus of a run, and its artifact at each stage."""

    @property
    def title(self) -> str:
        """Its name for a reader, which says if it is generated."""
        if self.name == "generated" and self.settings.is_generated:
            return "generated language"
        return self.name + (" (generated)" if self.settings.is_generated else "")

    @cached_property
    def splits(self) -> dict[str, Split]:
        """`train` and `dev` if it has them, and `test` or a `test-NAME` for each named test set."""
        tests = {test.split: self.settings.test_sets[name] for name, test in self.tests.items()}
        splits = {"train": self.settings.train, "dev": self.settings.dev, **tests}
        return {name: split for name, split in splits.items() if split}

    @cached_property
    def text(self) -> dict[str, Text]:
        return {name: Text(self, name, split) for name, split in self.splits.items()}

    @cached_property
    def cleaned(self) -> Cleaned:
        return Cleaned(self, self.text["train"])

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self, self.cleaned)

    @cached_property
    def spacing(self) -> LearnedSpacing | None:
        """How its targets are spaced, or None if its words alone say where the spaces are."""
        settings = self.settings
        is_needed = settings.tokeniser == "moses" and not settings.marks_spaces(settings.target)
        return LearnedSpacing(self, self.cleaned) if is_needed else None

    @property
    def has_references(self) -> bool:
        return any(test.has_references for test in self.tests.values())

    @property
    def bleu_tokeniser(self) -> str:
        return bleu_tokeniser(self.settings.languages[1], self.settings.bleu_tokeniser)

    def signatures(self) -> dict[str, str]:
        """sacreBLEU's signature of each metric that this corpus gets."""
        return signatures(self.bleu_tokeniser) if self.has_references else {}

    @cached_property
    def train(self) -> TrainingArrays:
        return TrainingArrays(self, self.subwords)

    @cached_property
    def dev(self) -> EncodedShard:
        return EncodedShard(self, Tokenised(self, self.text["dev"]), self.subwords)

    @cached_property
    def tests(self) -> dict[str, "TestSet"]:
        return {name: TestSet(self, name) for name in self.settings.test_sets}

    def viewed(self, view: View) -> TrainingArrays | ViewArrays:
        """The training pairs of a view."""
        return self.train if view.is_whole_corpus else ViewArrays(self, self.train, view)


@dataclass(frozen=True, eq=False)
class TestSet:
    """One test set of a corpus, and its artifact at each stage."""

    corpus: CorpusPlan
    name: str
    join: int = 1  # how many consecutive sentences make one input

    @property
    def split(self) -> str:
        return "test" if self.name == PLAIN_TEST else f"test-{self.name}"

    @property
    def title(self) -> str:
        """Its corpus's name for a reader, and its own if it was given one."""
        return self.corpus.title + ("" if self.name == PLAIN_TEST else f", {self.name}")

    @property
    def text(self) -> Text:
        return self.corpus.text[self.split]

    @cached_property
    def raw_text(self) -> Text:
        """Its text with the references as they were published. Usually that is `text` itself."""
        return replace(self.text, is_raw=True)

    @cached_property
    def encoded(self) -> EncodedShard:
        return EncodedShard(self.corpus, self.words, self.corpus.subwords)

    @cached_property
    def arrays(self) -> Encoded:
        """Its pairs in the corpus's pieces, once they have been prepared."""
        return Encoded.open(self.encoded.folder)

    @cached_property
    def words(self) -> Tokenised:
        return Tokenised(self.corpus, self.text)

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap(self.corpus, self.corpus.text["train"], self.text)

    def seen_in_training(self) -> list[int]:
        """The numbers, from 1, of the sentences whose source the training text also holds."""
        numbers: list[int] = read_json(self.overlap.folder / Overlap.main_file)["test_sentences"]
        return numbers

    @property
    def has_references(self) -> bool:
        return self.corpus.splits[self.split].has_targets

    def joined(self, join: int) -> "TestSet":
        """The same sentences, `join` at a time."""
        return self if join == self.join else replace(self, join=join)

    def pairs(self) -> Iterator[TextPair]:
        """Its inputs and their references, once they have been read."""
        return in_joins(self.text.pairs(), self.join)

    def sentences(self, limit: int | None = None, cut_anew: bool = False) -> list[Sentence]:
        """Its first inputs, once they have been prepared.

        Our models write each of the joined sentences in that sentence's own words. A pretrained
        model's output is cut into words as one text, and `cut_anew` does so to the test set.
        """
        words = in_joins(self.words.pairs(), self.join)
        settings = self.corpus.settings
        source_side = Tokeniser(settings, settings.source)
        target_side = Tokeniser(settings, settings.target)

        def counted(tokeniser: Tokeniser, text: str, tokenised: str) -> list[str]:
            if cut_anew:
                return tokeniser.counted_words(text)
            return [tokeniser.counted(word) for word in tokenised.split()]

        sentences = []
        for (source, reference), in_words in islice(zip(self.pairs(), words, strict=True), limit):
            source_words = counted(source_side, source, in_words[0])
            reference_words = counted(target_side, reference, in_words[1])
            sentences.append(
                Sentence(source, reference, reference_words, source_words, self.has_references)
            )
        return sentences
