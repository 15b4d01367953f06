"""A finished study on one test set: the statistics of its systems, and the scores from them."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lengthlab.measures.interface import Outputs
from lengthlab.measures.metrics import Measures
from lengthlab.measures.statistics import Statistics, load_statistics, select, size
from lengthlab.models.opening import PRETRAINED
from lengthlab.results.intervals import LEAST_INPUTS, RESAMPLES, interval, resampling_weights
from lengthlab.results.scores import SCORE_COLUMNS, Key, MissingResultError
from lengthlab.studies.design import Design, Route
from lengthlab.studies.statistics_store import StatisticsStore

# Two searches may add up the same output's log-probability this differently.
_ROUNDING = 1e-3


class Results:
    """What a study's tables and claims are drawn from."""

    def __init__(self, design: Design[Any]) -> None:
        self.design, self.measures = design, Measures(design.study.measures)
        self.slices = {name: design.slices(test) for name, test in design.tests.items()}
        self.gaps = {
            key: gap
            for key, score in design.systems.items()
            if (gap := design.gap(score.decode.model))
        }
        loaders = {
            key: partial(load_statistics, Path(score.path))
            for key, score in design.systems.items()
            if key not in self.gaps
        }
        decoded = StatisticsStore(loaders)
        self.routes = design.routes(decoded)
        of_references = cache(self._of_references)
        routed = {key: partial(_routed, route, decoded) for key, route in self.routes.items()}
        references = {
            key._replace(decoder="reference"): partial(
                of_references, key.corpus, key.join, design.systems[key].decode.model.files().kind
            )
            for key in decoded
            if design.tests[key.corpus].has_references
        }
        self.statistics = StatisticsStore({**loaders, **routed, **references})

    def _of_references(self, corpus: str, join: int, model_kind: str) -> Statistics:
        """In the words that this kind of model's outputs are counted in."""
        test = self.design.tests[corpus].joined(join)
        sentences = test.sentences(cut_anew=model_kind == PRETRAINED)
        references = Outputs.references(sentences, test.corpus.settings.languages[1])
        return self.measures.statistics(references, of_references=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Its rows of scores.csv."""
        measured = chain(self.statistics.items(), self._beside_exact_search())
        rows = [row for key, statistics in measured for row in self._rows(key, statistics)]
        return pd.DataFrame(rows, columns=SCORE_COLUMNS)

    def _beside_exact_search(self) -> Iterator[tuple[Key, Statistics]]:
        """A beam errs where exact search found a more probable output, proven or not."""
        beams = self.design.study.beam_decoders()
        for key in self.statistics:
            if not (exact := self.statistics.get(key._replace(decoder="exact"))):
                continue
            own = self.statistics[key]
            if key.decoder in (*beams, "exact"):
                searched = slice(size(exact))
                yield (
                    key,
                    {
                        "searched_length": own["length"][searched],
                        "searched_reference_words": exact["reference_words"],
                    },
                )
            if key.decoder in beams:
                beaten = own["log_prob"][searched] < exact["log_prob"] - _ROUNDING
                yield key, {"search_errors": (beaten | (own["capped"][searched] > 0)).astype(float)}

    def data(self, corpus: str) -> str:
        """`generated` or `real`."""
        return "generated" if self.design.tests[corpus].corpus.settings.is_generated else "real"

    def slices_of(self, corpus: str, join: int) -> dict[str, np.ndarray]:
        """For each slice, which inputs are in it. Joined inputs have only the slice `all`."""
        slices = self.slices[corpus]
        return slices if join == 1 else {"all": slices["all"][::join]}

    def _rows(self, key: Key, statistics: Statistics) -> Iterator[tuple[Any, ...]]:
        design, data = self.design, self.data(key.corpus)
        *system, join = key
        for name, mask in self.slices_of(key.corpus, join).items():
            rows = np.flatnonzero(mask[: size(statistics)])
            if len(rows) >= (1 if name == "all" else design.smallest_slice):
                chosen = select(statistics, rows)
                for metric, value in self.measures.scores(chosen).items():
                    n = self.measures.sentences_counted(chosen, metric)
                    bounds = (np.nan, np.nan)
                    if design.has_intervals and n >= LEAST_INPUTS:
                        weights = resampling_weights(len(mask), RESAMPLES)[:, rows]
                        bounds = interval(self.measures.weighted(chosen, metric, weights))
                    measured = (name, metric, value, n, data, design.test_set)
                    yield design.name, *system, *measured, join, *bounds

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
            mask = self.slices_of(key.corpus, key.join).get(slice_name)
            if statistics is None or mask is None or not mask.any():
                raise MissingResultError(key, slice_name)
            rows = np.flatnonzero(mask[: size(statistics)][:limit])
            weights = resampling_weights(len(mask), resamples)
            chosen = weights if len(rows) == len(mask) else weights[:, rows]
            values.append(self.measures.weighted(select(statistics, rows), metric, chosen))
        return np.array(values)

    def setups(self) -> list[Key]:
        """One key for each corpus and recipe: its least smoothing, first seed and main beam."""
        found: dict[tuple[str, str], Key] = {}
        for key in self.design.systems:  # They come in that order.
            if key.recipe in self.design.recipes:
                setup = key._replace(view="full", decoder=self.design.study.main_beam, join=1)
                found.setdefault((key.corpus, key.recipe), setup)
        return list(found.values())


def _routed(route: Route, decoded: Mapping[Key, Statistics]) -> Statistics:
    routed = {name: values.copy() for name, values in decoded[next(iter(route))].items()}
    for key, members in route.items():
        rows = np.flatnonzero(members[: size(routed)])  # A decoder may have a limit.
        for name, values in routed.items():
            values[rows] = decoded[key][name][rows]
    return routed
