"""The settings of a string-editing study."""

from collections.abc import Mapping
from typing import Literal

from lengthlab.config.base import Name, Positive, require_known
from lengthlab.config.corpora import Corpus, EditingPart
from lengthlab.config.recipes import CommonRecipe
from lengthlab.studies.settings import Study


class EditingStudy(Study):
    """A model for each task. Each task is a corpus."""

    kind: Literal["editing"]
    task_epochs: dict[Name, Positive] = {}

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        for name, corpus in corpora.items():
            if corpus.test_formats != {EditingPart} or corpus.merges:
                raise ValueError(f"corpora: {name} is not a string-editing task")
        require_known("task_epochs", "task", self.task_epochs, list(corpora))
