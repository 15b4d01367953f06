"""A finished study on one test set: the statistics of its systems, and the scores from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.decoders.outputs import read_outputs
from lengthlab.lazy import pd
from lengthlab.measures.interface import Outputs, Statistics, load_statistics, select, size
from lengthlab.measures.metrics import Measures
from lengthlab.measures.mode import Pieces, foretold_statistics, found_statistics
from lengthlab.results.intervals import (
    RESAMPLES,
    interval,
    resampling_weights,
    widened,
)
from lengthlab.results.scores import SCORE_COLUMNS, Key, MissingResultError
from lengthlab.results.verdicts import Part
from lengthlab.studies.design import Design, Route
from lengthlab.studies.settings import BY_LENGTH

# How many systems' statistics stay in memory. On the paper's test sets, each takes 4 MB.
_KEPT = 48
# Two searches may add up the same output's log-probability this differently.
_ROUNDING = 1e-3


class StatisticsStore(Mapping[Key, Statistics]):
    """Each system's statistics, made when they are asked for. Callers must not change them."""

    def __init__(self, makers: Mapping[Key, Callable[[], Statistics]]) -> None:
        self._keys = makers.keys()
        self._made = lru_cache(_KEPT)(lambda key: makers[key]())

    def __getitem__(self, key: Key) -> Statistics:
        return self._made(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class Results:
    """What a study's tables, claims, findings and caveats are drawn from."""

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
        routed = {key: partial(_routed, route, decoded) for key, route in self.routes.items()}
        references, of_references = {}, cache(self._of_references)
        for key in decoded:
            if design.tests[key.corpus].has_references:
                cut_anew = design.systems[key].decode.model.files().has_own_tokens
                maker = partial(of_references, key.corpus, key.join, cut_anew)
                references[key._replace(decoder="reference")] = maker
        self.statistics = StatisticsStore({**loaders, **routed, **references})

    def _of_references(self, corpus: str, join: int, cut_anew: bool) -> Statistics:
        """The references' statistics, in the words that a model's outputs are counted in."""
        test = self.design.tests[corpus].joined(join)
        sentences = test.sentences(cut_anew=cut_anew)
        references = Outputs.references(sentences, test.corpus.settings.languages[1])
        # New measures, so that a plug-in's random draws do not depend on the order of systems.
        return Measures(self.design.study.measures).statistics(references, of_references=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The study's rows of scores.csv."""
        rows: list[tuple[Any, ...]] = []
        for key, statistics in self.statistics.items():
            rows += self._rows(key, statistics)
        for key in self.statistics:
            for statistics in chain(self._beside_exact(key), self._beside_samples(key)):
                rows += self._rows(key, statistics)
        return pd.DataFrame(rows, columns=SCORE_COLUMNS)

    def _beside_exact(self, key: Key) -> Iterator[Statistics]:
        """The statistics of a beam, or of exact search, on the sentences that the latter ran on."""
        is_beam = key.decoder in self.design.study.beam_decoders()
        if not (is_beam or key.decoder == "exact"):
            return
        if not (exact := self.statistics.get(key._replace(decoder="exact"))):
            return
        system, searched = self.statistics[key], slice(size(exact))
        yield {
            "searched_length": system["length"][searched],
            "searched_reference_words": exact["reference_words"],
        }
        if is_beam:
            # A beam errs where exact search found a more probable output, proven or not.
            beaten = system["log_prob"][searched] < exact["log_prob"] - _ROUNDING
            yield {"search_errors": (beaten | (system["capped"][searched] > 0)).astype(float)}

    def _beside_samples(self, key: Key) -> Iterator[Statistics]:
        """With `explain`, the statistics of a search for the mode, on the sampled sentences."""
        study = self.design.study
        if not (study.explain and key.decoder in (BY_LENGTH, "exact")):
            return
        if key not in self.design.systems:  # A routed system has no samples of its own.
            return
        sample, beam = (key._replace(decoder=name) for name in ("sample", study.main_beam))
        count = min(map(self.sentences, (key, sample, key._replace(decoder=BY_LENGTH))))
        samples = self._pieces(sample, count)
        if key.decoder == BY_LENGTH:
            yield foretold_statistics(samples, self._pieces(beam, count))
        yield found_statistics(samples, self._pieces(key, count))

    @cached_property
    def _pieces(self) -> Callable[[Key, int], Pieces]:
        """A system's lengths in pieces, which scores do not hold, for its first sentences."""

        @cache
        def read(key: Key, count: int) -> Pieces:
            path = Path(self.design.systems[key].decode.path)
            return Pieces.of(read_outputs(path, range(count)), count)

        return read

    def data(self, corpus: str) -> str:
        """The column `data` of scores.csv: `generated` or `real`."""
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
                resampled = self.measures.all_weighted(chosen, _weights(len(mask), rows))
                for metric, value in self.measures.scores(chosen).items():
                    n = self.measures.sentences_counted(chosen, metric)
                    bounds = interval(self._widened(resampled[metric], chosen, metric))
                    measured = (name, metric, value, n, data, design.test_set)
                    yield design.name, *system, *measured, join, *bounds

    def _widened(self, values: np.ndarray, statistics: Statistics, metric: str) -> np.ndarray:
        return widened(values, self.measures.sentences_measured(statistics, metric))

    def seeds_of(self, key: Key) -> list[Key]:
        """The system's key for each seed that ran it. A remedy or a baseline has one."""
        seeds = self.design.study.seeds if key.recipe in self.design.recipes else [key.seed]
        keys = (key._replace(seed=seed) for seed in sorted(seeds))
        return [seeded for seeded in keys if seeded in self.statistics]

    def sentences(self, key: Key) -> int:
        """How many inputs a system decoded: 0 if the study lacks it."""
        return size(self.statistics.get(key, {}))

    def resampled(
        self,
        key: Key,
        metric: str,
        slice_name: str = "all",
        limit: int | None = None,
        resamples: int = RESAMPLES,
    ) -> np.ndarray:
        """[seeds, 1 + resamples] over the seeds that ran the system, whatever the key's own is.

        All systems, slices and limits of a corpus share the same draws, so they are paired.
        """
        mask = self.slices_of(key.corpus, key.join).get(slice_name)
        if mask is None or not (seeds := self.seeds_of(key)):
            raise MissingResultError(key, slice_name)
        values = []
        for seeded in seeds:
            statistics = self._statistics_with(metric, seeded)
            rows = np.flatnonzero(mask[: size(statistics)][:limit])
            if not len(rows):
                raise MissingResultError(key, slice_name)
            chosen, weights = select(statistics, rows), _weights(len(mask), rows, resamples)
            resampled = self.measures.weighted(chosen, metric, weights)
            values.append(self._widened(resampled, chosen, metric))
        return np.array(values)

    def _statistics_with(self, metric: str, key: Key) -> Statistics:
        filled_in = chain(self._beside_exact(key), self._beside_samples(key))
        for statistics in chain([self.statistics[key]], filled_in):
            if metric in self.measures.available(statistics):
                return statistics
        raise MissingResultError(key, metric)


def _weights(sentences: int, rows: np.ndarray, resamples: int = RESAMPLES) -> np.ndarray:
    """[1 + resamples, rows]: how often each resample of the whole test set drew these rows."""
    weights = resampling_weights(sentences, resamples)
    are_the_first = rows[-1] == len(rows) - 1  # Then there is no need for a large copy.
    return weights[:, : len(rows)] if are_the_first else weights[:, rows]


def _routed(route: Route, decoded: Mapping[Key, Statistics]) -> Statistics:
    """A routed system's statistics: each sentence's, from the system that it goes to."""
    routed = {name: values.copy() for name, values in decoded[next(iter(route))].items()}
    for key, members in route.items():
        rows = np.flatnonzero(members[: size(routed)])  # A decoder may have a limit.
        for name, values in routed.items():
            values[rows] = decoded[key][name][rows]
    return routed


INTERVALS = "Under each value is its 95% interval, from resampling the test sentences."


def estimate_columns(
    results: Results, name: str, key: Key, metric: str, slice_name: str = "all"
) -> dict[str, float]:
    """The columns `name`, `name_low` and `name_high`, or none if the study lacks that score."""
    with suppress(MissingResultError):
        mean = Part(name, results.resampled(key, metric, slice_name))
        low, high = mean.interval
        return {name: mean.estimate, f"{name}_low": low, f"{name}_high": high}
    return {}
