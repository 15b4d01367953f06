"""How close outputs are to their references, by sacreBLEU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from lengthlab.config.tokenisation import bleu_tokeniser
from lengthlab.errors import LengthlabError
from lengthlab.measures.interface import Measure, Metric, Outputs, Sentence, Statistics
from lengthlab.measures.registry import measure

if TYPE_CHECKING:
    from sacrebleu.metrics import BLEU, CHRF

_OVERLAPS = ("bleu", "bleu_raw", "bleu_tokenised", "chrf")


@measure
class Quality(Measure):
    """BLEU, chrF and exact matches, of each sentence's first output."""

    kind: Literal["quality"] = "quality"
    describes_references = False

    def statistics(self, outputs: Outputs) -> Statistics:
        texts = list(map(outputs.normalised, outputs.first_texts))
        tokenised = [" ".join(outputs.words(row)) for row in outputs.first_rows.tolist()]
        # For each reference, a list over the sentences.
        streams = list(zip(*map(_without_gaps, outputs.sentences), strict=True))
        references = [[text for text, _ in stream] for stream in streams]
        tokenised_references = [[" ".join(words) for _, words in stream] for stream in streams]
        named = scorers(outputs.language, outputs.bleu_tokeniser)
        matches = [
            text in accepted
            for text, accepted in zip(texts, zip(*references, strict=True), strict=True)
        ]
        statistics = {
            "bleu": overlap_counts(named["bleu"], texts, *references),
            "bleu_tokenised": overlap_counts(
                named["bleu_tokenised"], tokenised, *tokenised_references
            ),
            "chrf": overlap_counts(named["chrf"], texts, *references),
            "accuracy": 100.0 * np.array(matches),
        }
        published = (sentence.raw_reference for sentence in outputs.sentences)
        raw = [reference for reference in published if reference is not None]
        if raw:
            statistics["bleu_raw"] = overlap_counts(named["bleu"], outputs.first_texts, raw)
        return statistics

    def metrics(self) -> dict[str, Metric]:
        overlaps = {
            name: Metric(
                (name,), partial(_from_counts, name), defined_for=partial(_not_blank, name)
            )
            for name in _OVERLAPS
        }
        return {**overlaps, "accuracy": Metric.mean("accuracy")}


def _without_gaps(sentence: Sentence) -> list[tuple[str, list[str]]]:
    """A sentence's references, with a blank one replaced by another, which changes no count.

    BLEU would take a blank for a reference of no words, and so forgive short outputs.
    """
    written = [reference for reference in sentence.references if reference[0]]
    if not written:
        return sentence.references
    return written + [written[0]] * (len(sentence.references) - len(written))


def _not_blank(name: str, statistics: Statistics) -> int:
    """How many references are not blank. sacreBLEU's second count is the reference's length."""
    return int(np.count_nonzero(statistics[name][:, 1]))


def _from_counts(name: str, sums: Mapping[str, np.ndarray], sentences: np.ndarray) -> np.ndarray:
    scorer = scorers()[name.removesuffix("_raw")]  # The tokeniser matters only to counting.
    counts = sums[name].round().astype(int).tolist()
    scores = np.array([scorer._compute_score_from_stats(row).score for row in counts])
    return np.where(sentences > 0, np.minimum(scores, 100.0), np.nan)


@cache
def scorers(language: str = "en", tokeniser: str | None = None) -> dict[str, BLEU | CHRF]:
    """sacreBLEU's scorer for each of its metrics. BLEU's tokeniser defaults to the language's."""
    from sacrebleu.metrics import BLEU, CHRF  # Building the DAG does not need it.

    return {
        "bleu": BLEU(tokenize=bleu_tokeniser(language, tokeniser), force=True),
        "bleu_tokenised": BLEU(tokenize="none", force=True),
        "chrf": CHRF(),
    }


def signatures(tokeniser: str, references: int = 1) -> dict[str, str]:
    """sacreBLEU's description of each scorer, to quote beside a score."""
    named = scorers(tokeniser=tokeniser)
    for scorer in named.values():
        # It learns the number of references by scoring.
        scorer.corpus_score([""], [["."]] * references)
    return {name: str(scorer.get_signature()) for name, scorer in named.items()}


def overlap_counts(
    scorer: BLEU | CHRF, outputs: Sequence[str], *references: Sequence[str]
) -> np.ndarray:
    """[sentences, counts]: the n-gram counts whose sums give the scorer's corpus score."""
    # sacreBLEU would silently score the shorter list.
    for stream in references:
        if len(outputs) != len(stream):
            raise LengthlabError(f"{len(outputs)} outputs for {len(stream)} references")
    return np.array(scorer._extract_corpus_statistics(outputs, references), float)
