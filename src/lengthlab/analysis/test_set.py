"""The references and sources that `analyze` measures outputs against."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from sys import intern

import numpy as np

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.sequences import numbered, within
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.measures.interface import Outputs, Sentence, Statistics
from lengthlab.measures.metrics import Measures
from lengthlab.measures.repetition import unique_shares

MEASURES = Measures()
_CHUNK_LINES = 1_000  # sacreBLEU keeps some 40 KB of n-grams for each reference that it is given.


def tokeniser_for(language: str) -> Tokeniser:
    """The one that a corpus in this language has by default."""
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
            own = [(each[row], self.words(each[row])) for each in references]
            first, *further = own or [("", [])]
            source_words = list(map(intern, cut(source)))
            self.sentences.append(Sentence(source, *first, source_words, bool(references), further))
        self.wanted_lengths = np.array([each.wanted_length for each in self.sentences])

    def words(self, text: str) -> list[str]:
        """Interned, as a million copies of the same words would fill memory."""
        return list(map(intern, self.tokeniser.counted_words(text)))

    def buckets(self, edges: Sequence[int]) -> dict[str, np.ndarray]:
        """The sentences in each range of reference lengths, and of source lengths."""
        lengths = {}
        if self.references:
            lengths["target"] = np.floor(self.wanted_lengths + 0.5)
        if self.sources:
            lengths["source"] = np.array([len(each.source_words) for each in self.sentences])
        return {
            f"{side}-{low + 1}-{high}": np.flatnonzero(members)
            for side, values in lengths.items()
            for low, high in pairwise((0, *edges, int(values.max())))
            if (members := within(values, (low + 1, high))).any()
        }

    def of_references(self) -> Statistics:
        """The references' own length and repetition: the mean over those that are not blank."""
        rows = [[text for text, _ in each.references if text] or [""] for each in self.sentences]
        return self._measured(rows, of_references=True)[0]

    def of_outputs(self, lines: list[str], samples: int) -> tuple[Statistics, Statistics]:
        """The statistics of each sentence, and the length and repetition of each line."""
        rows = [lines[start : start + samples] for start in range(0, len(lines), samples)]
        statistics, of_lines = self._measured(rows, of_references=False)
        if samples > 1:
            statistics["distinct"] = np.array([len(set(each)) for each in rows], float)
        return statistics, of_lines

    def _measured(
        self, rows: list[list[str]], of_references: bool
    ) -> tuple[Statistics, Statistics]:
        parts, of_lines = [], []
        for outputs in self._in_chunks(rows):
            parts.append(MEASURES.statistics(outputs, of_references))
            bigrams = unique_shares(outputs.word_ids)[:, 1]
            repeated = np.nan_to_num(1 - bigrams)
            of_lines.append({"length": outputs.word_ids.lengths, "repeated": repeated})
        return _stacked(parts), _stacked(of_lines)

    def _in_chunks(self, rows: list[list[str]]) -> Iterator[Outputs]:
        size = max(1, _CHUNK_LINES // max(map(len, rows)))
        for start in range(0, len(rows), size):
            chunk = rows[start : start + size]
            texts = [text for each in chunk for text in each]
            words = list(map(self.words, texts))
            yield Outputs(
                sentences=self.sentences[start : start + size],
                language=self.tokeniser.language,
                text=texts.__getitem__,
                words=words.__getitem__,
                word_ids=numbered(words),
                first_rows=np.cumsum([0, *map(len, chunk[:-1])]),
                draws=np.ones(len(texts)),
                bleu_tokeniser=self.bleu_tokeniser,
            )


def _stacked(parts: list[Statistics]) -> Statistics:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
