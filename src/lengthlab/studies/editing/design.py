"""Variš & Bojar's string editing: train on one range of lengths, test on three."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lengthlab.artifacts.experiments import Score
from lengthlab.config.studies import EditingStudy
from lengthlab.corpus.editing import HEADER_WORDS, LENGTH_BUCKETS
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.views import within
from lengthlab.studies.design import Design, Key

BUCKET_SLICES = {f"length-{low}-{high}": (low, high) for low, high in LENGTH_BUCKETS}


class EditingDesign(Design[EditingStudy]):
    def _systems(self) -> Iterator[tuple[Key, Score]]:
        for full in self.full_models():
            model = full
            if epochs := self.study.task_epochs.get(full.corpus.name):
                model = replace(full, recipe=full.recipe.amended({"max_epochs": epochs}))
            yield from self.decoded(model, "full", self.beams())

    def slices(self, test: Encoded) -> dict[str, np.ndarray]:
        lengths = test.word_sizes.lengths - HEADER_WORDS
        return {
            **super().slices(test),
            **{name: within(lengths, span) for name, span in BUCKET_SLICES.items()},
            **{f"length-{length}": lengths == length for length in np.unique(lengths)},
        }
