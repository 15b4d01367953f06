"""Numbers for each test sentence, whose sums over any set of sentences give every metric.

Slices, routed systems and the bootstrap therefore need no text.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError
from lengthlab.measures.repetition import unique_shares

# Each array has one row for each sentence.
Statistics = dict[str, np.ndarray]


@cache
def scorers(language: str) -> dict[str, BLEU | CHRF]:
    return {
        "bleu": BLEU(trg_lang="zh" if language == "zh" else "", force=True),
        "bleu_tokenised": BLEU(tokenize="none", force=True),
        "chrf": CHRF(),
    }


def signatures(language: str) -> dict[str, str]:
    for scorer in scorers(language).values():
        scorer.corpus_score([""], [["."]])  # It learns the number of references by scoring.
    return {name: str(scorer.get_signature()) for name, scorer in scorers(language).items()}


def overlap_counts(
    scorer: BLEU | CHRF, outputs: Sequence[str], references: Sequence[str]
) -> np.ndarray:
    # sacreBLEU would silently score the shorter list.
    if len(outputs) != len(references):
        raise LengthlabError(f"{len(outputs)} outputs for {len(references)} references")
    return np.array(scorer._extract_corpus_statistics(outputs, [references]), float)


def quality_statistics(
    outputs: Sequence[str],
    output_words: Sequence[list[str]],
    references: Sequence[str],
    reference_words: Sequence[list[str]],
    language: str,
) -> Statistics:
    tokenised = ([" ".join(words) for words in side] for side in (output_words, reference_words))
    named = scorers(language)
    return {
        "bleu": overlap_counts(named["bleu"], outputs, references),
        "bleu_tokenised": overlap_counts(named["bleu_tokenised"], *tokenised),
        "chrf": overlap_counts(named["chrf"], outputs, references),
        "accuracy": 100.0 * np.array([a == b for a, b in zip(outputs, references, strict=True)]),
        "reference_words": np.array([len(words) for words in reference_words], float),
    }


def shape_statistics(
    words: Sequences, first_rows: np.ndarray | None = None, draws: np.ndarray | None = None
) -> Statistics:
    """Length and repetition. A sentence's outputs start at `first_rows`, weighted by `draws`."""
    first_rows = np.arange(len(words)) if first_rows is None else first_rows
    draws = np.ones(len(words)) if draws is None else draws
    shares = unique_shares(words)
    counted = np.add.reduceat(~np.isnan(shares) * draws[:, None], first_rows)
    summed = np.add.reduceat(np.nan_to_num(shares) * draws[:, None], first_rows)
    return {
        "length": mean_over_draws(words.lengths, first_rows, draws),
        "empty": mean_over_draws(words.lengths == 0, first_rows, draws),
        "unique": summed / np.maximum(counted, 1),
        "has_ngram": (counted > 0).astype(float),
    }


def mean_over_draws(values: np.ndarray, first_rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    means: np.ndarray = np.add.reduceat(values * draws, first_rows) / np.add.reduceat(
        draws, first_rows
    )
    return means


def select(statistics: Statistics, rows: np.ndarray) -> Statistics:
    return {name: values[rows] for name, values in statistics.items()}


def size(statistics: Statistics) -> int:
    return len(next(iter(statistics.values()), []))


def save_statistics(path: Path, statistics: Statistics) -> None:
    np.savez_compressed(path, allow_pickle=False, **statistics)


def load_statistics(path: Path) -> Statistics:
    with np.load(path) as archive:
        return dict(archive)
