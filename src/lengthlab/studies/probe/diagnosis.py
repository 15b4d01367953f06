"""Whether a probed model does its task at all, and up to what length of input it is safe."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from lengthlab.corpus.views.prefix import Prefix
from lengthlab.measures.interface import size
from lengthlab.measures.quality import scorers
from lengthlab.results.intervals import (
    LEAST_INPUTS,
    estimate,
    resampling_weights,
    widened,
)
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import Part
from lengthlab.studies.caveats import lacks_prompt
from lengthlab.studies.probe.design import SHIPPED, mean_source_words
from lengthlab.studies.probe.faults import TOLERANCE
from lengthlab.studies.results import Results

_SENTENCES = 300  # enough to tell, and chrF is slow
_NEARLY_ALL = 0.9
_WIDEST_BEAM = 4  # A wider one can find the empty output even for a good model.
# In chrF. Doing the task must beat chance and copying by this margin, unless it scores this well.
_MARGIN, _CLEARLY_ALIKE = 3, 60

# Outside this range, single sentences already have the wrong length, so no length is safe.
SOUND_RATIOS = (0.75, 1.33)
NOT_JUDGED = "too few inputs"


def off_task(results: Results, key: Key) -> str | None:
    """The cause, if this system does not do the task; with what to change, where that is known."""
    if results.sentences(key) < LEAST_INPUTS or not (symptom := _symptom(results, key)):
        return None
    # If a narrower beam does the task, the fault is the search's, which is a finding.
    narrowest = key._replace(decoder=f"beam-{min(results.design.study.beams)}")
    if narrowest != key and not _symptom(results, narrowest):
        return None
    decode = results.design.systems[key].decode
    notes = decode.notes()
    if key in results.design.trained:
        advice = "It may need more training."
    elif notes.get("references_with_unknown", 0) > notes["sentences"] / 2:
        advice = "Its tokeniser cannot write the references' text, so choose another model."
    elif lacks_prompt(decode):
        advice = "It takes its task from a prompt, and was given none; set `prompt` (--prompt)."
    else:
        advice = "Check the prompt, the languages, and that the files' lines are in step."
    return f"{symptom} {advice}"


def _symptom(results: Results, key: Key) -> str | None:
    """What shows that this system's output is no attempt at the task, if anything does."""
    score, test = results.design.systems[key], results.design.tests[key.corpus]
    source_language, target_language = test.corpus.settings.languages
    is_translation = source_language != target_language

    if isinstance(score.decode.model.view, Prefix):  # It is meant to invent the rest.
        return None
    empty = estimate(results.resampled(key, "empty"))
    if empty >= _NEARLY_ALL:
        is_wide = key.decoder != SHIPPED and min(results.design.study.beams) > _WIDEST_BEAM
        # A model that is cut off as it reasons has had no chance to answer.
        is_cut_off = estimate(results.resampled(key, "capped")) >= _NEARLY_ALL
        has_reasoned = results.statistics[key].get("reasoning/length", np.zeros(1)).any()
        return (
            None
            if is_wide or (is_cut_off and has_reasoned)
            else f"{empty:.0%} of its outputs are empty."
        )

    pairs = list(islice(test.pairs(), _SENTENCES))
    sources, references = [source for source, _ in pairs], [target for _, target in pairs]
    outputs = score.texts()[: len(sources)]
    like_sources = _chrf(outputs, sources)
    if not test.has_references:
        if is_translation and like_sources >= _CLEARLY_ALIKE:
            return f"It copies the source: its output has chrF {like_sources:.0f} against that."
        return None

    like_references = _chrf(outputs, references)
    if like_references >= _CLEARLY_ALIKE:
        return None
    is_no_gain = like_references < _chrf(sources, references) + _MARGIN
    if is_translation and is_no_gain and like_sources > like_references + _MARGIN:
        return (
            f"It stays in the source's language: its output has chrF {like_sources:.0f} against "
            f"the sources, and {like_references:.0f} against the references."
        )
    # The right length alone earns some chrF, so each output meets the next longer reference.
    rows = sorted(range(len(references)), key=lambda row: len(references[row]))
    by_chance = _chrf([outputs[row] for row in rows[:-1]], [references[row] for row in rows[1:]])
    if like_references < by_chance + _MARGIN:
        return (
            f"Its outputs have chrF {like_references:.0f} against their references, and "
            f"{by_chance:.0f} against those of other sentences, so they are unrelated to them. "
            "For open-ended writing, leave the references out."
        )
    return None


def _chrf(outputs: list[str], references: list[str]) -> float:
    return float(scorers()["chrf"].corpus_score(outputs, [references]).score)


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
    judged = (key for key in keys if key.decoder not in ("reference", "sample"))
    return list(dict.fromkeys(key._replace(join=1) for key in judged))


def judged_joins(results: Results, key: Key) -> list[Join]:
    """Each join above 1 that the system ran on, the shortest first."""
    joins = results.design.joins_tested[1:]
    ran = (join for join in joins if key._replace(join=join) in results.statistics)
    return [_judged(results, key, join) for join in ran]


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
    effect = widened(np.array(changes), inputs)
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
        holding = next((at for at, status in enumerate(statuses) if status != "holds"), len(joins))
        failing = statuses.index("fails") if "fails" in statuses else None
        return cls(
            joins[holding - 1] if holding else None,
            None if failing is None else joins[failing],
            [join for join in joins[holding:failing] if join.status != "holds"],
        )
