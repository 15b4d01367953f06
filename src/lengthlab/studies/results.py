"""A finished study: the statistics of its systems, and the scores drawn from them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import read_pairs
from lengthlab.measures.metrics import measure, weighted_metric
from lengthlab.measures.statistics import (
    Statistics,
    load_statistics,
    select,
    shape_statistics,
    size,
)
from lengthlab.measures.words import numbered
from lengthlab.results.intervals import RESAMPLES, resampling_weights
from lengthlab.studies.design import Design, Key

SCORE_COLUMNS = ["study", *Key._fields, "slice", "metric", "value", "n", "data"]


class MissingResultError(LookupError):
    """The study has no such system or slice."""


class Results:
    def __init__(self, design: Design[Any]) -> None:
        self.design = design
        self.tests = {name: Encoded.open(each.test.folder) for name, each in design.corpora.items()}
        self.slices = {name: design.slices(test) for name, test in self.tests.items()}
        stored = {
            key: load_statistics(score.folder / "statistics.npz")
            for key, score in design.systems.items()
        }
        self.gaps = {
            key: gap for key, score in design.systems.items() if (gap := design.gap(score))
        }
        decoded = {key: each for key, each in stored.items() if each and key not in self.gaps}
        references = {name: self._reference_statistics(name) for name in design.corpora}
        self.statistics: dict[Key, Statistics] = {
            **decoded,
            **design.combined_systems(decoded, self.tests),
            **{key._replace(decoder="reference"): references[key.corpus] for key in decoded},
        }

    def _reference_statistics(self, corpus: str) -> Statistics:
        pairs = read_pairs(self.design.corpora[corpus].test.words.folder / "words.tsv")
        statistics = shape_statistics(numbered(target.split() for _, target in pairs))
        return {**statistics, "reference_words": statistics["length"]}

    @cached_property
    def scores(self) -> pd.DataFrame:
        measured = [*self.statistics.items(), *self.design.comparisons(self.statistics)]
        rows = [row for key, statistics in measured for row in self._rows(key, statistics)]
        return pd.DataFrame(rows, columns=SCORE_COLUMNS)

    def _rows(self, key: Key, statistics: Statistics) -> Iterator[tuple[Any, ...]]:
        data = "generated" if self.design.corpora[key.corpus].settings.is_generated else "real"
        for name, mask in self.slices[key.corpus].items():
            if len(rows := np.flatnonzero(mask[: size(statistics)])):
                for metric, value in measure(select(statistics, rows)).items():
                    yield self.design.name, *key, name, metric, value, len(rows), data

    def resampled(
        self,
        key: Key,
        metric: str,
        slice_name: str = "all",
        limit: int | None = None,
        resamples: int = RESAMPLES,
    ) -> np.ndarray:
        """[seeds, 1 + resamples] over the study's seeds, whatever the key's own is.

        All systems, slices and limits of a corpus share the same draws, so they are paired.
        """
        values = []
        for seed in sorted(self.design.study.seeds):
            statistics = self.statistics.get(key._replace(seed=seed))
            mask = self.slices[key.corpus].get(slice_name)
            if statistics is None or mask is None or not mask.any():
                raise MissingResultError(key, slice_name)
            rows = np.flatnonzero(mask[: size(statistics)][:limit])
            weights = resampling_weights(len(mask), resamples)
            chosen = weights if len(rows) == len(mask) else weights[:, rows]
            values.append(weighted_metric(select(statistics, rows), metric, chosen))
        return np.array(values)

    def setups(self) -> list[Key]:
        """One key for each corpus and recipe: its least smoothing, first seed and main beam."""
        found: dict[tuple[str, str], Key] = {}
        for model in self.design.full_models():
            smoothing, beam = model.recipe.label_smoothing, self.design.study.main_beam
            key = Key(model.corpus.name, "full", model.recipe_name, smoothing, model.seed, beam)
            found.setdefault((key.corpus, key.recipe), key)
        return list(found.values())
