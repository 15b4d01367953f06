"""The workflow's measures, for the output of any toolkit. Never imports torch."""

import re
from collections.abc import Sequence
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.config.corpora import Tokenisation
from lengthlab.corpus.lines import file_lines, normalise, without_trailing_blanks
from lengthlab.corpus.sequences import within
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.errors import LengthlabError
from lengthlab.measures.interface import Outputs, Sentence
from lengthlab.measures.metrics import Measures
from lengthlab.measures.quality import signatures
from lengthlab.measures.statistics import Statistics, select, size
from lengthlab.results.intervals import LEAST_INPUTS, interval, p_value, resampling_weights

__all__ = ["analyze"]

File = str | PathLike[str]
EDGES = (10, 20, 30, 40, 50)
MAX_SENTENCES = 50_000
_MEASURES = Measures()
_WORST_CASES = 10
# Longer words on average mean a script written without spaces.
_LONGEST_MEAN_WORD = 15
# Cut short: at most this share of the reference's words. Looping: this much more bigram repetition.
_SHORT_RATIO, _LOOP_MARGIN = 0.6, 0.2
_SUBWORD_MARKS = {"@@ ": "BPE", "\u2581": "SentencePiece"}


def analyze(
    hyp: File | Sequence[File],
    ref: File,
    lang: str,
    src: File | None = None,
    edges: Sequence[int] = EDGES,
    src_lang: str | None = None,
) -> dict[str, Any]:
    """Score one or more files of detokenised output against a reference.

    One file gives its metrics as top-level keys. Several give `systems`, by file name, and each
    after the first is tested against the first. docs/command-line.md lists all the keys.
    """
    files = [hyp] if isinstance(hyp, str | PathLike) else list(hyp)
    names = [str(file) for file in files]
    if not names or len(set(names)) < len(names):
        raise LengthlabError("give at least one hypothesis file, and each only once")
    for code in (lang, src_lang or lang):
        if not re.fullmatch(r"[a-z]{2,3}", code):
            raise LengthlabError(f"the language is {code!r}; allowed: a code such as en, cs or zh")
    if not edges or any(low >= high for low, high in pairwise((0, *edges))):
        raise LengthlabError("bucket edges must be positive and rising")
    test = _TestSet(Path(ref), Path(src) if src else None, lang, src_lang, edges)
    outputs = {name: test.aligned(Path(name)) for name in names}
    statistics = {name: test.statistics(lines) for name, lines in outputs.items()}
    systems = {}
    for name, own in statistics.items():
        first = None if name == names[0] else statistics[names[0]]
        buckets = {
            bucket: _summary(select(own, rows), select(first, rows) if first else None)
            for bucket, rows in test.buckets.items()
        }
        worst = test.worst_cases(outputs[name], own)
        systems[name] = {**_summary(own, first), "buckets": buckets, "worst": worst}
    warnings = test.warnings + [
        f"{name} holds {mark!r}: if that is {scheme}, undo it first"
        for name, lines in {str(ref): test.texts, **outputs}.items()
        for mark, scheme in _SUBWORD_MARKS.items()
        if any(mark in line for line in lines)
    ]
    shared = {
        "reference": _MEASURES.scores(test.shape),
        "signatures": signatures(lang),
        "warnings": warnings,
    }
    return {**(systems[names[0]] if len(names) == 1 else {"systems": systems}), **shared}


def _summary(own: Statistics, first: Statistics | None) -> dict[str, Any]:
    values, weights = _MEASURES.scores(own), resampling_weights(size(own))
    if size(own) < LEAST_INPUTS:
        return {**values, "n": size(own), "intervals": {}}
    resampled = {metric: _MEASURES.weighted(own, metric, weights) for metric in values}
    summary: dict[str, Any] = {**values, "n": size(own)}
    summary["intervals"] = {metric: list(interval(each)) for metric, each in resampled.items()}
    if first:
        gains = {m: each - _MEASURES.weighted(first, m, weights) for m, each in resampled.items()}
        summary["paired"] = {
            metric: {
                "difference": float(gain[0]),
                "interval": list(interval(gain)),
                "p": p_value(gain),
            }
            for metric, gain in gains.items()
            if not np.isnan(gain[0])
        }
    return summary


def _if_unspaced(path: Path | None, texts: list[str], words: np.ndarray) -> list[str]:
    if sum(map(len, texts)) <= _LONGEST_MEAN_WORD * words.sum():
        return []
    return [f"{path} has hardly any spaces, so word counts mean little; only zh is cut for you"]


class _TestSet:
    def __init__(
        self, path: Path, source: Path | None, lang: str, src_lang: str | None, edges: Sequence[int]
    ) -> None:
        self.path, self.lang = path, lang
        self.texts: list[str] = []
        for line in without_trailing_blanks(file_lines(path)):
            if line.number > MAX_SENTENCES:
                raise line.fault(f"over the limit of {MAX_SENTENCES:,} sentences")
            self.texts.append(normalise(line.text))
        if not self.texts:
            raise LengthlabError(f"{path} holds no text")
        self.sources = self.aligned(source) if source else None
        self.tokeniser = Tokeniser(Tokenisation(source=lang, target=lang), lang)
        sources = self.sources or [""] * len(self.texts)
        self.sentences = [
            Sentence(one, text, self._words(text))
            for one, text in zip(sources, self.texts, strict=True)
        ]
        references = Outputs.references(self.sentences, lang)
        self.shape = _MEASURES.statistics(references, of_references=True)

        lengths = {"target": self.shape["length"]}
        self.warnings = _if_unspaced(path, self.texts, lengths["target"])
        if self.sources:
            settings = Tokenisation(source=src_lang or lang, target=lang)
            cut = Tokeniser(settings, src_lang).words if src_lang else str.split
            lengths["source"] = np.array([len(cut(text)) for text in self.sources])
            self.warnings += _if_unspaced(source, self.sources, lengths["source"])
        self.buckets = {}
        for side, values in lengths.items():
            for low, high in pairwise((0, *edges, int(values.max()))):
                if (members := within(values, (low + 1, high))).any():
                    self.buckets[f"{side}-{low + 1}-{high}"] = np.flatnonzero(members)

    def _words(self, text: str) -> list[str]:
        # <unk> stands for one word, and the tokeniser would cut it into three.
        return self.tokeniser.words(text.replace("<unk>", "UNK"))

    def aligned(self, path: Path) -> list[str]:
        """A blank line is an empty output, up to the reference's length."""
        lines = [normalise(line.text) for line in file_lines(path)]
        if len(lines) < len(self.texts) or any(lines[len(self.texts) :]):
            raise LengthlabError(
                f"unequal line counts: {path} has {len(lines)} lines "
                f"and {self.path} has {len(self.texts)}"
            )
        return lines[: len(self.texts)]

    def statistics(self, outputs: list[str]) -> Statistics:
        words = [self._words(output) for output in outputs]
        return _MEASURES.statistics(Outputs.one_each(self.sentences, self.lang, outputs, words))

    def worst_cases(self, outputs: list[str], own: Statistics) -> dict[str, list[dict[str, Any]]]:
        def repetition(statistics: Statistics) -> np.ndarray:
            return np.asarray(statistics["has_ngram"][:, 1] - statistics["unique"][:, 1])

        length, wanted = own["length"], self.shape["length"]
        excess = repetition(own) - repetition(self.shape)
        severities = {
            "cut_short": (wanted - length) * ((length > 0) & (length <= _SHORT_RATIO * wanted)),
            "looping": excess * (excess >= _LOOP_MARGIN),
            "empty": wanted * (length == 0),
        }
        return {
            kind: [
                {
                    "line": row + 1,
                    **({"source": self.sources[row]} if self.sources else {}),
                    "reference": self.texts[row],
                    "output": outputs[row],
                }
                for row in np.argsort(-severity, kind="stable")[:_WORST_CASES].tolist()
                if severity[row] > 0
            ]
            for kind, severity in severities.items()
        }
