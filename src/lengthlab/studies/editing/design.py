"""A string-editing study: its settings, its models and its test slices."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Literal

import numpy as np
from pydantic import ValidationError

from lengthlab.config.base import Name, Positive, SomeOf, Span, require_known
from lengthlab.config.corpora import Corpus, Split
from lengthlab.config.parts import LONGER, EditingPart, StringBuckets
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.corpus.generated import HEADER_WORDS
from lengthlab.corpus.sequences import within
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.studies.design import Design
from lengthlab.studies.settings import Study


def buckets_of(test_set: Split) -> list[Span]:
    """The buckets of a test set's strings, the shortest first."""
    parts = (part for part in test_set.parts if isinstance(part, EditingPart))
    return sorted({bucket for part in parts for bucket in part.buckets})


class EditingStudy(Study):
    """A model for each task. Each task is a corpus."""

    kind: Literal["editing"]
    beams: SomeOf[BeamSize] = (1, 4)
    task_epochs: dict[Name, Positive] = {}
    """Replaces the recipe's `max_epochs` for some tasks: `{all: 17}`."""
    test_buckets: StringBuckets = ()
    """Lengths to test beyond 0-10, 11-15 and 16-20, such as `[28-32, 56-60]`."""

    def as_tested(self, corpus: Corpus) -> Corpus:
        if not self.test_buckets or corpus.test_formats != {EditingPart}:
            return corpus
        parts = (part for split in corpus.test_sets.values() for part in split.parts)
        if any(getattr(part, "further_buckets", None) for part in parts):
            raise ValueError("test_buckets: a corpus has its own further_buckets; keep only one")
        try:
            return corpus.with_test_parts(further_buckets=sorted(self.test_buckets))
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"test_buckets: {cause}") from None

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        for name, corpus in corpora.items():
            if corpus.test_formats != {EditingPart} or corpus.merges:
                raise ValueError(f"corpora: {name} is not a string-editing task")
        require_known("task_epochs", "task", self.task_epochs, list(corpora))
        test_sets = (split for corpus in corpora.values() for split in corpus.test_sets.values())
        longest = max(high for split in test_sets for _, high in buckets_of(split))
        if longest <= LONGER[1]:
            return
        needed = longest + 2  # for a pushed digit and the end token
        for name, recipe in recipes.items():
            allowed = self.max_length or recipe.written_max_length
            if allowed and allowed < needed:
                raise ValueError(
                    f"test_buckets: the recipe {name} would be cut off at max_length {allowed}; "
                    f"give the study a max_length of at least {needed}"
                )


def slice_name(bucket: Span) -> str:
    """A bucket's name in scores.csv: length-11-15."""
    return f"length-{bucket[0]}-{bucket[1]}"


class EditingDesign(Design[EditingStudy]):
    """One model for each task, tested on each bucket of lengths and on each length."""

    settings_class = EditingStudy
    paper = "Variš & Bojar 2021"
    cures = ("C1",)
    quality = "accuracy"

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        for full in self.full_models():
            epochs = self.study.task_epochs.get(full.corpus.name)
            recipe = full.recipe.amended({"max_epochs": epochs}) if epochs else full.recipe
            yield "full", replace(full, recipe=recipe)

    @property
    def buckets(self) -> list[Span]:
        """The buckets that any of its tasks is tested on, the shortest first."""
        splits = (test.text.definition for test in self.tests.values())
        return sorted({bucket for split in splits for bucket in buckets_of(split)})

    def examples(self, test: TestSet) -> tuple[int, ...]:
        """The first strings are all short, so the default is the first of each bucket."""
        part = test.text.definition.parts[0]
        if "examples" in self.study.model_fields_set or not isinstance(part, EditingPart):
            return self.study.examples
        return tuple(accumulate(map(part.size, part.buckets[:-1]), initial=1))

    def slices(self, test: TestSet) -> dict[str, np.ndarray]:
        lengths = test.arrays.word_sizes.lengths - HEADER_WORDS
        return {
            **super().slices(test),
            **{slice_name(bucket): within(lengths, bucket) for bucket in self.buckets},
            **{f"length-{length}": lengths == length for length in np.unique(lengths)},
        }
