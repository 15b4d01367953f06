"""The corpora and test sets of a run, and the way to their artifacts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from lengthlab.artifacts.preparation import (
    Cleaned,
    EncodedShard,
    Overlap,
    Subwords,
    Text,
    Tokenised,
    TrainingArrays,
    ViewArrays,
)
from lengthlab.config.corpora import PLAIN_TEST, Corpus, Split
from lengthlab.corpus.pairs import read_pairs
from lengthlab.corpus.views.interface import View
from lengthlab.measures.interface import Sentence


@dataclass(frozen=True, eq=False)
class CorpusPlan:
    """One corpus of a run, and the way to its artifacts."""

    name: str
    settings: Corpus
    root: Path
    digests: dict[str, str]  # of the user's own files, by their digest_key

    def chosen(self, *keys: str) -> dict[str, Any]:
        """Those of these settings that are off their defaults."""
        return self.settings.model_dump(mode="json", include=set(keys), exclude_defaults=True)

    @property
    def title(self) -> str:
        """Its name for a reader, which says if it is generated."""
        if self.name == "generated" and self.settings.is_generated:
            return "generated language"
        return self.name + (" (generated)" if self.settings.is_generated else "")

    @cached_property
    def splits(self) -> dict[str, Split]:
        """`train`, `dev`, and `test` or a `test-NAME` for each named test set."""
        tests = {test.split: self.settings.test_sets[name] for name, test in self.tests.items()}
        return {"train": self.settings.train, "dev": self.settings.dev, **tests}

    @cached_property
    def text(self) -> dict[str, Text]:
        return {split: Text(self, split) for split in self.splits}

    @cached_property
    def cleaned(self) -> Cleaned:
        return Cleaned(self)

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self)

    @cached_property
    def train(self) -> TrainingArrays:
        return TrainingArrays(self)

    @cached_property
    def dev(self) -> EncodedShard:
        return EncodedShard(self, "dev", 0)

    @cached_property
    def tests(self) -> dict[str, "TestSet"]:
        return {name: TestSet(self, name) for name in self.settings.test_sets}

    def viewed(self, view: View) -> TrainingArrays | ViewArrays:
        """The training pairs of a view."""
        return self.train if view.is_whole_corpus else ViewArrays(self, view)


@dataclass(frozen=True, eq=False)
class TestSet:
    """One test set of a corpus, and the way to its artifacts."""

    corpus: CorpusPlan
    name: str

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
    def encoded(self) -> EncodedShard:
        return EncodedShard(self.corpus, self.split, 0)

    @property
    def words(self) -> Tokenised:
        return self.encoded.words

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap(self.corpus, self.split)

    def sentences(self, limit: int | None = None) -> list[Sentence]:
        """Its first sentences, once they have been prepared."""
        pairs = zip(
            read_pairs(Path(self.text.path)), read_pairs(Path(self.words.path)), strict=True
        )
        return [Sentence(*text, words[1].split()) for text, words in islice(pairs, limit)]
