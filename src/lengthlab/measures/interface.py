"""What a measure is: numbers for each test sentence, whose sums give its metrics.

Slices, routed systems and the bootstrap therefore need no text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

import numpy as np

from lengthlab.corpus.sequences import NumberedWords, Sequences, numbered
from lengthlab.decoders.outputs import mean_over_draws
from lengthlab.measures.blanks import BlankLoops
from lengthlab.measures.repeats import Loop, find_loop, may_loop
from lengthlab.plugins.components import Component

# Each array has one row for each sentence.
Statistics = dict[str, np.ndarray]


def select(statistics: Statistics, rows: np.ndarray) -> Statistics:
    """The statistics of just these sentences."""
    return {name: values[rows] for name, values in statistics.items()}


def size(statistics: Statistics) -> int:
    """How many sentences the statistics cover."""
    return len(next(iter(statistics.values()), []))


def save_statistics(path: Path | BinaryIO, statistics: Statistics) -> None:
    """Write an .npz file, with nothing pickled."""
    np.savez_compressed(path, allow_pickle=False, **statistics)


def load_statistics(path: Path) -> Statistics:
    """Read what `save_statistics` wrote."""
    with np.load(path) as archive:
        return dict(archive)


class Sentence(NamedTuple):
    """A test sentence. Its source is whole, whatever a view showed the model."""

    source: str
    reference: str
    reference_words: list[str]
    source_words: Sequence[str] = ()
    has_reference: bool = True
    further_references: Sequence[tuple[str, list[str]]] = ()  # each with its words; for `analyze`
    raw_reference: str | None = None  # as it was published, if `reference` is normalised

    @property
    def references(self) -> list[tuple[str, list[str]]]:
        """Each reference, with its words."""
        return [(self.reference, self.reference_words), *self.further_references]

    @property
    def wanted_length(self) -> float:
        """The mean length in words of its non-blank references, or else that of its source."""
        if not self.has_reference:
            return len(self.source_words)
        lengths = [len(words) for _, words in self.references if words]
        return sum(lengths) / max(1, len(lengths))


@dataclass(frozen=True)
class Outputs:
    """Some test sentences, and a row for each of their distinct outputs: only text and words."""

    sentences: Sequence[Sentence]
    language: str
    text: Callable[[int], str]  # a row's detokenised text
    words: Callable[[int], list[str]]
    word_ids: Sequences  # every row's words, with equal words given equal numbers
    first_rows: np.ndarray  # [sentences]: a sentence's rows are adjacent, and begin here
    draws: np.ndarray  # [rows]: how often each was sampled
    bleu_tokeniser: str | None = None  # None is the language's
    normalised: Callable[[str], str] = str  # gives text the punctuation of the references
    words_in: Callable[[str], list[str]] = str.split  # cuts any text as the outputs are cut
    # A row's reasoning, which is no part of its text and words. None if there can be none.
    reasoning: Callable[[int], str] | None = None
    # By row, the loops that its text and its reasoning do not show.
    blanks: Mapping[int, BlankLoops] = field(default_factory=dict)

    @classmethod
    def one_each(
        cls, sentences: Sequence[Sentence], language: str, texts: list[str], words: list[list[str]]
    ) -> "Outputs":
        """One output for each sentence."""
        rows, draws = np.arange(len(texts)), np.ones(len(texts))
        return cls(
            sentences, language, texts.__getitem__, words.__getitem__, numbered(words), rows, draws
        )

    @classmethod
    def references(cls, sentences: Sequence[Sentence], language: str) -> "Outputs":
        """The references in the place of outputs."""
        texts = [sentence.reference for sentence in sentences]
        words = [sentence.reference_words for sentence in sentences]
        return cls.one_each(sentences, language, texts, words)

    @cached_property
    def sentence_of_row(self) -> np.ndarray:
        """[rows]: the index in `sentences` of each output's sentence."""
        return np.searchsorted(self.first_rows, np.arange(len(self.draws)), "right") - 1

    @cached_property
    def first_texts(self) -> list[str]:
        """Each sentence's first output."""
        return list(map(self.text, self.first_rows.tolist()))

    @cached_property
    def loops(self) -> dict[int, Loop]:
        """The loop of each row that has one. Detokenising is slow, so most rows are spared it."""
        rows = may_loop(self.word_ids, self._spellings()).tolist()
        blank = {row: loops.answer for row, loops in self.blanks.items() if loops.answer}
        return _first_loops(self.text, rows, blank)

    def _spellings(self) -> Sequence[str]:
        """The word for each number. If the codec did not say, it is read from a row that has it."""
        ids = self.word_ids
        if isinstance(ids, NumberedWords) and ids.spellings:
            return ids.spellings
        row_with = np.zeros(ids.values.max(initial=-1) + 1, int)
        row_with[ids.values] = np.repeat(np.arange(len(ids)), ids.lengths)
        spelled: dict[int, str] = {}
        for row in np.unique(row_with).tolist():
            spelled.update(zip(ids[row], self.words(row), strict=True))
        return [spelled.get(number, "") for number in range(len(row_with))]

    @cached_property
    def reasoning_loops(self) -> dict[int, Loop]:
        """The loop of each row that has one in its reasoning."""
        if not self.reasoning:
            return {}
        blank = {row: loops.reasoning for row, loops in self.blanks.items() if loops.reasoning}
        return _first_loops(self.reasoning, range(len(self.draws)), blank)

    def mean_over_draws(self, values: np.ndarray) -> np.ndarray:
        """Each sentence's mean of a value that is given for each row."""
        return mean_over_draws(values, self.first_rows, self.draws)

    def mean_where_defined(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sentence's mean without the NaNs; and 1 where a sentence has a value, or else 0."""
        draws = self.draws.reshape(-1, *[1] * (values.ndim - 1))
        defined = ~np.isnan(values)
        counts = np.add.reduceat(defined * draws, self.first_rows)
        sums = np.add.reduceat(np.where(defined, values, 0) * draws, self.first_rows)
        return sums / np.maximum(counts, 1), (counts > 0).astype(float)


def _first_loops(
    text: Callable[[int], str], rows: Iterable[int], blank: dict[int, Loop]
) -> dict[int, Loop]:
    """The earlier of each row's blank loop and the loop in its text, in the order of the rows."""
    loops = dict(blank)
    for row in rows:
        if loop := find_loop(text(row)):
            loops[row] = min(loop, blank.get(row, loop))
    return dict(sorted(loops.items()))


class Metric(NamedTuple):
    """How one number follows from the sums of statistics over any set of sentences."""

    needs: tuple[str, ...]  # the names of those statistics
    # From their sums, each [sets, ...], and the sentences in each set, [sets], to a value for each.
    value: Callable[[Mapping[str, np.ndarray], np.ndarray], np.ndarray]
    # The statistic that is 1 for the sentences that it counts, if it leaves some out.
    counted: str | None = None
    # From the statistics to how many sentences give it a value, if `counted` cannot say.
    defined_for: Callable[[Statistics], int] | None = None

    @classmethod
    def mean(cls, name: str) -> "Metric":
        """A statistic's mean over the sentences."""
        return cls((name,), lambda sums, sentences: divided(sums[name], sentences))

    @classmethod
    def ratio(cls, above: str, below: str) -> "Metric":
        """One statistic's sum over another's."""
        return cls((above, below), lambda sums, _: divided(sums[above], sums[below]))

    def with_suffix(self, suffix: str) -> "Metric":
        """The same metric, of statistics whose names all end in `suffix`."""

        def value(sums: Mapping[str, np.ndarray], sentences: np.ndarray) -> np.ndarray:
            return self.value({name: sums[name + suffix] for name in self.needs}, sentences)

        needs = tuple(name + suffix for name in self.needs)
        counted = self.counted + suffix if self.counted else None
        return self._replace(needs=needs, value=value, counted=counted)


def divided(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The quotient, and NaN where there is nothing to divide by."""
    return np.asarray(above / np.where(below != 0, below, np.nan))


class Measure(Component):
    """Something to count in outputs. Override `statistics` and `metrics`."""

    one_needed = ("statistics",)
    # Whether the references get it too, as the decoder `reference`.
    describes_references: ClassVar[bool] = True
    # Unless this is False, it is left out for a test set that has no references.
    needs_references: ClassVar[bool] = True
    # True refuses it for a model that gives only text.
    needs_log_probs: ClassVar[bool] = False

    def statistics(self, outputs: Outputs) -> Statistics:
        """Arrays with a row for each sentence, by name."""
        raise NotImplementedError

    def metrics(self) -> dict[str, Metric]:
        """Its metrics, by name. A statistic that no metric needs is reported as its mean."""
        return {}
