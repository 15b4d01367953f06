"""The settings of a string-editing study."""

from collections.abc import Mapping
from typing import Literal

from pydantic import ValidationError

from lengthlab.config.base import Name, Positive, Span, require_known
from lengthlab.config.corpora import Corpus, Split
from lengthlab.config.parts import LONGER, EditingPart, StringBuckets
from lengthlab.config.recipes import CommonRecipe
from lengthlab.studies.settings import Study


def buckets_of(test_set: Split) -> list[Span]:
    """The buckets of its strings, the shortest first."""
    parts = (part for part in test_set.parts if isinstance(part, EditingPart))
    return sorted({bucket for part in parts for bucket in part.buckets})


class EditingStudy(Study):
    """A model for each task. Each task is a corpus."""

    kind: Literal["editing"]
    task_epochs: dict[Name, Positive] = {}
    test_buckets: StringBuckets = ()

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
        test_sets = (each for corpus in corpora.values() for each in corpus.test_sets.values())
        longest = max(high for each in test_sets for _, high in buckets_of(each))
        needed = longest + 2  # for a pushed digit and the end token
        for name, recipe in recipes.items() if longest > LONGER[1] else ():
            allowed = self.max_length or recipe.written_max_length
            if allowed and allowed < needed:
                raise ValueError(
                    f"test_buckets: the recipe {name} would be cut off at max_length {allowed}; "
                    f"give the study a max_length of at least {needed}"
                )
