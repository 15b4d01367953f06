"""The models and test slices of a string-editing study."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from lengthlab.artifacts.corpus import TestSet
from lengthlab.artifacts.models import PlannedModel
from lengthlab.config.base import Span
from lengthlab.config.parts import EditingPart
from lengthlab.corpus.editing import HEADER_WORDS, bucket_sizes
from lengthlab.corpus.sequences import within
from lengthlab.studies.design import Design
from lengthlab.studies.editing.settings import EditingStudy, buckets_of


def slice_name(bucket: Span) -> str:
    """A bucket's name in scores.csv: length-11-15."""
    return f"length-{bucket[0]}-{bucket[1]}"


class EditingDesign(Design[EditingStudy]):
    """One model for each task, tested on each bucket of lengths and on each length."""

    settings_class = EditingStudy
    paper = "Variš & Bojar 2021"
    cures = ("C1",)

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        for full in self.full_models():
            epochs = self.study.task_epochs.get(full.corpus.name)
            recipe = full.recipe.amended({"max_epochs": epochs}) if epochs else full.recipe
            yield "full", replace(full, recipe=recipe)

    @property
    def buckets(self) -> list[Span]:
        """Those that any of its tasks is tested on, the shortest first."""
        splits = (test.text.definition for test in self.tests.values())
        return sorted({bucket for split in splits for bucket in buckets_of(split)})

    def examples(self, test: TestSet) -> tuple[int, ...]:
        """The first strings are all short, so the default is the first of each bucket."""
        part = test.text.definition.parts[0]
        if "examples" in self.study.model_fields_set or not isinstance(part, EditingPart):
            return self.study.examples
        return tuple(accumulate(bucket_sizes(part)[:-1], initial=1))

    def caveats(self) -> Iterator[str]:
        limited = {key.decoder for key, score in self.systems.items() if score.decode.decoder.limit}
        if limited:
            yield (
                "The test strings come bucket by bucket, the shortest first. So with a limit, "
                f"{', '.join(sorted(limited))} may miss the longer buckets; compare by slice."
            )

    def slices(self, test: TestSet) -> dict[str, np.ndarray]:
        lengths = test.arrays.word_sizes.lengths - HEADER_WORDS
        return {
            **super().slices(test),
            **{slice_name(bucket): within(lengths, bucket) for bucket in self.buckets},
            **{f"length-{length}": lengths == length for length in np.unique(lengths)},
        }
