"""How close outputs are to their references, by sacreBLEU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from lengthlab.errors import LengthlabError
from lengthlab.measures.interface import Measure, Metric, Outputs
from lengthlab.measures.registry import measure
from lengthlab.measures.statistics import Statistics

if TYPE_CHECKING:
    from sacrebleu.metrics import BLEU, CHRF

_OVERLAPS = ("bleu", "bleu_tokenised", "chrf")


@measure
class Quality(Measure):
    """BLEU, chrF and exact matches, of each sentence's first output."""

    kind: Literal["quality"] = "quality"
    describes_references = False

    def statistics(self, outputs: Outputs) -> Statistics:
        texts, references = outputs.first_texts, [each.reference for each in outputs.sentences]
        tokenised = [" ".join(outputs.words(row)) for row in outputs.first_rows.tolist()]
        tokenised_references = [" ".join(each.reference_words) for each in outputs.sentences]
        named = scorers(outputs.language)
        return {
            "bleu": overlap_counts(named["bleu"], texts, references),
            "bleu_tokenised": overlap_counts(
                named["bleu_tokenised"], tokenised, tokenised_references
            ),
            "chrf": overlap_counts(named["chrf"], texts, references),
            "accuracy": 100.0 * np.array([a == b for a, b in zip(texts, references, strict=True)]),
        }

    def metrics(self) -> dict[str, Metric]:
        overlaps = {name: Metric((name,), partial(_from_counts, name)) for name in _OVERLAPS}
        return {**overlaps, "accuracy": Metric.mean("accuracy")}


def _from_counts(name: str, sums: Mapping[str, np.ndarray], sentences: np.ndarray) -> np.ndarray:
    scorer = scorers("en")[name]  # The language matters only to counting.
    counts = sums[name].round().astype(int).tolist()
    scores = np.array([scorer._compute_score_from_stats(row).score for row in counts])
    return np.where(sentences > 0, np.minimum(scores, 100.0), np.nan)


@cache
def scorers(language: str) -> dict[str, BLEU | CHRF]:
    """sacreBLEU's scorer for each of its metrics."""
    from sacrebleu.metrics import BLEU, CHRF  # Building the DAG does not need it.

    return {
        "bleu": BLEU(trg_lang="zh" if language == "zh" else "", force=True),
        "bleu_tokenised": BLEU(tokenize="none", force=True),
        "chrf": CHRF(),
    }


def signatures(language: str) -> dict[str, str]:
    """sacreBLEU's description of each scorer, to quote beside a score."""
    for scorer in scorers(language).values():
        scorer.corpus_score([""], [["."]])  # It learns the number of references by scoring.
    return {name: str(scorer.get_signature()) for name, scorer in scorers(language).items()}


def overlap_counts(
    scorer: BLEU | CHRF, outputs: Sequence[str], references: Sequence[str]
) -> np.ndarray:
    """[sentences, counts]: the n-gram counts whose sums give the scorer's corpus score."""
    # sacreBLEU would silently score the shorter list.
    if len(outputs) != len(references):
        raise LengthlabError(f"{len(outputs)} outputs for {len(references)} references")
    return np.array(scorer._extract_corpus_statistics(outputs, [references]), float)
