"""Measuring one system's outputs: its metrics with their intervals, and its worst outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from sys import intern
from typing import Any, NamedTuple

import numpy as np

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.lines import normalise
from lengthlab.corpus.reasoning import Reasoned, split_reasoning
from lengthlab.corpus.sequences import numbered, within
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.measures.blanks import blanks_in_lines
from lengthlab.measures.interface import Outputs, Sentence, Statistics, size
from lengthlab.measures.metrics import Measures
from lengthlab.measures.repeats import Loop
from lengthlab.results.intervals import (
    LEAST_INPUTS,
    interval,
    p_value,
    resampling_blocks,
    widened,
)

MEASURES = Measures()
_CHUNK_LINES = 1_000  # sacreBLEU keeps some 40 KB of n-grams for each reference that it is given.
_WORST_CASES = 10
# Cut short: at most this share of the words wanted. Too long is the same the other way round.
_SHORT_RATIO = 0.6

# For each metric, its estimate and then its resampled values.
Resampled = dict[str, np.ndarray]


class Measured(NamedTuple):
    """One system's outputs, measured. Its lines are numbered from 0."""

    lines: list[Reasoned]
    statistics: Statistics  # of each sentence
    lengths: np.ndarray  # of each line's answer
    loops: dict[int, Loop]
    reasoning_loops: dict[int, Loop]


def tokeniser_for(language: str) -> Tokeniser:
    """The tokeniser that a corpus in this language has by default."""
    return Tokeniser(Tokenisation(source=language, target=language), language)


class TestSet:
    """`count` sentences, each with any number of references, and perhaps a source."""

    def __init__(
        self,
        count: int,
        references: list[list[str]],
        sources: list[str] | None,
        language: str,
        source_language: str | None,
        bleu_tokeniser: str,
    ) -> None:
        self.references, self.sources = references, sources
        self.tokeniser, self.bleu_tokeniser = tokeniser_for(language), bleu_tokeniser
        cut = tokeniser_for(source_language).counted_words if source_language else str.split
        self.sentences = []
        for row, source in enumerate(sources or [""] * count):
            targets = [(lines[row], self.words(lines[row])) for lines in references]
            reference, reference_words = targets[0] if targets else ("", [])
            source_words = list(map(intern, cut(source)))
            self.sentences.append(
                Sentence(
                    source, reference, reference_words, source_words, bool(targets), targets[1:]
                )
            )
        self.wanted_lengths = np.array([sentence.wanted_length for sentence in self.sentences])

    def words(self, text: str) -> list[str]:
        """The words that count, interned: a million copies of the same words would fill memory."""
        return list(map(intern, self.tokeniser.counted_words(text)))

    def buckets(self, edges: Sequence[int]) -> dict[str, np.ndarray]:
        """The sentences in each range of reference lengths, and of source lengths."""
        lengths = {}
        if self.references:
            lengths["target"] = np.floor(self.wanted_lengths + 0.5)
        if self.sources:
            lengths["source"] = np.array([len(row.source_words) for row in self.sentences])
        buckets = {}
        for side, values in lengths.items():
            for low, high in pairwise((0, *edges, int(values.max()))):
                members = np.flatnonzero(within(values, (low + 1, high)))
                if len(members):
                    buckets[f"{side}-{low + 1}-{high}"] = members
        return buckets

    def of_references(self) -> Statistics:
        """The references' own length and repetition: the mean over those that are not blank."""
        groups = [
            [Reasoned("", text) for text, _ in row.references if text] or [Reasoned("", "")]
            for row in self.sentences
        ]
        chunks = self._in_chunks(groups)
        return _stacked([MEASURES.statistics(chunk, of_references=True) for chunk in chunks])

    def of_outputs(self, written: list[str], samples: int) -> Measured:
        """The statistics of each sentence, and the length and the loops of each line."""
        lines = [split_reasoning(normalise(line)) for line in written]
        groups = [lines[start : start + samples] for start in range(0, len(lines), samples)]
        parts = []
        loops: dict[int, Loop] = {}
        reasoning_loops: dict[int, Loop] = {}
        lengths: list[int] = []
        for chunk in self._in_chunks(groups):
            first = len(lengths)
            blanks = blanks_in_lines(written[first : first + len(chunk.draws)])
            outputs = replace(chunk, blanks=blanks)
            parts.append(MEASURES.statistics(outputs))
            loops |= {first + row: loop for row, loop in outputs.loops.items()}
            reasoning_loops |= {first + row: loop for row, loop in outputs.reasoning_loops.items()}
            lengths += outputs.word_ids.lengths.tolist()
        statistics = _stacked(parts)
        if samples > 1:
            distinct = [len({line.answer for line in group}) for group in groups]
            statistics["distinct"] = np.array(distinct, float)
        return Measured(lines, statistics, np.array(lengths), loops, reasoning_loops)

    def _in_chunks(self, groups: list[list[Reasoned]]) -> Iterator[Outputs]:
        step = max(1, _CHUNK_LINES // max(map(len, groups)))
        for start in range(0, len(groups), step):
            chunk = groups[start : start + step]
            reasonings, texts = zip(*(line for group in chunk for line in group), strict=True)
            words = list(map(self.words, texts))
            yield Outputs(
                sentences=self.sentences[start : start + step],
                language=self.tokeniser.language,
                text=texts.__getitem__,
                words=words.__getitem__,
                word_ids=numbered(words),
                first_rows=np.cumsum([0, *map(len, chunk[:-1])]),
                draws=np.ones(len(texts)),
                bleu_tokeniser=self.bleu_tokeniser,
                words_in=self.words,
                reasoning=reasonings.__getitem__,
            )


def _stacked(parts: list[Statistics]) -> Statistics:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def summary(statistics: Statistics, first: Resampled | None) -> tuple[dict[str, Any], Resampled]:
    """A system's metrics, their intervals, and their differences from the `first` system's.

    Its resampled values come too, for later systems to be compared with.
    """
    values, count = MEASURES.scores(statistics), size(statistics)
    result: dict[str, Any] = {**values, "n": count, "intervals": {}}
    if count < LEAST_INPUTS:
        return result, {}
    blocks = [
        {metric: MEASURES.weighted(statistics, metric, weights) for metric in values}
        for weights in resampling_blocks(count)
    ]
    resampled = {
        metric: widened(np.concatenate([block[metric] for block in blocks]), count)
        for metric in values
    }
    result["intervals"] = {metric: list(interval(resampled[metric])) for metric in values}
    if first:
        gains = {metric: resampled[metric] - first[metric] for metric in values if metric in first}
        result["paired"] = {
            metric: {
                "difference": float(gain[0]),
                "interval": list(interval(gain)),
                "p": p_value(gain),
            }
            for metric, gain in gains.items()
        }
    return result, resampled


def listed_lines(test: TestSet, measured: Measured) -> dict[str, Any]:
    """Every loop; and for each kind of failure, the worst lines first."""
    lines = measured.lines
    samples = len(lines) // len(test.sentences)
    length, wanted = measured.lengths, test.wanted_lengths.repeat(samples)
    looped, reasoning_looped = np.zeros((2, len(lines)))  # characters
    for sizes, loops in ((looped, measured.loops), (reasoning_looped, measured.reasoning_loops)):
        sizes[list(loops)] = [loop.size for loop in loops.values()]
    knows_length = bool(test.references or test.sources)
    # A loop inside a word, or of white space, adds no words, but its output was not cut short.
    is_short = (length > 0) & (length <= _SHORT_RATIO * wanted) & (looped == 0)
    is_long = knows_length & (wanted <= _SHORT_RATIO * length)
    severities = {
        "cut_short": np.where(is_short, wanted - length, 0),
        "too_long": np.where(is_long, length - wanted, 0),
        "looping": looped,
        "empty": np.where(length == 0, wanted if knows_length else 1, 0),
    }
    if measured.reasoning_loops:
        severities["reasoning_looping"] = reasoning_looped

    def where(loop: Loop, text: str) -> dict[str, Any]:
        return {"start": loop.start_word(text, test.words), "repeats": loop.stretch}

    def case(kind: str, row: int) -> dict[str, Any]:
        sentence, (reasoning, answer) = test.sentences[row // samples], lines[row]
        shown: dict[str, Any] = {"line": row + 1}
        if kind == "looping":
            shown |= where(measured.loops[row], answer)
        if kind == "reasoning_looping":
            shown |= {**where(measured.reasoning_loops[row], reasoning), "reasoning": reasoning}
        if test.sources:
            shown["source"] = sentence.source
        if test.references:
            shown["reference"] = sentence.reference
        return {**shown, "output": answer}

    worst = {}
    for kind, severity in severities.items():
        rows = np.argsort(-severity, kind="stable")[:_WORST_CASES].tolist()
        worst[kind] = [case(kind, row) for row in rows if severity[row] > 0]
    every_loop = [
        {"line": row + 1, **where(loop, lines[row].answer)} for row, loop in measured.loops.items()
    ]
    return {"worst": worst, "loops": every_loop}
