"""How a system's length changes when sentences are joined, and the safe length from that."""

from dataclasses import dataclass

import numpy as np

from lengthlab.measures.statistics import size
from lengthlab.results.intervals import LEAST_INPUTS, resampling_weights, without_resamples
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import Part
from lengthlab.studies.probe.design import mean_source_words
from lengthlab.studies.results import Results

TOLERANCE = 0.1
# Outside this range, single sentences already have the wrong length, so no length is safe.
SOUND_RATIOS = (0.75, 1.33)
NOT_JUDGED = "too few inputs"


@dataclass(frozen=True)
class Join:
    """One system's length at one join."""

    size: int
    inputs: int  # that hold `size` sentences; a shorter last one is not counted
    source_words: float  # the mean over those inputs
    ratio: float
    change: Part  # the ratio over that of the same sentences given singly, minus 1

    @property
    def status(self) -> str:
        return self.change.status if self.inputs >= LEAST_INPUTS else NOT_JUDGED


def probed_systems(results: Results) -> list[Key]:
    """Each model and decoder that ran on joins, by its key for the first seed and no join."""
    first_seed = min(results.design.study.seeds)
    keys = (key for key in results.statistics if key.join > 1 and key.seed == first_seed)
    return list(dict.fromkeys(key._replace(join=1) for key in keys if key.decoder != "reference"))


def judged_joins(results: Results, key: Key) -> list[Join]:
    """Each join above 1, the shortest first."""
    return [_judged(results, key, join) for join in results.design.joins_tested[1:]]


def _judged(results: Results, key: Key, join: int) -> Join:
    ratios, changes = [], []
    for single in results.seeds_of(key):
        alone, joined = (results.statistics[single._replace(join=n)] for n in (1, join))
        # The pairing: a sentence given singly is drawn whenever the join that holds it is.
        weights = resampling_weights(size(joined))  # [1 + resamples, inputs]
        of_sentences = weights[:, np.arange(size(alone)) // join]
        ratio = results.measures.weighted(joined, "length_ratio", weights)
        base = results.measures.weighted(alone, "length_ratio", of_sentences)
        ratios.append(ratio[0])
        changes.append(ratio / np.where(base > 0, base, np.nan) - 1)
    inputs = size(alone) // join
    effect = np.array(changes) if inputs >= LEAST_INPUTS else without_resamples(np.array(changes))
    change = Part(f"change in length ratio at n = {join}", effect, within=TOLERANCE)
    mean_words = mean_source_words(results.design.tests[key.corpus], join, size(alone))
    return Join(join, inputs, mean_words, float(np.mean(ratios)), change)


@dataclass(frozen=True)
class SafeLength:
    """How far the joins hold."""

    last_holding: Join | None  # of those before any that does not; None if that is n = 1
    first_failing: Join | None
    undecided: list[Join]  # those between the two

    @classmethod
    def of(cls, joins: list[Join]) -> "SafeLength":
        statuses = [join.status for join in joins]
        holding = next((at for at, each in enumerate(statuses) if each != "holds"), len(joins))
        failing = statuses.index("fails") if "fails" in statuses else None
        return cls(
            joins[holding - 1] if holding else None,
            None if failing is None else joins[failing],
            [join for join in joins[holding:failing] if join.status != "holds"],
        )
