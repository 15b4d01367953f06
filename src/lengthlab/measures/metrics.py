"""The measures of a study together: from outputs to statistics, and from those to metrics."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from lengthlab.corpus.reasoning import Reasoned
from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.outputs import OutputChunk
from lengthlab.errors import LengthlabError
from lengthlab.measures.blanks import blanks_in_ids
from lengthlab.measures.capped import CAP_METRICS, cap_statistics
from lengthlab.measures.interface import (
    Measure,
    Metric,
    Outputs,
    Sentence,
    Statistics,
    select,
    size,
)
from lengthlab.measures.mode import MODE_METRICS
from lengthlab.measures.reasoning import may_reason
from lengthlab.measures.registry import measure as measure_role
from lengthlab.measures.repetition import ORDERS
from lengthlab.models.interface import Codec
from lengthlab.plugins.components import Component
from lengthlab.plugins.seeding import Generators, restoring_global_generators

# The built-in metrics, in the order of tables. Some are statistics of decoders.
METRICS = (
    *("bleu", "bleu_raw", "bleu_tokenised", "chrf", "length_ratio"),
    *(f"unique_{n}" for n in ORDERS),
    *("accuracy", "length", "empty", "capped", "entropy", "mass", "distinct", "log_prob"),
    *("proven", "search_errors", "length_ratio_searched", "kl", *CAP_METRICS),
    *("looping", "loop_start", "reasoning_length", "reasoning_looping", *MODE_METRICS),
)
# The tables give each metric a column beside these, and its interval two more.
_COLUMNS = re.compile(
    r"study|corpus|view|recipe|label_smoothing|seeds?|decoder|slice|metric|value|n|data|test_set"
    r"|join|sentence|s|p|(.*[ _])?(low|high)"
)


class Measures:
    """The built-in measures, which always run, and those that a study adds."""

    def __init__(self, added: Iterable[Measure] = ()) -> None:
        self.measures = [*map(measure_role.parse, measure_role.built_in), *added]
        self.metrics: dict[str, Metric] = CAP_METRICS | MODE_METRICS
        self._generators: dict[str, Generators] = {}  # by a plug-in measure's label
        for measure in self.measures:
            # With its settings in their names, two uses of one measure can never be confused.
            metrics = {
                name: metric.with_suffix(measure.suffix)
                for name, metric in measure.metrics().items()
            }
            _require_free_names(metrics, measure)
            _add_new(self.metrics, metrics, measure)

    def statistics(self, outputs: Outputs, of_references: bool = False) -> Statistics:
        """Every measure's numbers for each sentence."""
        statistics: Statistics = {}
        has_references = all(sentence.has_reference for sentence in outputs.sentences)
        for measure in self.measures:
            if measure.needs_references and not has_references:
                continue
            if measure.describes_references or not of_references:
                _add_new(statistics, self._measured(measure, outputs), measure)
        return statistics

    def _measured(self, measure: Measure, outputs: Outputs) -> Statistics:
        if not measure.plugin:
            return _checked_statistics(measure, outputs)
        # A plug-in draws the random numbers that would follow its import in plain Python.
        _, after_import = measure.plugin.code.imported
        with restoring_global_generators():
            self._generators.get(measure.label, after_import).restore()
            statistics = _checked_statistics(measure, outputs)
            self._generators[measure.label] = Generators.now()
        return statistics

    def available(self, statistics: Statistics) -> list[str]:
        """The metrics that these statistics give, in the order of tables."""
        needed = {name for metric in self.metrics.values() for name in metric.needs}
        names = [
            name for name, metric in self.metrics.items() if set(metric.needs) <= statistics.keys()
        ]
        names += [name for name in statistics if name not in needed and name not in self.metrics]
        return [name for name in dict.fromkeys([*METRICS, *names]) if name in names]

    def weighted(self, statistics: Statistics, name: str, weights: np.ndarray) -> np.ndarray:
        """A metric for each row of `weights`, [rows, sentences]; NaN where it is undefined."""
        metric = self._metric(name)
        sums = {needed: weights @ statistics[needed] for needed in metric.needs}
        return metric.value(sums, weights.sum(1))

    def all_weighted(self, statistics: Statistics, weights: np.ndarray) -> dict[str, np.ndarray]:
        """`weighted` for every metric. The weights are large, so they are read only once."""
        columns = [values.reshape(len(values), -1) for values in statistics.values()]
        together = weights @ np.hstack(columns)  # [rows, all columns]
        ends = np.cumsum([values.shape[1] for values in columns])
        sums = {
            name: summed.reshape(len(weights), *statistics[name].shape[1:])
            for name, summed in zip(statistics, np.hsplit(together, ends[:-1]), strict=True)
        }
        sentences = weights.sum(1)
        metrics = {name: self._metric(name) for name in self.available(statistics)}
        return {name: metric.value(sums, sentences) for name, metric in metrics.items()}

    def _metric(self, name: str) -> Metric:
        return self.metrics.get(name) or Metric.mean(name)

    def sentences_measured(self, statistics: Statistics, name: str) -> int:
        """How many sentences give a metric a value: none with a blank reference or no n-gram."""
        defined_for = self._metric(name).defined_for
        return defined_for(statistics) if defined_for else self.sentences_counted(statistics, name)

    def sentences_counted(self, statistics: Statistics, name: str) -> int:
        """How many of these sentences a metric rests on."""
        counted = self._metric(name).counted
        return int(statistics[counted].sum()) if counted else size(statistics)

    def scores(self, statistics: Statistics) -> dict[str, float]:
        """Every metric that these sentences define."""
        once_each = np.ones((1, size(statistics)))
        values = {
            name: self.weighted(statistics, name, once_each)[0]
            for name in self.available(statistics)
        }
        return {name: float(value) for name, value in values.items() if not np.isnan(value)}


def _checked_statistics(measure: Measure, outputs: Outputs) -> Statistics:
    """A measure's statistics as arrays, refused if they could not be summed into its metrics."""
    statistics = measure.statistics(outputs)
    arrays = {name: np.asarray(values, float) for name, values in statistics.items()}
    for name, values in arrays.items():
        if values.shape[:1] != (len(outputs.sentences),) or not np.isfinite(values).all():
            raise measure.fault(f"must give {name!r} a row of finite numbers for each sentence")
    if measure.plugin:  # A study fills in some statistics of the built-in metrics.
        needed = {name for metric in measure.metrics().values() for name in metric.needs}
        _require_free_names(arrays.keys() - needed, measure)  # Their means are metrics.
        missing = needed - arrays.keys()
        if missing:
            raise measure.fault(f"has a metric that needs {min(missing)!r}, and no such statistic")
    return arrays


def _require_free_names(metrics: Iterable[str], component: Component) -> None:
    """Refuse a metric that the tables would take for one of their own columns."""
    for name in metrics:
        if _COLUMNS.fullmatch(name):
            raise component.fault(
                f"gives {name!r}, which the tables use for a column or an interval; "
                "give it another name"
            )


def _add_new(named: dict, more: dict, measure: Measure) -> None:
    """Add a measure's metrics or statistics, with its settings in their names."""
    for name, value in more.items():
        if name + measure.suffix in named or (measure.plugin and name in METRICS):
            raise measure.fault(f"gives {name!r}, a name that is taken; give it another")
        named[name + measure.suffix] = value


def decode_statistics(
    chunks: Iterable[OutputChunk],
    decoder: Decoder,
    codec: Codec,
    measures: Measures,
    test: Sequence[Sentence],
    language: str,
    bleu_tokeniser: str | None = None,
    normalised: Callable[[str], str] = str,
) -> tuple[Statistics, list[str]]:
    """The decoder's and the measures' statistics, and each sentence's first output, in order."""
    reasons = may_reason(codec)

    def read(ids: list[int]) -> Reasoned:
        return Reasoned(codec.reasoning(ids) if reasons else "", codec.text(ids))

    def as_outputs(chunk: OutputChunk) -> Outputs:
        ids, first_rows = chunk.sequences, chunk.first_rows
        return Outputs(
            sentences=[test[index] for index in chunk.sentence[first_rows]],
            language=language,
            text=cache(lambda row: codec.text(ids[row])),
            words=lambda row: codec.words(ids[row]),
            word_ids=codec.word_ids(ids),
            first_rows=first_rows,
            draws=chunk.draws,
            bleu_tokeniser=bleu_tokeniser,
            normalised=normalised,
            words_in=codec.words_in,
            reasoning=cache(lambda row: codec.reasoning(ids[row])) if reasons else None,
            blanks=blanks_in_ids(ids, codec, read),
        )

    parts: list[Statistics] = []
    indices: list[int] = []
    texts: list[str] = []
    for chunk in chunks:
        if not chunk.draws.all():
            chunk = chunk.take(np.flatnonzero(chunk.draws))
        outputs, of_decoder = as_outputs(chunk), decoder.statistics(chunk)
        _require_free_names(of_decoder, decoder)
        measured = {}
        if decoder.writes_outputs:
            measured = measures.statistics(outputs) | cap_statistics(chunk, outputs, codec)
        for name, values in of_decoder.items():
            if name in measured or name in measures.metrics or len(values) != len(chunk.first_rows):
                raise decoder.fault(f"gives {name!r}, which needs a free name and a row a sentence")
        parts.append(of_decoder | measured)
        indices += chunk.sentence[chunk.first_rows].tolist()
        texts += outputs.first_texts
    if sorted(indices) != list(range(len(test))):
        raise LengthlabError(f"the decode does not hold each of {len(test)} sentences once")
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.argsort(indices)
    return select(joined, order), [texts[row] for row in order]
